"""Follow the warps of one block through the machine code: how long it takes when nothing else is in its way."""

import collections
import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ...devices.virtual.layout import LEADER
from .sampling import BlockSample
from .sass import ATOMICS, LOADS, MEMORY, NO_SCOREBOARD, BasicBlock, KernelSass

_TAKEN_BRANCH_CYCLES = 6
Route = tuple[tuple[int, float, float], ...]  # Each run of visits to a basic block: its site, first weight and sum.


@dataclass(frozen=True)
class Delays:
    """The latencies that a warp meets, in cycles."""

    by_site: Mapping[int, float]  # From a request to its answer.
    busy: Mapping[int, float]  # How long a request keeps the next one waiting.
    by_name: Mapping[str, float]
    far: Mapping[int, float]  # The bytes that a load brings from beyond L1.


@dataclass
class WarpTimeline:
    """Where one warp's time goes."""

    stretches: list[float] = field(default_factory=list)  # Cycles between barriers.
    waiting: float = 0  # Of those, for global memory.
    byte_cycles: float = 0  # The bytes in flight, summed over that time.
    in_flight: dict[int, int] = field(default_factory=dict)  # By site: the most loads that were in flight with it.


class SassMap:
    """Which blocks of machine code run for each basic block of the PTX."""

    def __init__(self, sample: BlockSample, code: KernelSass, block: int) -> None:
        steps = sample.program.code[sample.program.code["rank"] > 0]
        leaders = np.maximum.accumulate(np.where(steps["flags"] & LEADER, np.arange(len(steps)), 0))
        self.home = dict(zip(steps["site"].tolist()[::-1], steps["site"][leaders].tolist()[::-1], strict=True))
        own = sample.visits[sample.visits["block"] == block]
        self.routes = collections.Counter(_route(own[own["warp"] == warp]) for warp in np.unique(own["warp"]))
        longest: dict[int, float] = collections.defaultdict(float)
        for route in self.routes:
            totals: dict[int, float] = collections.defaultdict(float)
            runs = {site for site, first, total in route if total > first}
            for site, first, total in route:
                totals[site] = max(totals[site], total / first) if site in runs else totals[site] + total
            longest |= {site: max(longest[site], total) for site, total in totals.items()}
        self.blocks: dict[int, list[tuple[BasicBlock, float]]] = collections.defaultdict(list)
        for anchor, copies in code.by_anchor.items():
            home = self.home.get(anchor, -1)
            iterations = max((count for count in copies if count <= longest[home]), default=min(copies))
            self.blocks[home].append((copies[iterations], iterations))
        for home, own_blocks in self.blocks.items():
            if any(
                iterations > 1 for _, iterations in own_blocks
            ):  # The rest choose among an unrolled loop's copies, once.
                own_blocks[:] = [
                    (one, iterations if one.has_effects else max(1, longest[home])) for one, iterations in own_blocks
                ]

    def executed(self, sample: BlockSample) -> dict[tuple[int, str], float]:
        """By site and opcode, how many instructions the whole launch's warps execute."""
        visits = np.bincount(sample.visits["site"], sample.visits["weight"] * sample.stands_for[sample.visits["block"]])
        counts: dict[tuple[int, str], float] = collections.defaultdict(float)
        for site in np.flatnonzero(visits).tolist():
            for block, iterations in self.blocks[site]:
                for one in block.instructions:
                    counts[one.site, one.opcode] += visits[site] / iterations
        return counts


def _route(visits: np.ndarray) -> Route:
    starts = np.flatnonzero(np.diff(visits["site"], prepend=-1))
    columns = visits["site"][starts], visits["weight"][starts], np.add.reduceat(visits["weight"], starts)
    return tuple(zip(*(column.tolist() for column in columns), strict=True))


class _WarpWalker:
    def __init__(self, sass_map: SassMap, route: Route, delays: Delays) -> None:
        self.sass_map, self.delays, self.timeline = sass_map, delays, WarpTimeline()
        self.visited = {site for site, _, _ in route}
        self.now = self.port = self.stretch = self.copies = 0.0
        self.ready = [0.0] * (NO_SCOREBOARD + 1)
        self.groups: list[float] = []
        self.flying: list[tuple[float, int]] = []

    def wait(self, until: float, weight: float) -> None:
        timeline, far = self.timeline, self.delays.far
        self.flying = [load for load in self.flying if load[0] > self.now]
        if any(arrives >= until for arrives, _ in self.flying):
            timeline.waiting += (until - self.now) * weight
            for arrives, site in self.flying:
                timeline.byte_cycles += far[site] * (min(arrives, until) - self.now) * weight
                timeline.in_flight[site] = max(timeline.in_flight.get(site, 0), len(self.flying))
        self.stretch += (until - self.now) * weight
        self.now = until

    def walk(self, block: BasicBlock, weight: float) -> None:
        delays, ready = self.delays, self.ready
        for one in block.instructions:
            until = max([ready[board] for board in one.waits], default=0.0)
            if one.name == "DEPBAR" and (left := re.search(r"SB0, 0x(\w+)", one.operands)):
                until = max([until, *self.groups[: len(self.groups) - int(left[1], 16)][-1:]])
            if until > self.now:
                self.wait(until, weight)
            done = self.now + delays.by_name.get(one.name, delays.by_name[""])
            if one.guard and self.sass_map.home.get(one.site) not in self.visited:
                done = self.now
            elif one.site in delays.by_site and one.name in MEMORY:
                self.port = max(self.port, self.now) + delays.busy[one.site]
                done = self.port + delays.by_site[one.site]
                if one.site in delays.far and one.name in (*LOADS, *ATOMICS):
                    self.flying.append((done, one.site))
                    self.copies = max(self.copies, done)
            elif one.name == "LDGDEPBAR":
                self.groups.append(self.copies)
            elif one.name == "BAR":
                self.timeline.stretches.append(self.stretch + delays.by_name["BAR"] * weight)
                self.stretch = 0
            ready[one.holds] = max(ready[one.holds], done)
            cycles = max(1, one.stall)
            if one.name == "BRA":
                cycles += _TAKEN_BRANCH_CYCLES
            self.now += cycles
            self.stretch += cycles * weight


def follow(sass_map: SassMap, route: Route, delays: Delays) -> WarpTimeline:
    walker = _WarpWalker(sass_map, route, delays)
    for site, first, total in route:
        iterations = min((iterations for _, iterations in sass_map.blocks[site]), default=1)
        for weight in filter(None, (min(total, first * iterations), max(0, total - first * iterations))):
            for block, iterations in sass_map.blocks[site]:
                walker.walk(block, weight / iterations)
    walker.timeline.stretches.append(walker.stretch)
    return walker.timeline


def block_cycles(timelines: list[WarpTimeline]) -> float:
    """A block's time, given that at each barrier all its warps wait for the slowest."""
    return sum(map(max, itertools.zip_longest(*(timeline.stretches for timeline in timelines), fillvalue=0.0)))
