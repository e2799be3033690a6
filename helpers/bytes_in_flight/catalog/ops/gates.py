"""Smooth activations: a gate between 0 and 1, alone or times x."""

import math

import numpy as np

from ...system.language import Message
from ..op import FLOAT_EPSILON, CourseOp, Notes, Symptom

_CLOSE = {"f32": 4, "f16": 1}
_erfc = np.vectorize(math.erfc, otypes=[np.float64])


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def _gate_rounding(x: np.ndarray) -> np.ndarray:
    """The textbook's gate is 1 + erf or 1 + tanh, halved. In float32 it rounds at the size of 1, not its own."""
    return FLOAT_EPSILON * np.minimum(np.abs(x), 10)


OPS = [
    CourseOp(
        "sigmoid",
        1,
        _sigmoid,
        _CLOSE,
        atol=FLOAT_EPSILON,
        notes=Notes(in_torch=lambda torch, x, out: torch.sigmoid(x, out=out), instructions=27),
    ),
    CourseOp(
        "silu",
        1,
        lambda x: x * _sigmoid(x),
        _CLOSE,
        atol=_gate_rounding,
        notes=Notes(in_torch=lambda torch, x, out: torch.ops.aten.silu.out(x, out=out), instructions=26),
    ),
    CourseOp(
        "gelu",
        1,
        lambda x: x * (_erfc(-x / math.sqrt(2)) / 2),
        _CLOSE,
        atol=lambda x: 3 * _gate_rounding(x),  # torch's erf on a CPU is a polynomial that needs this much.
        notes=Notes(
            in_torch=lambda torch, x, out: torch._C._nn.gelu(x, out=out),
            instructions=29,
            advice={
                Symptom.INEXACT: Message(
                    "gelu is x / 2 × (1 + erf(x × 0.70710678)). The formula with tanh is the op gelu_tanh."
                )
            },
            may_lose_infinity=True,  # As torch does on some CPUs.
        ),
    ),
    CourseOp(
        "gelu_tanh",
        1,
        lambda x: x * _sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)),
        _CLOSE,
        atol=_gate_rounding,
        notes=Notes(
            in_torch=lambda torch, x, out: torch._C._nn.gelu(x, approximate="tanh", out=out),
            instructions=25,
            advice={
                Symptom.INEXACT: Message(
                    "Check each constant: gelu_tanh is x / 2 × (1 + tanh(0.79788456 × (x + 0.044715 x³))). "
                    "Use tanhf, since the quicker __tanhf is too inexact for float."
                )
            },
        ),
    ),
]
