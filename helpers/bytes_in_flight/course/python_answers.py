"""Check the lessons' exercises whose answer is a Python function."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..checker.verdict import Verdict
from ..system.language import later, sentences, tr


@dataclass(frozen=True)
class _Exercise:
    right: Callable[..., float]
    trials: list[tuple[float, ...]]
    slips: dict[float, str] = field(default_factory=dict)  # The answer over the right one: the likely slip.


_UNITS = {
    factor**sign: text
    for factor in (10**3, 10**6, 10**9)
    for sign, text in (
        (1, later("Check the units: {factor:,} times too large.")),
        (-1, later("Check the units: {factor:,} times too small.")),
    )
}
_EXERCISES = {
    "gb_per_s": _Exercise(
        lambda rows, columns, ms: 3 * 4 * rows * columns / ms / 1e6,
        [(4096, 4096, 0.398), (1024, 2048, 0.055), (300, 500, 0.002)],
        {
            1 / 3: later("Count all three arrays: two are read and one is written."),
            2 / 3: later("The output is traffic too: there are three arrays."),
            1 / 4: later("That counts elements, and each is 4 bytes."),
            1 / 12: later("That counts the elements of one array. There are three, and an element is 4 bytes."),
            1e9 / 2**30: later("A GB here is 10^9 bytes, as on datasheets, and not 2^30."),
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
            1.024: later("A KiB is 1,024 bytes."),
            1024: later("That is in bytes. Divide by 1,024."),
            148: later("Share it among the SMs."),
            148 * 1024: later("That is in bytes, and for the whole GPU."),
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
            text = tr(
                "offset({index}, {strides}) gave {got!r}, but the element is at {want}. "
                "Strides are not sizes: each of the {steps} steps along the last dimension moves by {stride}, "
                "and each other dimension has its own stride, in the same order.",
                index=index,
                strides=strides,
                got=got,
                want=want,
                steps=index[2],
                stride=strides[2],
            )
            return Feedback(False, text)
    return Feedback(True, tr("offset is right for contiguous, transposed and broadcast tensors."))


def _gradient(function: Callable[..., Any]) -> Feedback:
    import torch

    x = torch.tensor([-4.0, -2.0, -0.5, 0.5, 2.0, 4.0], dtype=torch.float64, requires_grad=True)
    grad = torch.arange(2.0, 8.0, dtype=torch.float64)
    (wanted,) = torch.autograd.grad(torch.nn.functional.elu(x), x, grad)
    given = function(grad, x.detach())
    if not isinstance(given, torch.Tensor) or given.shape != x.shape:
        return Feedback(False, tr("elu_backward must return a tensor of the same shape as x."))
    for at, want, got, upstream in zip(x.tolist(), wanted.tolist(), given.tolist(), grad.tolist(), strict=True):
        if not math.isclose(got, want, rel_tol=1e-6):
            hint = tr(
                "That is the slope alone. Multiply it by grad."
                if math.isclose(got * upstream, want, rel_tol=1e-6)
                else "elu's slope is 1 above zero. Elsewhere it is the derivative of exp(x) − 1, "
                "in which the 1 is lost."
            )
            text = tr(
                "At x = {x} with grad = {grad}, it gave {got:.4g}, but autograd gives {want:.4g}.",
                x=at,
                grad=upstream,
                got=got,
                want=want,
            )
            return Feedback(False, sentences(text, hint))
    return Feedback(True, tr("elu_backward agrees with autograd."))


def _is_rounded(got: float, want: float) -> bool:
    """A right formula may round its result to one decimal or more."""
    return got != 0 and any(got == round(want, digits) for digits in range(1, 5))


def _formula(name: str, function: Callable[..., Any]) -> Feedback:
    exercise = _EXERCISES[name]
    for arguments in exercise.trials:
        want, got = exercise.right(*arguments), function(*arguments)
        call = f"{name}({', '.join(map(str, arguments))})"
        if not isinstance(got, int | float):
            return Feedback(False, tr("{call} gave {got!r}. Return a number.", call=call, got=got))
        if not math.isclose(got, want, rel_tol=0.005) and not _is_rounded(got, want):
            slips = (exercise.slips | _UNITS).items()
            hints = (
                tr(text, factor=round(max(ratio, 1 / ratio)))
                for ratio, text in slips
                if math.isclose(got, want * ratio, rel_tol=0.005)
            )
            text = tr("{call} gave {got:,.7g}, but the answer is {want:,.7g}.", call=call, got=got, want=want)
            return Feedback(False, sentences(text, next(hints, "")))
    return Feedback(True, tr("{name} is right.", name=name))


def judge(name: str, function: Callable[..., Any]) -> Feedback:
    """Try an exercise's function on a few inputs."""
    special = {"offset": _flat_offset, "elu_backward": _gradient}
    try:
        return special[name](function) if name in special else _formula(name, function)
    except Exception as error:
        hint = tr("x is a whole tensor, so choose with torch.where, and not with if.") * ("Boolean value" in str(error))
        text = tr(
            "{name} raised {kind}: {error}.", name=name, kind=type(error).__name__, error=str(error).rstrip(".。")
        )
        return Feedback(False, sentences(text, hint))
