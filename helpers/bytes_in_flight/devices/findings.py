"""The faults that one call shows by itself, with no other call to compare it with."""

import functools

import numpy as np

from ..catalog.fault import Fault
from ..catalog.op import Sizes
from ..catalog.problem import array_labels
from ..system.language import sentences, tr
from . import guessing, plans
from .interface import Result
from .virtual import wording
from .virtual.execution import Execution, Incident
from .virtual.kernel import VirtualKernel
from .virtual.layout import Kind, State, Touch


def setting(sizes: Sizes) -> str:
    """As in "rows = 2 and cols = 3"."""
    return functools.reduce(
        lambda sizes, last: tr("{sizes} and {last}", sizes=sizes, last=last),
        (f"{name} = {size}" for name, size in sizes.items()),
    )


def element_name(index: int, shape: tuple[int, ...]) -> object:
    """A number in an array of one side, and a row and a column in a matrix."""
    return tuple(map(int, np.unravel_index(index, shape))) if len(shape) > 1 else index


def launches(execution: Execution) -> str:
    return ", ".join(dict.fromkeys(f"{name}{launch}" for name, launch in execution.launches[-3:]))


def _leaves_partial_results(kernel: VirtualKernel, incident: Incident) -> bool:
    """Whether a block stores to its own place in an output that should be one number."""
    place, act = incident.place, incident.act
    is_one_number = not kernel.op.output.sizes and place.array == array_labels(kernel.op)[-1]
    return is_one_number and act.touch != Touch.LOAD and place.offset > 0


def failed_guess(kernel: VirtualKernel, execution: Execution) -> Fault | None:
    """What went wrong because the launch was ours and not the author's. It says nothing against the kernel."""
    if not kernel.plan:
        return None
    recipe, outside = kernel.recipe, execution.saw(Kind.OUT_OF_BOUNDS)
    if execution.refused and not (recipe.block_is_chosen and plans.is_flat(recipe)):
        cause = tr(
            "the source does not say how to launch this kernel, and a GPU would refuse the guess, {launch}.",
            launch=execution.refused[0],
        )
    elif any(incident.place.kind == "dynamic" for incident in outside):
        cause = tr("the source does not say how much dynamic shared memory the kernel needs, and the guess was short.")
    elif any(one.place.kind == "variable" for one in outside) and guessing.uses_of(kernel.compiled).grid_size:
        cause = tr(
            "the source does not say how many blocks to launch, and the guess, {launch}, has more than a __device__ "
            "array has room for.",
            launch=execution.launches[0][1],
        )
    elif any(_leaves_partial_results(kernel, incident) for incident in outside):
        cause = tr(
            "the kernel seems to leave one partial result for each block, and {op} is one number. Either add each "
            "part to the output with atomicAdd, or add the parts up in a second kernel.",
            op=kernel.op.name,
        )
    else:
        return None
    return Fault("unsupported", sentences(cause, plans.how_to_state(recipe)))


def of_execution(kernel: VirtualKernel, execution: Execution) -> list[Fault]:
    if guess := failed_guess(kernel, execution):
        return [guess]
    source = kernel.recipe.source
    return [*execution.faults, *(wording.fault_of(one, source) for one in wording.telling(execution, source)[0])]


def of_output(kernel: VirtualKernel, sizes: Sizes, result: Result) -> list[Fault]:
    """For a call that ran every block to its end."""
    execution, states = result.execution, result.states
    if (worst := int(states.max())) >= State.UNSET_VARIABLE:
        return [wording.undefined(execution.origins.get(worst), tr("the output"), kernel.recipe.source)]
    is_missing = states == State.NEVER_WRITTEN
    if not is_missing.any():
        return []
    text = tr(
        "{count:,} of the output's {total:,} elements were never written, beginning with element {first}.",
        count=np.count_nonzero(is_missing),
        total=len(states),
        first=element_name(int(is_missing.argmax()), kernel.op.output.shape(sizes)),
    )
    launch = tr("The launch was {launch}.", launch=launches(execution)) if execution.launches else ""
    return [Fault("unwritten", sentences(text, launch))]
