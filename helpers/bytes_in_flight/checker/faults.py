"""Gather the faults that trials show: one for each cause, at the smallest size that has it."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..catalog.fault import Fault
from ..catalog.op import CourseOp
from ..compiler.ptx import Unreadable
from ..compiler.recipe import Recipe
from ..devices import findings
from ..devices.virtual import wording
from ..devices.virtual.device import Settings
from ..devices.virtual.execution import Incident
from ..devices.virtual.layout import Kind, Space, Touch
from ..devices.virtual.phrases import spaced
from ..system.language import later, tr, translated
from . import outputs
from .trials import Trial, Trials

Cause = tuple[Any, ...]
Wording = Callable[[Sequence[Trial]], Fault]  # It may look at every trial.
_MOST_OF_A_KIND = 2
_SHRINKING_TICKS, _AS_WRITTEN_TICKS = 3 * 10**8, 5 * 10**7


def _is_whole(recipe: Recipe, trial: Trial) -> bool:
    return recipe.op.elementwise and trial.case.n % (recipe.block * recipe.per_thread) == 0


def _overruns(trial: Trial) -> list[Incident]:
    return [one for one in trial.execution.saw(Kind.OUT_OF_BOUNDS) if one.place.array in trial.case.labels]


def _why_outside(recipe: Recipe, trial: Trial, incident: Incident, trials: Sequence[Trial]) -> str:
    """Advice that needs more than the one access to go on, or ""."""
    place, op = incident.place, recipe.op
    if place.array not in trial.case.labels or not 0 <= place.offset < 2**30:
        return ""
    if isinstance(op, CourseOp) and place.array == trial.case.labels[-1] and "beyond the output" in op.notes.advice:
        return translated(op.notes.advice["beyond the output"])
    if _is_whole(recipe, trial) and not recipe.launches_itself and place.offset >= place.size:
        width = place.width // place.element
        if width > 1 and (width == recipe.per_thread or place.offset % (width * place.width) == 0):
            return tr(
                "An index into a pointer to vectors counts vectors, not elements. Divide it by {width}, "
                "or add the element's index to the pointer before you cast it.",
                width=width,
            )
        if (
            not any(one.place.offset >= place.size + 2 * place.width for one in _overruns(trial))
            and incident.act.thread.number == recipe.block - 1
        ):
            return tr("Here n fills the blocks exactly, so the index itself goes too far. Look for a stray + 1.")
        return tr(
            "Here n fills the blocks exactly, at {count} element(s) for each thread, so the index itself "
            "goes too far. Check it against --per-thread.",
            count=recipe.per_thread,
        )
    only_loads = all(one.act.touch == Touch.LOAD for other in trials for one in _overruns(other))
    if only_loads and not any(len(other.missing) or len(other.wrong) or other.result.states.any() for other in trials):
        return tr(
            "The stores are guarded and the answer is right, but this load comes before the test. Move it inside."
        )
    if not op.elementwise and len(op.sizes) > 1 and place.offset >= place.size:
        return tr("Compare the row and the column each with its own size, and check which size is the stride.")
    return ""


def _incident(recipe: Recipe, trial: Trial, incident: Incident, trials: Sequence[Trial]) -> Fault:
    text = ""
    if incident.kind == Kind.OUT_OF_BOUNDS:
        text = wording.out_of_bounds(incident, _why_outside(recipe, trial, incident, trials))
    elif incident.kind == Kind.MISALIGNED and any(trial.case.offsets):
        fix = tr("Test every pointer with `uintptr_t(p) % 16 == 0`, and take a scalar path if one fails.")
        text = wording.misaligned(incident, fix)
    elif incident.kind == Kind.MISALIGNED and len(trial.case.sizes) > 1 and incident.place.space == Space.GLOBAL:
        fix = tr(
            "A row is aligned only if its length is a multiple of the vector's: "
            "test that, and take a scalar path if not."
        )
        text = wording.misaligned(incident, fix)
    return wording.fault_of(incident, recipe.source, text)


def _causes(recipe: Recipe, trial: Trial) -> Iterator[tuple[Cause, Wording]]:
    execution, source = trial.execution, recipe.source
    for fault in execution.faults:
        yield (fault.kind,), lambda _, fault=fault: fault  # type: ignore[misc]
    incidents, returns = wording.telling(execution, source)
    for incident in incidents:
        kind = wording.fault_of(incident, source).kind
        cause: Cause = (kind,)
        if incident.kind == Kind.RACE:
            cause = (kind, incident.place.array, wording.reach(incident))
        elif incident.kind == Kind.OUT_OF_BOUNDS and incident.place.array not in trial.case.labels:
            cause = (kind, incident.place.array)
        elif incident.kind == Kind.OUT_OF_BOUNDS and _is_whole(recipe, trial):
            cause = (kind, "whole")
        yield cause, partial(_incident, recipe, trial, incident)
    for position, changed in trial.changed.items():
        template = later(
            "{elements} was changed in {array}. Store to the output alone, and declare inputs const."
            if len(changed) == 1
            else "{elements} were changed in {array}. Store to the output alone, and declare inputs const."
        )
        text = spaced(tr(template, elements=outputs.elements(changed), array=trial.case.labels[position]))
        yield ("modified_input",), lambda _, text=text: Fault("modified_input", text)  # type: ignore[misc]
    if len(trial.undefined):
        origin = execution.origins.get(int(trial.result.states[trial.undefined[0]]))
        use = tr(
            "element {index} of the output" if trial.result.out.size > 1 else "the output", index=trial.undefined[0]
        )
        yield ("uninitialized",), lambda _: wording.undefined(origin, use, source)
    if len(trial.missing):
        yield ("unwritten",), lambda all_: Fault("unwritten", outputs.unwritten(recipe, trial, all_))
    if len(trial.wrong):
        yield ("wrong_value",), lambda all_: Fault("wrong_value", outputs.wrong_value(recipe, trial, all_))
    if returns and not trial.is_right:  # A return before a barrier is legal, but now it is the likely cause.
        yield ("barrier",), lambda _: wording.fault_of(returns[0], source)


def _shrunk(trials: Trials, trial: Trial, cause: Cause) -> Trial:
    """Bisect between this size and the one before it, which did not have the fault."""
    sized = [other.case.n for other in trials.done if other.case.group == "sizes" and other.case.n < trial.case.n]
    passing = max(sized, default=trial.case.n)
    cost = trial.execution.ticks * math.log2(max(2, trial.case.n - passing))
    can_shrink = trials.cases.is_flat and not trials.cases.asked and trial.case.group == "sizes"
    if not can_shrink or cost > _SHRINKING_TICKS or "whole" in cause:
        return trial
    while trial.case.n - passing > 1:
        middle = trials.run(trials.cases.sized((passing + trial.case.n) // 2))
        if cause in dict(_causes(trial.recipe, middle)):
            trial = middle
        else:
            passing = middle.case.n
    return trial


def gather(done: Sequence[Trial], trials: Trials | None = None) -> list[tuple[Trial, Fault]]:
    """With `trials`, each fault's size is shrunk."""
    first: dict[Cause, Trial] = {}
    for trial in done:
        for cause, _ in _causes(trial.recipe, trial):
            first.setdefault(cause, trial)
    # An index that overruns whole blocks is not mended by a guard, so that fault takes the place of a smaller size's.
    if (whole := ("out_of_bounds", "whole")) in first:
        first = {cause: first[cause] for cause in (whole if one == whole[:1] else one for one in first)}
    found: list[tuple[Trial, Fault]] = []
    for cause, trial in first.items():
        # The race that reaches furthest needs the strongest cure, so it speaks for its array.
        is_outdone = cause[0] == "race" and any(known[:2] == cause[:2] and known > cause for known in first)
        if is_outdone or sum(fault.kind == cause[0] for _, fault in found) == _MOST_OF_A_KIND:
            continue
        trial = _shrunk(trials, trial, cause) if trials and not trial.execution.halted else trial
        word = next(word for own, word in _causes(trial.recipe, trial) if own == cause)
        fault = word(done)
        if fault.kind != "unsupported":
            text = tr("{setting}, {fault}", setting=trial.case.setting, fault=fault.message)
            fault = Fault(fault.kind, text, fault.line, fault.file, fault.kernel)
        found.append((trial, fault))
    return found


