"""The ops of part one. Each has a formula in kernels/ops, and so every variant."""

import numpy as np

from ...system.language import Message
from ..op import CourseOp, Notes, Symptom

_CLOSE = {"f32": 4, "f16": 1}
_CANCELS = {Symptom.INEXACT_NEAR_ZERO: Message("Near 0, exp(x) - 1 cancels its own digits. Use expm1f(x), in float.")}


def _fused(activation: CourseOp) -> CourseOp:
    # The sum is a float32 in every kernel, so the activation's bound applies from there on.
    def reference(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return activation.reference((x + y).astype(np.float32).astype(np.float64))

    notes = Notes(
        in_torch=lambda torch, a, b, out: activation.notes.in_torch(torch, torch.add(a, b), out),
        steps=("add", activation.name),
        advice=activation.notes.advice,
        instructions=activation.notes.instructions,
    )
    return CourseOp(f"add_{activation.name}", 2, reference, activation.ulps, notes=notes)


_ACTIVATIONS = [
    CourseOp(
        "relu",
        1,
        lambda x: np.maximum(x, 0),
        0,
        # aten.relu.out would add a copy.
        notes=Notes(in_torch=lambda torch, x, out: torch.clamp_min(x, 0, out=out), steps=("relu",)),
    ),
    CourseOp(
        "hardswish",
        1,
        lambda x: x * np.clip(x + 3, 0, 6) / 6,
        _CLOSE,
        notes=Notes(in_torch=lambda torch, x, out: torch._C._nn.hardswish(x, out=out), steps=("hardswish",)),
    ),
    CourseOp(
        "elu",
        1,
        lambda x: np.where(x > 0, x, np.expm1(x)),
        _CLOSE,
        notes=Notes(
            in_torch=lambda torch, x, out: torch._C._nn.elu(x, out=out),
            steps=("elu",),
            advice=_CANCELS,
            instructions=37,
        ),
    ),
]
OPS = [
    CourseOp(
        "add", 2, np.add, 0, notes=Notes(in_torch=lambda torch, a, b, out: torch.add(a, b, out=out), steps=("add",))
    ),
    *_ACTIVATIONS,
    *map(_fused, _ACTIVATIONS),
    CourseOp("copy", 1, np.positive, 0, notes=Notes(in_torch=lambda torch, x, out: out.copy_(x), steps=("copy",))),
]
