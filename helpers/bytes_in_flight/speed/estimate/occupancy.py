"""How many of a launch's blocks share an SM."""

import math
from dataclasses import dataclass

from ...catalog.cards import Card
from ...catalog.launch import Launch
from ...catalog.registry import WARP
from ...devices.virtual import legality
from ...system.errors import KernelError
from ...system.language import later, tr, translated


@dataclass(frozen=True)
class Occupancy:
    blocks: int  # At once, on the busiest SM.
    room: int  # As many as would fit, however large the grid.
    warps: int
    share: float  # Of the warps that an SM can hold.
    limit: str  # "threads", "blocks", "registers", "shared memory", "blocks_per_sm" or "grid"
    registers: int
    shared_bytes: int  # For each block.


def of(card: Card, launch: Launch, registers: int, static_shared_bytes: int, at_most: int | None) -> Occupancy:
    warps, shared = math.ceil(launch.threads / WARP), static_shared_bytes + launch.shared_bytes
    limits = legality.blocks_that_fit(card, launch.threads, registers, shared)
    limits["blocks_per_sm"] = at_most or card.blocks_per_sm
    room, limits[later("grid")] = min(limits.values()), math.ceil(launch.blocks / card.sms)
    limit = min(limits, key=limits.__getitem__)
    if not (blocks := limits[limit]):
        raise KernelError(
            tr(
                "The {card} would refuse this launch: a block of {threads} threads with {shared:,} bytes of shared "
                "memory needs more {limit} than one of its SMs has. Make the block smaller.",
                card=card.shown_name,
                threads=launch.threads,
                shared=shared,
                limit=translated(limit),
            )
        )
    return Occupancy(
        blocks, room, blocks * warps, blocks * warps * WARP / card.threads_per_sm, limit, registers, shared
    )
