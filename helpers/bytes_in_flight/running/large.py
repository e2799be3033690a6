"""Try a kernel at a size that may be too large to run whole.

A few blocks from all over the grid run first, with every check on. Their answers are compared with the reference where
blocks do not depend on each other. The whole grid runs too if that is cheap, or if the sample suggests that part of the
output is never written.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..language import sentences, tr
from ..simulating.device import Settings
from ..simulating.execution import Execution
from ..simulating.layout import Kind, State
from ..simulating.memory import PHANTOM_BYTES, Buffer, Full, phantom_offsets
from ..spec import accuracy, dependence
from ..spec.fault import Fault
from ..spec.launch import Launch
from ..spec.op import OUT, Array, CourseOp, Sizes
from ..spec.problem import array_labels
from . import findings
from .result import Result
from .virtual import VirtualKernel

Blocks = Callable[[Launch], Sequence[range]]
_PLACES = (0, 1, 0.5, 0.25, 0.75)  # Where in the grid a sample's blocks lie, the most telling first.
_NEIGHBOURS = 2  # Blocks that run together, so that a race between them shows.
_DRAWN = 128
_SPIKE = 60  # Its square stands out in a long row, and its exponential is still a float.
_MOST_REAL_IN_A_SAMPLE, _MOST_REAL_INPUT, _MOST_COMPARED = 2**18, 2**22, 2**20  # Elements.
_MOST_UNSLICED = 2**24 + 2**20  # Elements, where the reference needs all of them.
_MOST_OUTPUT_BYTES = 2**28 + 2**20
_CLEARLY_SHORT = 0.7
# A block that runs without the others may wait for them, or read what they would have written.
_SURE_IN_A_SAMPLE = ("launch", "out_of_bounds", "misaligned", "race", "barrier", "unsupported")
_NEEDS_OTHER_BLOCKS = (Kind.OVER_BUDGET, Kind.WAITS_FOR_BLOCK, Kind.TIMEOUT)


@dataclass(frozen=True)
class Effort:
    """In the engine's ticks."""

    sample: int
    whole: int  # For the whole grid, where a sample has already shown right answers.
    whole_if_needed: int  # Where it cannot, as in a sum.
    whole_if_suspect: int  # And where it suggests that some of the work is left undone.


@dataclass(frozen=True)
class Finding:
    faults: list[Fault]
    ticks: int
    is_whole: bool = False  # Every block ran.
    has_answers: bool = False  # Some answers were compared with the reference.
    whole_ticks: float = 0  # What running every block would take, by the sample.


@dataclass
class _Sample:
    executions: list[Execution] = dataclasses.field(default_factory=list)
    written: list[int] = dataclasses.field(default_factory=list)  # Elements of the output, by each place.
    is_cut_short: bool = False

    @property
    def ticks(self) -> int:
        return sum(execution.ticks for execution in self.executions)

    @property
    def blocks(self) -> int:
        return max((launch.blocks for _, launch in self.executions[0].launches), default=0)

    def scaled(self, counts: Sequence[float]) -> float:
        """The most that the whole grid would do, if no block did more than the busiest of these."""
        return max(counts) * max(1, self.blocks / _NEIGHBOURS)


def _at(place: float) -> Blocks:
    def blocks(launch: Launch) -> list[range]:
        first = int(place * max(0, launch.blocks - _NEIGHBOURS))
        return [range(first, min(first + _NEIGHBOURS, launch.blocks))]

    return blocks


def _drawn_at_random(launch: Launch) -> list[range]:
    drawn = np.random.default_rng(0).choice(launch.blocks, min(_DRAWN, launch.blocks), replace=False)
    return [range(block, block + 1) for block in drawn.tolist()]


