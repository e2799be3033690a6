"""Find the sizes at which a kernel's launch changes, by asking its launcher at many sizes and running no block.

A launcher may pick another kernel or block size, stop growing its grid, or ask for more than a GPU allows. Bugs hide on
both sides of such an edge, at sizes far beyond those that can all be tried.
"""

import bisect
import collections
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..catalog.launch import Launch, Triple
from ..catalog.op import Sizes
from ..catalog.registry import WARP
from ..devices.virtual.decoding.linker import Program
from ..devices.virtual.device import Device, Settings
from ..devices.virtual.kernel import VirtualKernel
from ..system.language import later, tr

MOST_ELEMENTS = 2**31 - 2**24  # An int index that is computed in the usual way does not overflow below this.
_LONGEST_SIDE = 2**24
_VECTOR_BYTES = 16
_ALIGNED = 8  # A row of so many elements is aligned for any vector.
_THIN = 2  # Rows, while the columns vary.
_SHORT_ROW = 5  # Columns, while the rows vary.
_LONG_ROW = 2**16
_MOST_LINES, _MOST_EDGES_ON_A_LINE = 12, 40
_MOST_LAUNCHES = 40  # A launcher that makes more than this loops over the data, and is asked no further.
_OTHER_LAUNCH = later("The launch changes between {below} and {above}, so look at what is chosen on this side.")
_GRID_STOPS = later(
    "The grid never grows past {blocks:,} blocks, so each block must loop over what is left, "
    "and start each iteration afresh."
)


@dataclass(frozen=True)
class Answer:
    """What the launcher does at one size."""

    kernels: tuple[str, ...]  # Each once, by its name in the PTX.
    blocks: tuple[Triple, ...]
    largest: tuple[Launch, ...]  # Each kernel's launch with the most blocks.
    launches: int
    is_refused: bool  # By CUDA, or by the launcher itself.
    is_known: bool  # False where the virtual GPU cannot follow the launcher.

    @property
    def choice(self) -> tuple[object, ...]:
        return ("refused",) if self.is_refused else (self.kernels, self.blocks, self.launches > len(self.kernels))


@dataclass(frozen=True)
class Point:
    """A size that is worth trying."""

    sizes: Sizes
    reason: str = ""  # What changes there, as advice for a kernel that is wrong.
    cap: int = 0  # The blocks of a grid that has stopped growing, if this size is past that.


@dataclass
class Survey:
    points: list[Point] = field(default_factory=list)
    refused: list[tuple[str, Sizes]] = field(default_factory=list)  # The size that grew, and where refusals begin.


