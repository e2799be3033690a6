"""Read the recordings of format 1, which the first releases wrote. Nothing writes that format now.

Format 1 gave each kernel one digest, of its text together with the launcher and the flags of commit 67d6866. That
launcher is kept in format_1_frame.txt. It is never compiled, and neither it nor the constants here may change.
"""

import functools
from pathlib import Path
from types import FunctionType
from typing import Any

from ...compiler.parse.source import Source
from ...compiler.program import Program
from ...compiler.recipe import Recipe
from ...devices import course_kernels
from ...devices.baselines import TorchKernel
from . import keys
from .keys import Code, CodeKey, digest, digest_of_cuda

_PRELUDE = "#include <cuda_fp16.h>\n#include <cstdint>\n"
_FLAGS = [
    "-O3",
    "-std=c++20",
    "--expt-relaxed-constexpr",
    "-U__CUDA_NO_HALF_OPERATORS__",
    "-U__CUDA_NO_HALF_CONVERSIONS__",
    "-U__CUDA_NO_HALF2_OPERATORS__",
    "-U__CUDA_NO_BFLOAT16_CONVERSIONS__",
]
# The digests of the tuned kernels, whose text has changed since. The first of each pair is of the last text that was
# recorded in this format, which has today's machine code. The second is of the version before it, which let the next
# kernel start before it had written its results, and a replay labels that one as an earlier version.
_TUNED = {
    "add_f32_tuned": CodeKey("2b519731b7ebeb31e12f", "5206a0405bcf642dbd8a"),
    "add_f16_tuned": CodeKey("d2ca6a267540507ca973", "08e7469253c7c9ccfea6"),
    "add_bf16_tuned": CodeKey("e9d11d4cc52e3dcbcdd2", "3c6197d6f761df34e7db"),
    "relu_f32_tuned": CodeKey("9083533737ae913a1e59", "cb66373da1e15e95d156"),
    "relu_f16_tuned": CodeKey("e054b6711d7965188041", "d58a461a673abaac3f25"),
    "relu_bf16_tuned": CodeKey("996bafb664d2025b6abb", "b8c8a7e8a853f575b18a"),
    "hardswish_f32_tuned": CodeKey("579e9a4ae7d82d730bfa", "8a0b5c8b95c4d0a45d89"),
    "hardswish_f16_tuned": CodeKey("8ded84271f9c4a1285ad", "cd102ef314a04128d0dc"),
    "hardswish_bf16_tuned": CodeKey("ee4bea66e0560c8aad7a", "2d54190782727d3f1188"),
    "elu_f32_tuned": CodeKey("32ff1cdae42e579ec1c7", "15f3b7347c551426fac2"),
    "elu_f16_tuned": CodeKey("26e49cdf7327bd66e326", "1bff74c925777a00de31"),
    "elu_bf16_tuned": CodeKey("e88bb93d8ce0b5e19dda", "c5f45552e63ef9c89cdd"),
    "add_relu_f32_tuned": CodeKey("5e101d6c4548bdb3dc3a", "f6031db26135e69a88b2"),
    "add_relu_f16_tuned": CodeKey("ebc6114ada115bf2d9d6", "8db2a257cdb08d7b3526"),
    "add_relu_bf16_tuned": CodeKey("7e4b7c6a38d19fb90794", "1f78b9bdbebd99867577"),
    "add_hardswish_f32_tuned": CodeKey("a2d7eed313f668f278c5", "68bd3c36a3fee0c0ca66"),
    "add_hardswish_f16_tuned": CodeKey("eba54839c532be32bdad", "80f236cb3b43f5260389"),
    "add_hardswish_bf16_tuned": CodeKey("104e9fde96bb45b09fcb", "c808c4ccd9d777c3dace"),
    "add_elu_f32_tuned": CodeKey("0930bc9b0529a83f6e44", "f5860ac9a0c4a5acc3f5"),
    "add_elu_f16_tuned": CodeKey("02e809b4ba1b52e4a373", "8378ed52beeb068b862f"),
    "add_elu_bf16_tuned": CodeKey("917ef4506cc14b18750d", "c80e02e2907bd2f35732"),
}
_TUNED_RMS_NORM = CodeKey("1f9c92183defdadf8774", "4b190c103876c4ab35ef")
# These stand for the course's files in the digest of a function that uses bif.ops or bif.kernel.
_LIBRARY = (
    "3c8a5822415128d40760", "1e8fb8d358783e8c5782", "23535d4f07a167d00e2b", "9c7dfde73326a20deb58",
    "042b15ff76b2fac759a1", "780ba6d6757fdde84715", "b542dd842ef60d163c89", "a64636bdc0e5897bf285",
    "fb9a2129cac52ae620f4", "c9b6d91d8f90664ac86a", "1e1e432832d34a5bfb07", "a6c48916cb78cb076b1d",
    "5395edb8f67501524e47", "66e5e6ca3d1cc91230aa", "409673e531dd4757dda4", "fb2223f628b72ef78477",
)  # fmt: skip


def upgraded(entry: dict[str, Any]) -> dict[str, Any]:
    """An entry of format 1, laid out as in format 2. Its one digest serves as both parts of a key."""
    request = dict(entry["request"])
    code = request.pop("code", None)
    kernels = [(one, one) for one in entry["kernels"]]
    return {**entry, "request": request, "kernels": kernels, "function": (code, code) if code else None}


@functools.cache
def _tuned_by_own_digest() -> dict[str, CodeKey]:
    rms_norm = Recipe(Path("lessons/tuned_rms_norm.cu"), "rms_norm", "bf16")
    found = {keys.own_digest(rms_norm): _TUNED_RMS_NORM}
    for name, key in _TUNED.items():
        kernel = course_kernels.kernel(*course_kernels.NAMES[name])
        assert isinstance(kernel, Recipe)
        found[keys.own_digest(kernel)] = key
    return found


@functools.cache
def _frame() -> str:
    return Path(__file__).with_name("format_1_frame.txt").read_text()


def _of_kernel(kernel: Recipe) -> CodeKey:
    if tuned := _tuned_by_own_digest().get(keys.own_digest(kernel)):
        return tuned
    frame = f"using bif_element = {kernel.dtype.c_type};\n#define BIF_OUT_AT {len(kernel.inputs)}\n{_frame()}"
    text = f"{_PRELUDE}{frame}\n{kernel.body()}\nBIF_EXPORT({kernel.entry.name})"
    found = digest(digest(digest_of_cuda(text), _FLAGS), *keys.launch_of(kernel))
    return CodeKey(found, found)


def of_code(code: Code | str) -> CodeKey:
    if isinstance(code, TorchKernel):
        return keys.of_code(code)
    if isinstance(code, Recipe):
        return _of_kernel(code)
    if isinstance(code, Program):
        found = digest(digest_of_cuda(_PRELUDE + code.source.flattened()), _FLAGS)
    else:
        found = digest_of_cuda(Source(code).flattened())
    return CodeKey(found, found)


def of_call(function: FunctionType, given: object) -> CodeKey:
    found = keys.CallDigester(lambda code: of_code(code).whole, _LIBRARY).digest(function, given)
    return CodeKey(found, found)
