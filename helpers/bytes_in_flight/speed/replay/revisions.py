"""The identities that the course's tuned kernels had in earlier releases.

A recording that a learner made with such a release holds their timings under these names. It still replays every
lesson, and the caption says which rows are of an earlier version.
"""

from pathlib import Path

from ...devices import course_kernels
from ...devices.kernel import Kernel

# These versions released the next kernel before they had written their results.
_ELEMENTWISE = {
    "add_f32_tuned": "5206a0405bcf642dbd8a",
    "add_f16_tuned": "08e7469253c7c9ccfea6",
    "add_bf16_tuned": "3c6197d6f761df34e7db",
    "relu_f32_tuned": "cb66373da1e15e95d156",
    "relu_f16_tuned": "d58a461a673abaac3f25",
    "relu_bf16_tuned": "b8c8a7e8a853f575b18a",
    "hardswish_f32_tuned": "8a0b5c8b95c4d0a45d89",
    "hardswish_f16_tuned": "cd102ef314a04128d0dc",
    "hardswish_bf16_tuned": "2d54190782727d3f1188",
    "elu_f32_tuned": "15f3b7347c551426fac2",
    "elu_f16_tuned": "1bff74c925777a00de31",
    "elu_bf16_tuned": "c5f45552e63ef9c89cdd",
    "add_relu_f32_tuned": "f6031db26135e69a88b2",
    "add_relu_f16_tuned": "8db2a257cdb08d7b3526",
    "add_relu_bf16_tuned": "1f78b9bdbebd99867577",
    "add_hardswish_f32_tuned": "68bd3c36a3fee0c0ca66",
    "add_hardswish_f16_tuned": "80f236cb3b43f5260389",
    "add_hardswish_bf16_tuned": "c808c4ccd9d777c3dace",
    "add_elu_f32_tuned": "f5860ac9a0c4a5acc3f5",
    "add_elu_f16_tuned": "8378ed52beeb068b862f",
    "add_elu_bf16_tuned": "c80e02e2907bd2f35732",
}
_RMS_NORM = "4b190c103876c4ab35ef"


def earlier_identity(kernel: Kernel) -> str | None:
    """None unless this is one of the course's tuned kernels, unedited."""
    if kernel.op.name == "rms_norm":
        of_lesson_13 = Kernel(Path("lessons/tuned_rms_norm.cu"), "rms_norm", "bf16")
        return _RMS_NORM if kernel.identity == of_lesson_13.identity else None
    name = f"{kernel.op.name}_{kernel.dtype.name}_tuned"
    if name in _ELEMENTWISE and kernel.identity == course_kernels.kernel(*course_kernels.NAMES[name]).identity:
        return _ELEMENTWISE[name]
    return None
