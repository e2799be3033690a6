"""Race functions as a model calls them: each takes tensors, and allocates its own result."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ...speed.live import buffers
from ...speed.live.timer import timer
from ...system.errors import KernelError

Function = Callable[..., Tensor]
YARDSTICK = "copy"


def wrong(label: str) -> KernelError:
    return KernelError(f"{label} was not timed, because its result is wrong. Run `make test-gpu`.")


def _require_right(label: str, actual: Tensor, expected: Tensor, dtype: torch.dtype) -> None:
    """A loose bound, which only keeps a wrong call from being timed. The tests hold the ops to a tight one."""
    share = max(4 * torch.finfo(dtype).eps, 1e-4)
    if actual.shape != expected.shape or not torch.allclose(actual.float(), expected, rtol=share, atol=1e-9):
        raise wrong(label)


def race(
    label: str, field: Mapping[str, Function], make: Callable[[], Sequence[Tensor]], bytes_moved: int
) -> Iterator[tuple[str, str, float]]:
    """(mode, name, µs). `make` gives fresh inputs, and the field's "torch" says what is right."""
    l2_bytes = torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size
    sets = [make() for _ in range(buffers.slot_count(bytes_moved, l2_bytes))]
    expected = field["torch"](*(x.float() for x in sets[0]))
    for name, function in field.items():
        if name != YARDSTICK:
            _require_right(f"{label}: {name}", function(*sets[0]), expected, sets[0][0].dtype)
    del expected
    # Each result is held until its turn comes again. Otherwise the allocator would hand out one block, still in L2.
    held: list[Any] = [field["torch"](*inputs) for inputs in sets]

    def launch(function: Function, at: int) -> None:
        held[at] = function(*sets[at])

    launches = [[functools.partial(launch, function, at) for at in range(len(sets))] for function in field.values()]
    for mode in ("stream", "single"):
        for name, timing in zip(field, timer().on_gpu(launches, cold=True, single=mode == "single"), strict=True):
            yield mode, name, timing.us
