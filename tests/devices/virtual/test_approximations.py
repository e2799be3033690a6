"""The approximate instructions give a card's own bits, errors included."""

import numpy as np
import pytest

from support import generated, stored

pytestmark = pytest.mark.stored
# Arguments and results from an NVIDIA H100 80GB HBM3. Each of the floats differs from the correctly rounded result.
# tests/devices/real/test_checker_agrees.py compares many more with a card.
MEASURED = {
    "rcp.approx.f32": "3c6be1ca:428aeabc 4107df7c:3df12a99 bc4ba1da:c2a0eae4 c3e79e0c:bb0d7987",
    "rsqrt.approx.f32": "3c3fe1e0:4113d8d3 408bdfba:3ef4e4a2 3c7fe1c0:41000790 0ebff8a0:57d109f0",
    "sqrt.approx.f32": "3c33e1e6:3dd697a7 3f7fe040:3f7ff01f 40c7df9c:401ff30a 1d87f13c:2e83e952",
    "ex2.approx.f32": "3c63e1ce:3f813d71 404fdfd8:411802f7 c0139ff6:3e4efb66 b3dba612:3f800000",
    "lg2.approx.f32": "3f7fe040:ba373fe9 3d7fe140:c080058b 3f87e03c:3db06d4f 20afefa8:c2762a13",
    "sin.approx.f32": "3c77e1c4:3c77de5b 4033dfe6:3ea66b65 bd77a144:bd777a8c 8ca3b9ae:80000000",
    "cos.approx.f32": "c0fb9f82:bc175f2d 3cebe18a:3f7fe4d6 3c53e1d6:3f7ffa86 ec8b89ba:3f800000",
    "tanh.approx.f32": "3f93e036:3f51ca01 be91a0b7:be8dd2c8 bf5da051:bf32fe9f ba47a2dc:ba47a2dc",
    "tanh.approx.f16": "3147:313a 3083:307b 30b5:30ac b13b:b12f b031:b02a 7000:3c00",
    "tanh.approx.bf16": "3e79:3e74 3e31:3e2f 3eb5:3ead bf86:bf47 be35:be33 7000:3f80",
    "ex2.approx.f16": "3099:3c6b 30a1:3c6b 3169:3c7f b051:3b49 b0c8:3b36 7000:7c00",
    "ex2.approx.ftz.bf16": "3e68:3f95 3e07:3f8c 3f2c:3fcb be18:3f66 be70:3f59 7000:7f80",
}


def test_results_are_those_of_an_h100():
    kinds = [opcode.rpartition(".")[2] for opcode in MEASURED]
    steps = [generated.instruction(opcode, kind, kind) for opcode, kind in zip(MEASURED, kinds, strict=True)]
    code = stored.compiled("approximations", generated.source_of([steps]))
    for at, (opcode, text) in enumerate(MEASURED.items()):
        arguments, results = zip(*([int(word, 16) for word in pair.split(":")] for pair in text.split()), strict=True)
        words = np.zeros((generated.THREADS, 20), np.uint64)
        words[: len(arguments)] = np.array(arguments)[:, None]
        assert tuple(generated.on_the_virtual_gpu(code, 0, steps, words)[at, : len(results)]) == results, opcode
