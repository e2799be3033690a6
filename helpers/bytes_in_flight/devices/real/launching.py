"""Launch a kernel, built through load_inline, on torch's current device and stream."""

import bisect
import ctypes
import dataclasses
from collections.abc import Callable, Mapping

from ...catalog.launch import Launch
from ...catalog.op import Sizes
from ...compiler import call
from ...compiler.build import HostCode
from ...compiler.program import raise_for
from ...compiler.recipe import Recipe
from ...system import driver
from ...system.errors import InputError
from ...system.language import tr

_MOST_BLOCKS = 2**31 - 1
_SHARED_STEP = 256
_MOST_SHARED = 256 * 1024


class Loaded:
    """A kernel's library for one device."""

    def __init__(self, recipe: Recipe, device: int) -> None:
        self.recipe, self.entry, self.device = recipe, recipe.entry, device
        self.library = recipe.compile(driver.architecture(device), HostCode.OPTIMIZED).library()
        self._ballast: dict[Launch, int] = {}

    def _fit(self, launch: Launch, shared_bytes: int) -> int:
        record = call.make([], dataclasses.replace(launch, shared_bytes=shared_bytes))
        return int(self.library.bif_resident_blocks(ctypes.byref(record)))

    def _shared_bytes(self, launch: Launch) -> int:
        """What the kernel needs or, if more, the least that keeps further blocks off an SM."""
        limit, key = self.recipe.blocks_per_sm, dataclasses.replace(launch, grid=(1, 1, 1))
        if limit is None:
            return launch.shared_bytes
        if key not in self._ballast:
            sizes = range(launch.shared_bytes, _MOST_SHARED, _SHARED_STEP)
            self._ballast[key] = sizes[bisect.bisect_left(sizes, True, key=lambda size: self._fit(key, size) <= limit)]
        return self._ballast[key]

    def resident_blocks(self, launch: Launch) -> int:
        return self._fit(launch, self._shared_bytes(launch))

    def bind(self, sizes: Sizes, addresses: Mapping[str, int], launch: Launch | None) -> Callable[[], None]:
        import torch

        recipe, device, entry = self.recipe, self.device, self.library.bif_launch
        counts = " × ".join(f"{size:,}" for size in sizes.values())
        if launch and launch.grid[0] > _MOST_BLOCKS:
            raise InputError(
                tr(
                    "{name}: {counts} elements need more blocks than CUDA allows. Raise block.",
                    name=recipe.name,
                    counts=counts,
                )
            )
        record = call.make(call.arguments(self.entry, recipe.op, sizes, addresses), launch)
        if launch:
            record.shared_bytes = self._shared_bytes(launch)
            record.early_start = recipe.early_start and driver.architecture(device) >= 90
        reference, stream_of = ctypes.byref(record), torch._C._cuda_getCurrentRawStream

        def start() -> None:
            record.stream = stream_of(device)
            status = entry(reference)
            if status == call.COUNT_TOO_LARGE:
                raise InputError(
                    tr(
                        "{name}: its count cannot hold {counts}. Declare it, and the index, int64_t.",
                        name=recipe.name,
                        counts=counts,
                    )
                )
            raise_for(status, recipe.name)

        return start
