"""Run a kernel on a real GPU. A card shows less than the virtual GPU does: only its errors, and the bytes it leaves."""

from collections.abc import Sequence

import numpy as np

from ...catalog.fault import Fault
from ...catalog.op import OUT
from ...catalog.problem import Problem, array_label
from ...compiler import call
from ...compiler.build import HostCode
from ...compiler.recipe import Recipe
from ...system import driver
from ...system.language import Message
from ..execution import Execution, State
from ..interface import KernelOnDevice, Result
from ..plans import Plan
from . import harness
from .harness import Reply, Stage

# The output starts as the first of these. If some of it still is afterwards, a call with the second shows whether that
# was the kernel's answer. A NaN would not do: it would pass for the answer to a NaN input.
_MARKERS = (-1234.0, 4320.0)
_GUARD_BYTES = 4096  # On each side of each array.
_SPACING = 512
_KINDS = {700: "out_of_bounds", 716: "misaligned"}  # By CUDA's status.


def program_for(recipe: Recipe) -> bytes:
    """The harness for a kernel on this machine's card. Its host code is that which the cell or the check has built."""
    host_code = HostCode.TRACEABLE if recipe.launches_itself else HostCode.OPTIMIZED
    return harness.linked(recipe.compile(driver.architecture(), host_code))


def _fault_of(reply: Reply) -> Fault:
    if reply.stage == Stage.OUT_OF_TIME:
        cause = Message("the kernel was still running on the GPU when time ran out.")
        return Fault("timeout", cause, Message("Check each loop's test."))
    if reply.stage == Stage.LAUNCHING:
        cause = Message("this GPU refuses the launch: {reason}.", reason=reply.text)
        return Fault("launch", cause, Message("Try smaller blocks, or less shared memory."))
    if reply.stage == Stage.ENDED:
        return Fault(
            "crash", Message("the host code ends the whole program, with status {status}.", status=reply.status)
        )
    return Fault(
        _KINDS.get(reply.status, "crash"), Message("the kernel stops on the GPU: {reason}.", reason=reply.text)
    )


def _laid_out(arrays: Sequence[np.ndarray], problem: Problem) -> tuple[np.ndarray, list[slice]]:
    """All the arrays between their guards, and where each one is. Guards differ, so copying one to another shows."""
    pieces, places, used = [], [], 0
    for position, array in enumerate(arrays):
        lead = _GUARD_BYTES + 16 + problem.offset(position) * array.itemsize
        length = -(-(lead + array.nbytes + _GUARD_BYTES) // _SPACING) * _SPACING
        piece = np.full(length, 0x5A - 7 * position, np.uint8)
        piece[lead : lead + array.nbytes] = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        pieces.append(piece)
        places.append(slice(used + lead, used + lead + array.nbytes))
        used += length
    return np.concatenate(pieces), places


def _overrun(before: np.ndarray, after: np.ndarray, places: Sequence[slice]) -> int | None:
    """The position of the array next to which a guard has changed."""
    changed = before != after
    for place in places:
        changed[place] = False
    if not changed.any():
        return None
    at = int(changed.argmax())
    return min(range(len(places)), key=lambda position: max(places[position].start - at, at - places[position].stop))


class RealKernel(KernelOnDevice):
    device_name = "gpu"

    def __init__(self, recipe: Recipe, plan: Plan | None) -> None:
        super().__init__(recipe, plan)
        self._harness: harness.Harness | None = None

    def _call(self, problem: Problem, out: np.ndarray) -> tuple[Execution, list[np.ndarray]]:
        """What the card showed, and each input and then the output as the kernel left it."""
        if self._harness is None:
            self._harness = self._stack.enter_context(harness.started(program_for(self.recipe)))
        arrays, names = [*problem.inputs, out], [*(array.name for array in self.op.arrays), OUT]
        before, places = _laid_out(arrays, problem)
        if problem.in_place is not None:
            places[-1] = places[problem.in_place]
        starts = {name: place.start for name, place in zip(names, places, strict=True)}
        record = call.make(call.arguments(self.entry, self.op, problem.sizes, starts), self.launch_for(problem.sizes))
        pointers = sum(1 << at for at, role in enumerate(self.entry.roles) if role in names)
        execution, after = Execution(), before.copy()
        reply = self._harness.call(record, pointers, after)
        if reply.stage != Stage.DONE:
            execution.faults.append(_fault_of(reply))
            execution.halted, self._harness = True, None
            self._stack.close()
        elif (position := _overrun(before, after, places)) is not None:
            cause = Message(
                "the kernel writes just outside {array}, on the GPU.", array=array_label(self.op, names[position])
            )
            execution.faults.append(Fault("out_of_bounds", cause, Message("Check each bound.")))
        return execution, [after[place].copy().view(array.dtype) for place, array in zip(places, arrays, strict=True)]

    def _starting_output(self, problem: Problem, marker: float) -> np.ndarray:
        if self.entry.overwritten:
            return problem.inputs[[array.name for array in self.op.arrays].index(self.entry.overwritten)]
        value = 0 if self.op.starts_at_zero else marker
        return np.full(self.op.output.count(problem.sizes), value, self.op.out_dtype(self.recipe.dtype).numpy)

    def run(self, problem: Problem) -> Result:
        first, second = _MARKERS
        execution, (*inputs, out) = self._call(problem, self._starting_output(problem, first))
        is_unwritten = out == out.dtype.type(first)
        if is_unwritten.any() and not execution.faults:
            _, (*_, again) = self._call(problem, self._starting_output(problem, second))
            is_unwritten &= again == out.dtype.type(second)
        states = np.where(is_unwritten, State.NEVER_WRITTEN, State.DEFINED).astype(np.uint8)
        return Result(execution, out.reshape(self.op.output.shape(problem.sizes)), states, tuple(inputs))
