"""The arrays for one call at a large size, and the comparison of what a kernel wrote with the reference.

Inputs that are too long to hold are unbacked, and only some slices of the output are compared.
"""

from collections.abc import Mapping

import numpy as np

from ..catalog import accuracy, dependence
from ..catalog.fault import Fault
from ..catalog.op import OUT, Array, Sizes
from ..devices import findings
from ..devices.execution import Execution, State
from ..devices.interface import Result
from ..devices.virtual.kernel import VirtualKernel
from ..devices.virtual.memory import PATTERN_BYTES, Buffer, pattern_offsets
from ..system.language import Message, Sentences

MOST_UNSLICED = 2**24 + 2**20  # Elements, where the reference needs all of them.
_MOST_COMPARED = 2**20  # Elements.
_SPIKE = 60  # Its square stands out in a long row, and its exponential is still a float.
_MOST_OUTPUT_BYTES = 2**28 + 2**20


class LargeProblem:
    def __init__(self, kernel: VirtualKernel, sizes: Sizes, seed: int, has_a_far_row: bool) -> None:
        self.kernel, self.op, self.sizes, self.seed, self.has_a_far_row = kernel, kernel.op, sizes, seed, has_a_far_row
        self.dtype, self.out_dtype = kernel.recipe.dtype, kernel.op.out_dtype(kernel.recipe.dtype)
        # The size along which a part of the output can be checked alone, if the op has one.
        self.sliced = self.op.sizes[0] if dependence.is_sliceable(self.op) else ""
        self.shifts = [0] * (self.op.inputs + 1)  # Every array is well aligned.
        self.out_count = self.op.output.count(sizes)
        self.longest = self.op.longest(sizes)
        self.has_output = self.out_count * self.out_dtype.size <= _MOST_OUTPUT_BYTES
        self.has_reference = self.has_output and bool(self.sliced or self.longest <= MOST_UNSLICED)

    def _values(self, name: str, count: int) -> np.ndarray:
        rng = np.random.default_rng([self.seed, *name.encode()])
        if name not in self.op.ranges:
            return (2.5 * rng.standard_normal(count, np.float32)).astype(self.dtype.numpy)
        low, high = self.op.ranges[name]
        low, high = max(low, min(high, 0) - 10), min(high, max(low, 0) + 10)
        margin = (high - low) / 50  # Rounding to 16 bits must not leave the range.
        return rng.uniform(low + margin, high - margin, count).astype(self.dtype.numpy)

    def inputs(self, most_real: int) -> dict[str, np.ndarray]:
        """Each input's values. An array that is longer than its values is unbacked, and repeats them."""
        period = PATTERN_BYTES // self.dtype.size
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

    def fill(self, buffers: Mapping[str, Buffer], inputs: Mapping[str, np.ndarray]) -> None:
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

    def fillers(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        fillers = {
            one.name: inputs[one.name] for one in self.op.arrays if len(inputs[one.name]) < one.count(self.sizes)
        }
        return fillers if self.has_output else fillers | {OUT: inputs[self.op.arrays[0].name]}

    def result(self, execution: Execution, out: Buffer) -> Result:
        states = out.state[:: self.out_dtype.size]
        return Result(execution, out.data.view(self.out_dtype.numpy), states, ())

    def _part(self, array: Array, values: np.ndarray, slices: np.ndarray) -> np.ndarray:
        """What an input holds in these slices or, where the op cannot be sliced, all of it."""
        if not self.sliced and len(values) == array.count(self.sizes):
            return values.reshape(array.shape(self.sizes))
        places = dependence.elements_of(array, self.sizes, self.sliced, slices)
        if len(values) < array.count(self.sizes):
            places = pattern_offsets(places * values.itemsize) // values.itemsize
        return values[places]

    def wrong_answers(self, result: Result, inputs: Mapping[str, np.ndarray]) -> list[Fault]:
        """A fault if a written element is wrong. Where there are very many, slices from all over are compared."""
        op, sizes, size = self.op, self.sizes, self.sliced
        slices = np.zeros(0, np.int64)
        if size:
            slices = self.written_slices(size, result.states)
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
        element = Message(
            "the output" if self.out_count == 1 else "element {index}",
            index=findings.element_name(at, op.output.shape(sizes)),
        )
        cause = Message(
            "{element} is {got!s}, but the answer is {want!s}.",
            element=element,
            got=str(result.out[at]),
            want=str(answer),
        )
        launch = findings.launch_note(result.execution)
        is_drift = not op.elementwise and accuracy.are_close(op, parts, out, wrong)
        drift = Message("That is close. Keep every sum in float, and check that each element counts exactly once.")
        return [Fault("wrong_value", cause, Sentences(launch, drift if is_drift else ""))]

    def written_slices(self, size: str, states: np.ndarray) -> np.ndarray:
        shape, axis = self.op.output.shape(self.sizes), self.op.output.sides.index(size)
        others = tuple(other for other in range(len(shape)) if other != axis)
        slices = np.flatnonzero((states == State.DEFINED).reshape(shape).any(axis=others))
        most = max(3, _MOST_COMPARED * self.sizes[size] // self.longest)
        if len(slices) <= most:
            return slices
        third = most // 3
        spread = np.random.default_rng(0).integers(len(slices), size=third)
        return np.unique(np.concatenate([slices[:third], slices[spread], slices[-third:]]))
