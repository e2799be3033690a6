"""What each op means, in torch's own ops: its arguments, its value and its gradient."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..system.errors import InputError
from ..system.language import tr

ELEMENTWISE = ("add", "relu", "hardswish", "elu", "add_relu", "add_hardswish", "add_elu")
NUMBER = (int, float, np.integer, np.floating, torch.SymInt, torch.SymFloat)
DTYPES = (torch.float32, torch.float16, torch.bfloat16)
aten = torch.ops.aten
# (gradient of the output, the activation's input) -> gradient of that input
_ACTIVATIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "relu": lambda grad, x: aten.threshold_backward(grad, x, 0),
    "hardswish": aten.hardswish_backward,
    "elu": lambda grad, x: aten.elu_backward(grad, 1, 1, 1, False, x),
}


@dataclass(frozen=True)
class Rule:
    parameters: str
    formula: Callable[..., Tensor]  # It never returns one of its arguments, or a view of one.
    backward: Callable[..., Sequence[Tensor | None]]  # Takes the output's gradient, and then what was kept.
    # (output, *arguments) -> what `backward` needs
    keeps: Callable[..., Sequence[Any]] = lambda out, *arguments: arguments
    check: Callable[..., None] = lambda *arguments: None


def widened(x: Tensor) -> Tensor:
    return x.float() if x.dtype in DTYPES else x


def kernel_takes(name: str, tensors: Sequence[Tensor]) -> bool:
    """Whether these are alike. It raises for tensors that are not for the op at all."""
    first, last = tensors[0], tensors[-1]
    if first.device != last.device and not any(x.is_cpu and x.dim() == 0 for x in tensors):
        raise InputError(
            tr(
                "bif.ops.{name} got tensors on {first} and on {last}. Make them alike with .to().",
                name=name,
                first=first.device,
                last=last.device,
            )
        )
    # Of two terms, one may be of any dtype, as in torch.
    main = tensors if name.startswith("add") else tensors[:1]
    if not any(x.dtype in DTYPES or (x.dtype == torch.float64 and not x.is_cuda) for x in main):
        raise InputError(
            tr(
                "bif.ops.{name} takes float32, float16 or bfloat16, not {dtype}. Call .float().",
                name=name,
                dtype=first.dtype,
            )
        )
    return first.dtype == last.dtype and first.device == last.device


def _elementwise(name: str) -> Rule:
    if name == "add":
        return Rule("Tensor a, Tensor b", torch.add, lambda grad: (grad, grad), lambda *_: ())
    step = name.removeprefix("add_")
    activation, slope = getattr(F, step), _ACTIVATIONS[step]
    if step == name:
        return Rule("Tensor x", activation, lambda grad, x: (slope(grad, x),))

    def backward(grad: Tensor, *terms: Tensor) -> Sequence[Tensor]:
        return [slope(grad, functools.reduce(torch.add, terms))] * 2

    # relu's output has its input's sign. The others' sums were never stored, so they are formed again.
    keeps = (lambda out, a, b: (out,)) if step == "relu" else (lambda out, a, b: (a, b))
    return Rule("Tensor a, Tensor b", lambda a, b: activation(a + b), backward, keeps)


def _swapped(x: Tensor) -> Tensor:
    return x if x.dim() < 2 else x.mT


def _scales(wide: Tensor, eps: float) -> Tensor:
    return torch.rsqrt((wide * wide).mean(-1, keepdim=True) + eps)


def _rms_norm(x: Tensor, weight: Tensor | None = None, eps: float = 1e-6) -> Tensor:
    wide = widened(x)
    normed = wide * _scales(wide, eps)
    return (normed if weight is None else normed * weight).to(x.dtype).contiguous()


def rms_norm_backward(grad: Tensor, x: Tensor, weight: Tensor | None, eps: float) -> tuple[Tensor, Tensor | None]:
    wide, grad = widened(x), widened(grad)
    scales = _scales(wide, eps)
    normed, of_normed = wide * scales, grad if weight is None else grad * weight
    of_x = scales * (of_normed - normed * (of_normed * normed).mean(-1, keepdim=True))
    return of_x.to(x.dtype), None if weight is None else (grad * normed).sum_to_size(weight.shape).to(weight.dtype)


def bad_eps(eps: Any) -> InputError:
    return InputError(tr("eps must be a number from 0 up, such as 1e-6, not {eps!r}.", eps=eps))


def _check_rms_norm(x: Tensor, weight: Tensor | None = None, eps: float = 1e-6) -> None:
    if x.dim() == 0:
        raise InputError(tr("bif.ops.rms_norm needs a row, but x has no dimensions. Call .view(1)."))
    if weight is not None and weight.shape != x.shape[-1:]:
        raise InputError(
            tr(
                "bif.ops.rms_norm needs a weight of shape ({length},), one for each element of a row, not {shape}.",
                length=x.shape[-1],
                shape=tuple(weight.shape),
            )
        )
    if not eps >= 0:
        raise bad_eps(eps)


# In the order of Op, in kernels/bindings/job.h.
RULES = {name: _elementwise(name) for name in ELEMENTWISE} | {
    "sum": Rule(
        "Tensor x",
        lambda x: x.sum(dtype=torch.promote_types(x.dtype, torch.float32)),
        lambda grad, shape, dtype: (grad.to(dtype).expand(shape),),
        lambda out, x: (x.shape, x.dtype),
    ),
    "transpose": Rule(
        "Tensor x",
        lambda x: _swapped(x).clone(memory_format=torch.contiguous_format),
        lambda grad: (_swapped(grad),),
        lambda *_: (),
    ),
    "softmax": Rule(
        "Tensor x",
        lambda x: torch.softmax(x, -1).contiguous(),
        lambda grad, out: (aten._softmax_backward_data(grad, out, -1, out.dtype),),
        lambda out, x: (out,),
    ),
    "rms_norm": Rule(
        "Tensor x, Tensor? weight=None, float eps=1e-06", _rms_norm, rms_norm_backward, check=_check_rms_norm
    ),
}
