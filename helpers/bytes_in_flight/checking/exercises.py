"""Check the lessons' exercises whose answer is a Python function."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .report import Verdict


@dataclass(frozen=True)
class _Exercise:
    right: Callable[..., float]
    trials: list[tuple[float, ...]]
    slips: dict[float, str] = field(default_factory=dict)  # The answer over the right one: the likely slip.


_UNITS = {
    factor**sign: f"Check the units: {factor:,} times too {way}."
    for factor in (10**3, 10**6, 10**9)
    for sign, way in ((1, "large"), (-1, "small"))
}
_EXERCISES = {
    "gb_per_s": _Exercise(
        lambda rows, columns, ms: 3 * 4 * rows * columns / ms / 1e6,
        [(4096, 4096, 0.398), (1024, 2048, 0.055), (300, 500, 0.002)],
        {
            1 / 3: "Count all three arrays: two are read and one is written.",
            2 / 3: "The output is traffic too: there are three arrays.",
            1 / 4: "That counts elements, and each is 4 bytes.",
            1 / 12: "That counts the elements of one array. There are three, and an element is 4 bytes.",
            1e9 / 2**30: "A GB here is 10^9 bytes, as on datasheets, and not 2^30.",
        },
    ),
    "fastest_us": _Exercise(
        lambda n, arrays, size, peak: n * arrays * size / peak / 1e3,
        [(2**24, 3, 4, 616), (2**26, 2, 2, 3352), (10**7, 1, 4, 320)],
    ),
    "kib_needed": _Exercise(
        lambda gb_per_s, latency_ns, sms: gb_per_s * latency_ns / sms / 1024,
        [(4700, 700, 148), (500, 330, 68), (2000, 690, 132)],
        {
            1.024: "A KiB is 1,024 bytes.",
            1024: "That is in bytes. Divide by 1,024.",
            148: "Share it among the SMs.",
            148 * 1024: "That is in bytes, and for the whole GPU.",
        },
    ),
}


@dataclass(frozen=True)
class Feedback(Verdict):
    right: bool
    text: str

    @property
    def passed(self) -> bool:
        return self.right

    def __repr__(self) -> str:
        return f"{'✓' if self.passed else '✗'} {self.text}"


def _flat_offset(function: Callable[..., Any]) -> Feedback:
    for index, strides in [((1, 2, 3), (20, 5, 1)), ((1, 2, 3), (1, 5, 20)), ((4, 0, 7), (300, 0, 2))]:
        want, got = sum(i * s for i, s in zip(index, strides, strict=True)), function(index, strides)
        if got != want:
            return Feedback(
                False,
                f"offset({index}, {strides}) gave {got!r}, but the element is at {want}. "
                f"Strides are not sizes: each of the {index[2]} steps along the last dimension moves by {strides[2]}, "
                "and each other dimension has its own stride, in the same order.",
            )
    return Feedback(True, "offset is right for contiguous, transposed and broadcast tensors.")


def _gradient(function: Callable[..., Any]) -> Feedback:
    import torch

    x = torch.tensor([-4.0, -2.0, -0.5, 0.5, 2.0, 4.0], dtype=torch.float64, requires_grad=True)
    grad = torch.arange(2.0, 8.0, dtype=torch.float64)
    (wanted,) = torch.autograd.grad(torch.nn.functional.elu(x), x, grad)
    given = function(grad, x.detach())
    if not isinstance(given, torch.Tensor) or given.shape != x.shape:
        return Feedback(False, "elu_backward must return a tensor of the same shape as x.")
    for at, want, got, upstream in zip(x.tolist(), wanted.tolist(), given.tolist(), grad.tolist(), strict=True):
        if not math.isclose(got, want, rel_tol=1e-6):
            hint = "elu's slope is 1 above zero. Elsewhere it is the derivative of exp(x) − 1, in which the 1 is lost."
            if math.isclose(got * upstream, want, rel_tol=1e-6):
                hint = "That is the slope alone. Multiply it by grad."
            return Feedback(
                False, f"At x = {at} with grad = {upstream}, it gave {got:.4g}, but autograd gives {want:.4g}. {hint}"
            )
    return Feedback(True, "elu_backward agrees with autograd.")


def _is_rounded(got: float, want: float) -> bool:
    """A right formula may round its result to one decimal or more."""
    return got != 0 and any(got == round(want, digits) for digits in range(1, 5))


def _formula(name: str, function: Callable[..., Any]) -> Feedback:
    exercise = _EXERCISES[name]
    for arguments in exercise.trials:
        want, got = exercise.right(*arguments), function(*arguments)
        call = f"{name}({', '.join(map(str, arguments))})"
        if not isinstance(got, int | float):
            return Feedback(False, f"{call} gave {got!r}. Return a number.")
        if not math.isclose(got, want, rel_tol=0.005) and not _is_rounded(got, want):
            slips = (exercise.slips | _UNITS).items()
            hint = next((f" {text}" for ratio, text in slips if math.isclose(got, want * ratio, rel_tol=0.005)), "")
            return Feedback(False, f"{call} gave {got:,.7g}, but the answer is {want:,.7g}.{hint}")
    return Feedback(True, f"{name} is right.")


def judge(name: str, function: Callable[..., Any]) -> Feedback:
    """Try an exercise's function on a few inputs."""
    special = {"offset": _flat_offset, "elu_backward": _gradient}
    try:
        return special[name](function) if name in special else _formula(name, function)
    except Exception as error:
        hint = " x is a whole tensor, so choose with torch.where, and not with if." * ("Boolean value" in str(error))
        return Feedback(False, f"{name} raised {type(error).__name__}: {str(error).rstrip('.')}.{hint}")