def miscounted(trials: Trials, found: Sequence[Fault]) -> list[Fault]:
    """A kernel that overruns may be right for another meaning of its count. Try the two that people use."""
    recipe = trials.kernel.recipe
    if not recipe.op.elementwise or not any(map(_overruns, trials.done)):
        return list(found)
    # This size fills no block exactly, so a kernel with no guard at all is right for neither.
    case, (size,) = trials.cases.sized(60 * 60), recipe.op.sizes
    meanings = {
        case.n // width: tr("the kernel's count counts vectors of {width} elements", width=width) for width in (2, 4, 8)
    }
    for count, meaning in (meanings | {60: tr("the kernel's count is the side of a square")}).items():
        if not trials.run(case, {size: count}).is_right:
            continue
        takes_vectors = any(one.is_pointer and one.type[-1][-1] in "24" for one in trials.kernel.entry.parameters)
        misfit = Fault(
            "unsupported",
            tr(
                "The parameters do not fit {op}: {meaning}, and it is given the number of elements. "
                "They must be {signature}, under any names, with any n from 1 up.",
                op=recipe.op.name,
                meaning=meaning,
                signature=recipe.signature,
            ),
        )
        if takes_vectors or count == 60 or any(_is_whole(recipe, one) and _overruns(one) for one in trials.done):
            return [misfit]
        return [*found, Fault("out_of_bounds", misfit.message)]  # Or else its guard tests the wrong index.
    return list(found)


def hidden_by_the_compiler(trials: Trials) -> list[Fault]:
    """Overruns that the source makes and the optimized code does not, as when a load is moved inside a later test."""
    cases, done = trials.cases, []
    shapes = [1, 7, cases.tile + 1, 4 * cases.tile] if cases.is_flat else [(2, 3), (5, 7), (33, 65)]
    if cases.asked:
        tried = [trial.case for trial in trials.done[:1]]
    elif any(trial.case.group == "whole" for trial in trials.done):
        tried = [cases.whole(1)]
    else:
        tried = [cases.sized(shape) for shape in shapes if np.prod(shape) <= cases.largest]
    with contextlib.suppress(Unreadable), trials.kernel.unoptimized() as kernel:
        for case in tried:
            result = kernel.run(case, Settings(budget=_AS_WRITTEN_TICKS))
            if findings.failed_guess(kernel, result.execution):
                continue
            result.execution.incidents = result.execution.saw(Kind.OUT_OF_BOUNDS)
            result.execution.faults, result.execution.halted = [], False
            done.append(Trial(kernel.recipe, case, result))
    return [fault for _, fault in gather(done) if fault.kind == "out_of_bounds"]
