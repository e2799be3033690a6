"""Small steps of a network's layers, which the lessons' exercises ask for."""

from typing import Any

import numpy as np

from ...system.language import Message
from ..op import FLOAT_EPSILON, CourseOp, Notes, Symptom


def _silu_and_mul(x: np.ndarray) -> np.ndarray:
    gate, up = np.split(x, 2, axis=-1)
    return gate / (1 + np.exp(-gate)) * up


def _silu_rounding(x: np.ndarray) -> np.ndarray:
    """As for silu alone, times what multiplies it."""
    gate, up = np.split(np.abs(x), 2, axis=-1)
    return FLOAT_EPSILON * np.minimum(gate, 10) * up


def _silu_and_mul_in_torch(torch: Any, x: Any, out: Any) -> Any:
    gate, up = x.chunk(2, -1)
    return torch.mul(torch.nn.functional.silu(gate), up, out=out)


OPS = [
    CourseOp(
        "bias_add",
        {"x": "rows cols", "bias": "cols"},
        np.add,
        0,
        notes=Notes(
            in_torch=lambda torch, x, bias, out: torch.add(x, bias, out=out),
            advice={Symptom.WRONG: Message("x[r * cols + c] goes with bias[c], and each element is added to once.")},
        ),
    ),
    CourseOp(
        "elu_grad",
        {"grad": "n", "x": "n"},
        lambda grad, x: np.where(x > 0, grad, grad * np.exp(x)),
        {"f32": 4, "f16": 1},
        input_range={"grad": (-1e4, 1e4), "x": (-80, 80)},  # Beyond that, exp(x) is no normal float.
        notes=Notes(
            in_torch=lambda torch, grad, x, out: torch.ops.aten.elu_backward.grad_input(
                grad, 1, 1, 1, False, x, grad_input=out
            ),
            instructions=19,
            advice={
                Symptom.WRONG: Message(
                    "The answer is grad times elu's slope, which is 1 above zero and exp(x) elsewhere."
                )
            },
        ),
    ),
    CourseOp(
        "silu_and_mul",
        {"x": "rows 2*cols"},
        _silu_and_mul,
        {"f32": 4, "f16": 2},  # torch rounds to 16 bits after the silu, and again after the product.
        output="rows cols",
        atol=_silu_rounding,
        notes=Notes(
            in_torch=_silu_and_mul_in_torch,
            advice={
                Symptom.WRONG: Message(
                    "A row of x has 2 × cols elements: first the gates, and then the values that they multiply."
                )
            },
        ),
    ),
]