@dataclass(frozen=True)
class _Line:
    """The sizes `start + step * k` of one axis, while the other sizes stay as they are."""

    axis: str
    others: tuple[tuple[str, int], ...]
    start: int
    step: int

    def sizes(self, k: int) -> dict[str, int]:
        return dict(self.others) | {self.axis: self.start + self.step * k}

    def stops(self, longest: int) -> list[int]:
        """Each k at which it is asked first: near 2, 2.5, 3 and 3.5 times every power of two, as models' sizes are."""
        wanted = (factor << power >> 2 for power in range(32) for factor in (4, 5, 6, 7))
        found = {max(0, -(-(size - self.start) // self.step)) for size in wanted}
        last = (longest - self.start) // self.step
        return sorted(k for k in found | {last} if 0 <= k <= last)


def spelled(sizes: Sizes) -> str:
    return "×".join(f"{size:,}" for size in sizes.values())


class Surveyor:
    """Its questions may leave the kernel's variables in any state, so give it a kernel of its own."""

    def __init__(self, kernel: VirtualKernel) -> None:
        self.kernel, self.op = kernel, kernel.op
        self._answers: dict[tuple[int, ...], Answer] = {}

    def _ordered(self, sizes: Sizes) -> Sizes:
        return {name: sizes[name] for name in self.op.sizes}

    def ask(self, sizes: Sizes) -> Answer:
        key = tuple(self._ordered(sizes).values())
        if key not in self._answers:
            self._answers[key] = self._asked(self._ordered(sizes))
        return self._answers[key]

    def _asked(self, sizes: Sizes) -> Answer:
        launches: dict[str, list[Launch]] = {}

        def note(device: Device, program: Program, launch: Launch) -> None:
            launches.setdefault(program.function.name, []).append(launch)
            if sum(map(len, launches.values())) > _MOST_LAUNCHES:
                device.give_up(tr("it makes more than {most} launches.", most=_MOST_LAUNCHES))

        execution = self.kernel.sample(sizes, Settings(sampler=note, prints=0))
        kinds = {fault.kind for fault in execution.faults}
        largest = tuple(max(own, key=lambda launch: launch.blocks) for own in launches.values())
        return Answer(
            kernels=tuple(launches),
            blocks=tuple(launch.block for launch in largest),
            largest=largest,
            launches=sum(map(len, launches.values())),
            is_refused="launch" in kinds or ("crash" in kinds and not launches),
            # Host code that stops after a launch may have missed the results, since no block has run.
            is_known=kinds.isdisjoint(("unsupported", "timeout")) and not ("crash" in kinds and launches),
        )

    def _longest(self, line: _Line) -> int:
        most = min(MOST_ELEMENTS, self.kernel.most_elements)
        lengths = range(1, min(_LONGEST_SIDE if line.others else most, self.kernel.largest(line.axis)) + 1)
        return bisect.bisect(lengths, most, key=lambda n: self.op.longest(line.sizes(0) | {line.axis: n}))

    def _scan(self, line: _Line) -> list[int]:
        """The stops up to the first at which the launcher is refused, or can no longer be followed."""
        reached = []
        for k in line.stops(self._longest(line)):
            answer = self.ask(line.sizes(k))
            if not answer.is_known:
                break
            reached.append(k)
            if answer.is_refused:
                break
        return reached

    def _changes(self, line: _Line, stops: Sequence[int]) -> Iterator[int]:
        """Each k at which the launcher's choice differs from that at k − 1."""

        def choice(k: int) -> tuple[object, ...]:
            return self.ask(line.sizes(k)).choice

        for low, high in itertools.pairwise(stops):
            while (before := choice(low)) != choice(high):
                low = bisect.bisect_left(range(high + 1), True, low, key=lambda k: choice(k) != before)
                yield low

    def _past_the_grid(self, line: _Line, stops: Sequence[int]) -> Iterator[Point]:
        """The stops share one choice of kernels. Where a side of a grid stops growing, blocks must begin to loop."""
        last = self.ask(line.sizes(stops[-1]))
        for position, launch in enumerate(last.largest):

            def grid(k: int, position: int = position) -> Triple | None:
                answer = self.ask(line.sizes(k))
                return answer.largest[position].grid if answer.choice == last.choice else None

            if len(stops) < 3 or grid(stops[-3]) != launch.grid:
                continue
            full = bisect.bisect_left(range(stops[-1] + 1), True, stops[0], key=lambda k: grid(k) == launch.grid)
            edge, threads = line.sizes(full)[line.axis], launch.blocks * launch.threads
            if full > stops[0]:  # Just past the cap a few blocks loop, and at twice the size nearly all do.
                lengths = [edge + 3 * -(-edge // max(launch.grid)), 2 * edge + edge // 4]
            else:  # The grid never grew, so a block, a warp or a thread may take each row.
                lengths = [launch.blocks + 3, threads // WARP + 3, threads + 3] if line.others else []
            if not line.others or line.axis == self.op.sizes[-1]:  # Each thread may take a vector.
                lengths.append(threads * (_VECTOR_BYTES // self.kernel.recipe.dtype.size) + 16 * launch.threads)
            for length in lengths:
                k = -(-(length - line.start) // line.step)
                if full < k <= stops[-1]:
                    yield Point(self._ordered(line.sizes(k)), tr(_GRID_STOPS, blocks=launch.blocks), launch.blocks)

    def _follow(self, line: _Line, survey: Survey) -> list[Sizes]:
        """Add the line's edges to the survey. Returns the least size of each stretch that has one choice."""
        stops = self._scan(line)
        if not stops:
            return []
        changes = list(itertools.islice(self._changes(line, stops), _MOST_EDGES_ON_A_LINE))
        for k in changes:
            below, above = self._ordered(line.sizes(k - 1)), self._ordered(line.sizes(k))
            reason = tr(_OTHER_LAUNCH, below=spelled(below), above=spelled(above))
            survey.points.append(Point(below, reason))
            if self.ask(above).is_refused:
                survey.refused.append((line.axis, above))
            else:
                survey.points.append(Point(above, reason))
        starts: list[Sizes] = []
        for first, end in itertools.pairwise([stops[0], *changes, stops[-1] + 1]):
            if not self.ask(line.sizes(first)).is_refused:
                starts.append(line.sizes(first))
                inside = sorted({first, *(k for k in stops if first <= k < end), end - 1})
                survey.points += self._past_the_grid(line, inside)
        return starts

    def _lines(self, axis: str, through: Sizes) -> list[_Line]:
        """A launcher often tests alignment, so a row's length is followed through odd and aligned sizes apart."""
        others = tuple((name, size) for name, size in through.items() if name != axis)
        if axis != self.op.sizes[-1]:
            return [_Line(axis, others, 1, 1)]
        return [_Line(axis, others, 1, 2), _Line(axis, others, _ALIGNED, _ALIGNED)]

    def _on_long_rows(self) -> Iterator[Sizes]:
        """Shapes at which a launcher may pick a kernel that no thin shape gets."""
        if len(self.op.sizes) > 1 and self.kernel.largest(self.op.sizes[-1]) >= _LONG_ROW:
            through = dict.fromkeys(self.op.sizes, _THIN) | {self.op.sizes[-1]: _LONG_ROW}
            (line,) = self._lines(self.op.sizes[0], through)
            yield from (line.sizes(k) for k in self._scan(line) if not self.ask(line.sizes(k)).is_refused)

    def survey(self) -> Survey:
        """Follow each size from a thin shape. Wherever a new kernel appears, follow every size from there too."""
        survey, last = Survey(), self.op.sizes[-1]
        lines = collections.deque(self._lines(last, dict.fromkeys(self.op.sizes, _THIN)))
        scouts, seen = self._on_long_rows(), set()

        def branch(sizes: Sizes, followed: str = "") -> None:
            for axis in self.op.sizes:
                key = axis, self.ask(sizes).kernels
                if axis != followed and key not in seen:
                    lines.extend(self._lines(axis, sizes))
                seen.add(key)

        for _ in range(_MOST_LINES):
            while not lines and (scouted := next(scouts, None)):
                branch(scouted)
            if not lines:
                break
            line = lines.popleft()
            for sizes in self._follow(line, survey):
                # A row of one element hides most slips.
                branch({**sizes, last: _SHORT_ROW} if sizes[last] == 1 else sizes, line.axis)
        distinct = {tuple(point.sizes.values()): point for point in reversed(survey.points)}
        survey.points = sorted(distinct.values(), key=lambda point: math.prod(point.sizes.values()))
        return survey
