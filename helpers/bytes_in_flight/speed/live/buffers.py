"""Random arrays to time a kernel on, and the proof that it computed the right thing from them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ...catalog import accuracy
from ...catalog.op import CourseOp
from ...catalog.registry import Dtype, Op, Shape
from ...devices import tensors
from ...system.errors import KernelError
from ...system.language import tr
from .timer import MOST_LAUNCHES

ROTATION_L2S = 6  # A buffer is used again only after this many L2s of other data.
_ALIGN_BYTES = 512  # As torch's allocator gives.
_SAMPLE = 8192
_CHUNK = 2**24


@dataclass(frozen=True)
class Slot:
    inputs: tuple[torch.Tensor, ...]
    out: torch.Tensor


def slot_count(bytes_moved: int, l2_bytes: int) -> int:
    # A batch starts on an emptied cache, so it never needs more slots than it has launches.
    return min(MOST_LAUNCHES, math.ceil(ROTATION_L2S * l2_bytes / bytes_moved))


def allocate(op: Op, dtype: Dtype, shape: int | Shape, count: int, pinned: bool = False) -> list[Slot]:
    sizes, step = op.sizes_for(shape), _ALIGN_BYTES // dtype.size
    # The learner's own random state is left alone.
    generator = torch.Generator("cuda").manual_seed(math.prod(sizes.values()))
    copies = []
    for array in (*op.arrays, op.output):
        n, kind = array.count(sizes), op.out_dtype(dtype) if array is op.output else dtype
        held = torch.empty((count, -(-n // step) * step), dtype=tensors.torch_dtype(kind), device="cuda")
        held.normal_(std=2, generator=generator)
        if array.name in op.ranges:
            low, high = op.ranges[array.name]
            low, high = max(low, min(high, 0) - 8), min(high, max(low, 0) + 8)
            held.uniform_(low + (high - low) / 50, high - (high - low) / 50, generator=generator)
        held = torch.empty_like(held, device="cpu", pin_memory=True).copy_(held) if pinned else held
        copies.append([row[:n].view(array.shape(sizes)) for row in held])
    return [Slot(tuple(inputs), out) for *inputs, out in zip(*copies, strict=True)]


def _differs_from_torch(slot: Slot, op: CourseOp) -> list[int]:
    """Compare an op that only moves values with torch's, on the GPU. In float64 on the host it would take gigabytes."""
    expected = torch.empty_like(slot.out)
    op.notes.in_torch(torch, *slot.inputs, expected)
    same = (slot.out == expected).reshape(-1)
    return [] if same.all() else [int(same.byte().argmin())]


def _wrong_in_a_sample(slot: Slot, op: Op, dtype: Dtype) -> list[int]:
    """Find wrong elements among some elements of an elementwise op, some rows of a row op, or all of any other."""
    is_by_rows = isinstance(op, CourseOp) and op.works_along_rows
    if not (op.elementwise or is_by_rows):
        if isinstance(op, CourseOp) and not (op.ulps[dtype.name] or op.atol):
            return _differs_from_torch(slot, op)
        return accuracy.wrong_elements(
            op, dtype, [*map(tensors.as_numpy, slot.inputs)], tensors.as_numpy(slot.out)
        ).tolist()  # type: ignore[no-any-return]
    n, width = len(slot.out), slot.out[0].numel()
    count = max(4, _SAMPLE // width)
    ends = np.arange(min(n, count // 4))
    picked = np.concatenate([ends, np.random.default_rng(0).integers(n, size=count // 2), n - 1 - ends])
    index = torch.from_numpy(picked).to(slot.out.device)
    arrays = zip((*slot.inputs, slot.out), (*op.arrays, op.output), strict=True)
    *inputs, actual = (tensors.as_numpy(x[index] if array.sides[0] == op.sizes[0] else x) for x, array in arrays)
    return [int(picked[at // width] * width + at % width) for at in accuracy.wrong_elements(op, dtype, inputs, actual)]


def verify(
    name: str, launch: Callable[[], Any], slot: Slot, op: Op, dtype: Dtype, reference: Callable[..., Any] | None
) -> None:
    """Hold a sample to the op's exact bound, and every element to torch's answer if `reference` gives one."""
    slot.out.fill_(math.nan)
    launch()
    torch.cuda.synchronize()
    n, wrong = slot.out.numel(), _wrong_in_a_sample(slot, op, dtype)
    tolerance = 8 * torch.finfo(slot.out.dtype).eps
    for start in range(0, n, _CHUNK):
        if wrong or reference is None:
            break
        *parts, out = (x[start : start + _CHUNK].cuda() for x in (*slot.inputs, slot.out))
        close = torch.isclose(out, reference(*parts), rtol=tolerance, atol=tolerance)
        wrong = [] if close.all() else [start + int(close.int().argmin())]
    if wrong:
        raise KernelError(
            tr(
                "{name} was not timed, because element {element:,} of {n:,} is wrong. Run bif.check on it to find out "
                "why.",
                name=name,
                element=min(wrong),
                n=n,
            )
        )
