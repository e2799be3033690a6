"""The element types."""

from dataclasses import dataclass

import numpy as np


def limits_of(kind: np.dtype | str) -> np.finfo:
    if str(kind) != "bfloat16":
        return np.finfo(np.dtype(kind))
    import ml_dtypes  # It takes most of a second, which only bf16 should pay.

    return ml_dtypes.finfo(ml_dtypes.bfloat16)


@dataclass(frozen=True)
class Dtype:
    name: str
    size: int
    c_type: str
    full_name: str  # The same in NumPy and in torch.
    spelling: str  # As learners write it in CUDA.

    @property
    def numpy(self) -> np.dtype:
        return self.limits.dtype

    @property
    def limits(self) -> np.finfo:
        return limits_of(self.full_name)


DTYPES = {
    "f32": Dtype("f32", 4, "float", "float32", "float"),
    "f16": Dtype("f16", 2, "__half", "float16", "half"),
    "bf16": Dtype("bf16", 2, "__nv_bfloat16", "bfloat16", "__nv_bfloat16"),
}