class _Attempt:
    def __init__(self, kernel: VirtualKernel, sizes: Sizes, seed: int, has_a_far_row: bool) -> None:
        self.kernel, self.op, self.sizes, self.seed, self.has_a_far_row = kernel, kernel.op, sizes, seed, has_a_far_row
        self.dtype, self.out_dtype = kernel.recipe.dtype, kernel.op.out_dtype(kernel.recipe.dtype)
        self.sliced = self.op.sizes[0] if dependence.is_sliceable(self.op) else ""
        self.labels = array_labels(self.op)
        self.out_count = self.op.output.count(sizes)
        self.longest = self.op.longest(sizes)
        self.has_output = self.out_count * self.out_dtype.size <= _MOST_OUTPUT_BYTES
        self.has_reference = self.has_output and bool(self.sliced or self.longest <= _MOST_UNSLICED)

    def _values(self, name: str, count: int) -> np.ndarray:
        rng = np.random.default_rng([self.seed, *name.encode()])
        if name not in self.op.ranges:
            return (2.5 * rng.standard_normal(count, np.float32)).astype(self.dtype.numpy)
        low, high = self.op.ranges[name]
        low, high = max(low, min(high, 0) - 10), min(high, max(low, 0) + 10)
        margin = (high - low) / 50  # Rounding to 16 bits must not leave the range.
        return rng.uniform(low + margin, high - margin, count).astype(self.dtype.numpy)

    def _inputs(self, most_real: int) -> dict[str, np.ndarray]:
        """Each input's values. An array that is longer than its values is a phantom, which repeats them."""
        period = PHANTOM_BYTES // self.dtype.size
        counts = {array.name: array.count(self.sizes) for array in self.op.arrays}
        inputs = {name: self._values(name, count if count <= most_real else period) for name, count in counts.items()}
        first = self.op.arrays[0]
        is_real = counts[first.name] <= most_real
        if is_real and not self.op.elementwise and first.name not in self.op.ranges:
            # One term of a long sum is lost in the rounding, unless it is large. A loop drops its first or its last.
            inputs[first.name][[-first.shape(self.sizes)[-1], -1]] = _SPIKE
            if self.has_a_far_row and len(first.sides) > 1:  # What a block keeps from its first row spoils its next.
                inputs[first.name][: first.shape(self.sizes)[-1]] += self.dtype.numpy.type(2 * _SPIKE)
        return inputs

    def _fill(self, buffers: Mapping[str, Buffer], inputs: Mapping[str, np.ndarray]) -> None:
        for name, values in inputs.items():
            buffers[name].write(0, values.view(np.uint8))
        if not self.has_output:
            return
        if overwritten := self.kernel.entry.overwritten:
            array = next(array for array in self.op.arrays if array.name == overwritten)
            whole = self._part(array, inputs[overwritten], np.arange(self.sizes[self.op.sizes[0]]))
            buffers[OUT].write(0, whole.reshape(-1).view(np.uint8))
        elif self.op.starts_at_zero:
            buffers[OUT].write(0, np.zeros(buffers[OUT].size, np.uint8))

    def _fillers(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        fillers = {
            one.name: inputs[one.name] for one in self.op.arrays if len(inputs[one.name]) < one.count(self.sizes)
        }
        return fillers if self.has_output else fillers | {OUT: inputs[self.op.arrays[0].name]}

    def _result(self, execution: Execution, out: Buffer) -> Result:
        states = out.state[:: self.out_dtype.size]
        return Result(execution, out.data.view(self.out_dtype.numpy), states, ())

    def _part(self, array: Array, values: np.ndarray, slices: np.ndarray) -> np.ndarray:
        """What an input holds in these slices or, where the op cannot be sliced, all of it."""
        if not self.sliced and len(values) == array.count(self.sizes):
            return values.reshape(array.shape(self.sizes))
        places = dependence.elements_of(array, self.sizes, self.sliced, slices)
        if len(values) < array.count(self.sizes):
            places = phantom_offsets(places * values.itemsize) // values.itemsize
        return values[places]

    def _wrong_answers(self, result: Result, inputs: Mapping[str, np.ndarray]) -> list[Fault]:
        """Of the elements that were written. Of very many, slices from all over the output stand for the rest."""
        op, sizes, size = self.op, self.sizes, self.sliced
        slices = np.zeros(0, np.int64)
        if size:
            slices = self._written_slices(size, result.states)
            if not len(slices):
                return []
        places = dependence.elements_of(op.output, sizes, size, slices).reshape(-1)
        parts = [self._part(array, inputs[array.name], slices) for array in op.arrays]
        out, is_written = result.out[places], result.states[places] == State.DEFINED

        def answers() -> np.ndarray:
            with np.errstate(over="ignore"):
                return accuracy.exact(op, parts).reshape(-1).astype(out.dtype)

        if not is_written.all():  # What other blocks would have written is taken to be right.
            out = np.where(is_written, out, answers())
        wrong = accuracy.wrong_elements(op, self.dtype, parts, out)
        if not len(wrong):
            return []
        answer = answers()[wrong[0]]
        at = int(places[wrong[0]])
        element = tr(
            "the output" if self.out_count == 1 else "element {index}",
            index=findings.element_name(at, op.output.shape(sizes)),
        )
        text = tr("{element} is {got!s}, but the answer is {want!s}.", element=element, got=result.out[at], want=answer)
        launch = tr("The launch was {launch}.", launch=findings.launches(result.execution))
        is_drift = not op.elementwise and accuracy.are_close(op, parts, out, wrong)
        drift = tr("That is close. Keep every total in float, and check that each element counts exactly once.")
        return [Fault("wrong_value", sentences(text, launch, drift if is_drift else ""))]

    def _written_slices(self, size: str, states: np.ndarray) -> np.ndarray:
        shape, axis = self.op.output.shape(self.sizes), self.op.output.sides.index(size)
        others = tuple(other for other in range(len(shape)) if other != axis)
        slices = np.flatnonzero((states == State.DEFINED).reshape(shape).any(axis=others))
        most = max(3, _MOST_COMPARED * self.sizes[size] // self.longest)
        if len(slices) <= most:
            return slices
        third = most // 3
        spread = np.random.default_rng(0).integers(len(slices), size=third)
        return np.unique(np.concatenate([slices[:third], slices[spread], slices[-third:]]))

    def _changed_inputs(self, execution: Execution) -> list[Fault]:
        stored = [label for label in self.labels[:-1] if label in execution.traffic and execution.traffic[label].stores]
        text = tr(
            "it stores to {array}. Store to the output alone, and declare inputs const.", array="".join(stored[:1])
        )
        return [Fault("modified_input", text)] if stored else []

    def _is_independent(self, execution: Execution) -> bool:
        """Whether what a block leaves in the output is final, whichever other blocks have run."""
        stored = {name for name, traffic in execution.traffic.items() if traffic.stores}
        accumulates = self.op.starts_at_zero or self.kernel.entry.overwritten
        if accumulates or execution.copies or stored != {self.labels[-1]}:
            return False
        # One kernel may be launched on piece after piece, so long as no launch reads what another has written.
        is_in_pieces = len({name for name, _ in execution.launches}) == 1
        is_output_read = execution.traffic[self.labels[-1]].loaded.any()
        return len(execution.launches) == 1 or (is_in_pieces and not is_output_read)

    def _sure_faults(self, execution: Execution) -> list[Fault]:
        incidents = [incident for incident in execution.incidents if incident.kind not in _NEEDS_OTHER_BLOCKS]
        faults = findings.of_execution(self.kernel, dataclasses.replace(execution, incidents=incidents))
        is_the_hosts = {fault for fault in execution.faults if fault.kind == "crash"}
        return [fault for fault in faults if fault.kind in _SURE_IN_A_SAMPLE or fault in is_the_hosts]

    def _share_read(self, sample: _Sample) -> float:
        """Of the large input that is read most fully. It is 1 for an op that may not need all of any input."""
        op = self.op
        needs_all = isinstance(op, CourseOp) or op.starts_at_zero or op.elementwise
        is_copied = any(read for one in sample.executions for read, _ in one.copies)
        if not needs_all or is_copied or self.kernel.entry.overwritten:
            return 1
        count = max(array.count(self.sizes) for array in op.arrays)
        large = [label for a, label in zip(op.arrays, self.labels, strict=False) if a.count(self.sizes) == count]
        loaded = [
            one.traffic[label].loaded.sum() for one in sample.executions for label in large if label in one.traffic
        ]
        return sample.scaled(loaded) / (count * self.dtype.size) if loaded else 1

    def _share_written(self, sample: _Sample) -> float:
        """Where it cannot be told, 1."""
        if not self.has_output or not self._is_independent(sample.executions[0]):
            return 1
        return sample.scaled(sample.written) / self.out_count

    def _furthest(self, out: Buffer) -> int:
        """The last value of the first size at which anything has been written."""
        states = out.state[:: self.out_dtype.size]
        return int(self._written_slices(self.sliced, states).max(initial=0))

    def _wraps_round(self, buffers: Mapping[str, Buffer], sample: _Sample, budget: int) -> list[Fault]:
        """An index that is too narrow sends the later blocks back to the start, so that none reaches the end.

        Where the sample has not reached the last quarter, many more blocks are drawn at random to make sure.
        """
        out, length = buffers[OUT], self.sizes[self.sliced]
        if sample.blocks < 10 * _DRAWN or self._furthest(out) >= length * 3 // 4:
            return []
        out.state[:] = State.NEVER_WRITTEN
        execution = self.kernel.device.begin(Settings(budget, prints=0, blocks=_drawn_at_random))
        self.kernel.call(self.sizes, buffers)
        written = (out.size - np.count_nonzero(out.state)) // self.out_dtype.size
        were_busy = written >= _DRAWN / 2 * max(sample.written) / _NEIGHBOURS
        if execution.halted or not were_busy or (furthest := self._furthest(out)) >= length * 3 // 4:
            return []
        text = tr(
            "of {count} blocks from all over the grid, none writes further along {size} than {furthest:,}. "
            "Check that no variable on the way to the index is too narrow for it.",
            count=_DRAWN,
            size=self.sliced,
            furthest=furthest,
        )
        return [Fault("unwritten", text)]

    def _short_of_work(self, share: float, execution: Execution) -> Fault:
        text = tr(
            "the blocks that were run suggest that the whole grid reaches only about {share:.0%} of the elements.",
            share=share,
        )
        launch = tr("The launch was {launch}.", launch=findings.launches(execution))
        return Fault("wrong_value" if self.op.starts_at_zero else "unwritten", sentences(text, launch))

    def sampled(self, effort: Effort) -> tuple[Finding, _Sample, float]:
        """What some blocks show, those blocks, and the share of the work that the whole grid would do at most."""
        kernel, sample, inputs = self.kernel, _Sample(), self._inputs(_MOST_REAL_IN_A_SAMPLE)
        with kernel.arrays(self.sizes, [0] * len(self.labels), self._fillers(inputs)) as buffers:
            self._fill(buffers, inputs)
            unwritten = np.count_nonzero(buffers[OUT].state)
            for place in _PLACES:
                settings = Settings(effort.sample - sample.ticks, prints=0, blocks=_at(place))
                execution = kernel.device.begin(settings)
                kernel.call(self.sizes, buffers)
                sample.executions.append(execution)
                if faults := self._sure_faults(execution):
                    return Finding(faults, sample.ticks), sample, 1
                if execution.halted:
                    sample.is_cut_short = True
                    return Finding([], sample.ticks), sample, 1
                before, unwritten = unwritten, np.count_nonzero(buffers[OUT].state)
                sample.written.append(int(before - unwritten) // self.out_dtype.size)
                if sample.blocks <= _NEIGHBOURS or sample.ticks + 2 * execution.ticks > effort.sample:
                    break
            has_answers = self.has_reference and self._is_independent(sample.executions[0])
            faults = self._changed_inputs(execution)
            if has_answers and not faults:
                faults = self._wrong_answers(self._result(execution, buffers[OUT]), inputs)
            share = min(self._share_read(sample), self._share_written(sample))
            if has_answers and self.sliced and not faults and share >= 1:
                faults = self._wraps_round(buffers, sample, 4 * effort.sample)
        is_whole = sample.blocks <= _NEIGHBOURS
        return Finding(faults, sample.ticks, is_whole, has_answers), sample, share

    def whole(self, budget: int) -> Finding | None:
        """None if it is more than the virtual GPU takes on."""
        is_sliced = bool(self.sliced) and not self.kernel.entry.takes_host_arrays
        inputs = self._inputs(_MOST_REAL_INPUT if is_sliced else _MOST_UNSLICED)
        with self.kernel.afresh() as kernel:
            execution = kernel.device.begin(Settings(budget, prints=0))
            with kernel.arrays(self.sizes, [0] * len(self.labels), self._fillers(inputs)) as buffers:
                self._fill(buffers, inputs)
                kernel.call(self.sizes, buffers)
                result = self._result(execution, buffers[OUT])
        faults = findings.of_execution(self.kernel, execution)
        # At such a size, host code that runs out of time may well have had that much to do.
        if execution.saw(Kind.OVER_BUDGET) or any(one.kind in ("unsupported", "timeout") for one in execution.faults):
            return None
        faults = faults or self._changed_inputs(execution) or findings.of_output(self.kernel, self.sizes, result)
        faults = faults or self._wrong_answers(result, inputs)
        return Finding(faults, execution.ticks, is_whole=True, has_answers=True)

    def run(self, effort: Effort) -> Finding:
        found, sample, share = self.sampled(effort)
        if found.faults:
            return found
        likely = sample.scaled([execution.ticks for execution in sample.executions])
        allowed = effort.whole if found.has_answers else effort.whole_if_needed
        if share < 1:
            allowed = effort.whole_if_suspect
        # A sample that was cut short tells nothing of the cost, as where a block waits for the one before it.
        is_affordable = likely <= allowed or (sample.is_cut_short and self.longest <= _MOST_REAL_INPUT // 4)
        is_clear = share < _CLEARLY_SHORT and likely > effort.whole_if_needed
        if self.has_reference and is_affordable and not is_clear and (whole := self.whole(2 * allowed)):
            return dataclasses.replace(whole, ticks=found.ticks + whole.ticks)
        if share < _CLEARLY_SHORT:
            return dataclasses.replace(found, faults=[self._short_of_work(share, sample.executions[0])])
        return dataclasses.replace(found, whole_ticks=0 if sample.is_cut_short else likely)


def at_size(kernel: VirtualKernel, sizes: Sizes, effort: Effort, seed: int = 0, has_a_far_row: bool = False) -> Finding:
    """The host code may keep what a sample allocates, so give it a kernel of its own.

    With `has_a_far_row`, a matrix's first row lies far above zero.
    """
    if kernel.op.longest(sizes) > kernel.most_elements:
        return Finding([], 0)
    try:
        return _Attempt(kernel, sizes, seed, has_a_far_row).run(effort)
    except (Full, MemoryError):
        return Finding([], 0)


def affordable(sizes: Sizes, finding: Finding, ticks: int) -> Sizes | None:
    """Where a sample showed no answers: these sizes, with the longest cut down until every block can be run."""
    if finding.faults or finding.has_answers or finding.whole_ticks <= ticks:
        return None
    longest = max(sizes, key=sizes.__getitem__)
    return {**sizes, longest: int(sizes[longest] * 0.9 * ticks / finding.whole_ticks) | 1}
