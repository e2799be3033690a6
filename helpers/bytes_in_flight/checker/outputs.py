"""Name the likely cause of an output that is missing or wrong."""

from collections.abc import Sequence

import numpy as np

from ..catalog import accuracy
from ..catalog.op import CourseOp
from ..compiler.recipe import Recipe
from ..devices.virtual.phrases import spaced
from ..system.language import later, listed, sentences, tr, translated
from .trials import Trial


def elements(indices: np.ndarray) -> str:
    if len(indices) == 1:
        return tr("element {index}", index=indices[0])
    if indices[-1] - indices[0] == len(indices) - 1:
        return tr("elements {first} to {last}", first=indices[0], last=indices[-1])
    return tr(
        "elements {indices} and {count} more" if len(indices) > 4 else "elements {indices}",
        indices=listed(indices[:4]),
        count=len(indices) - 4,
    )


def _shown(value: np.generic) -> str:
    return "-nan" if np.isnan(value) and np.signbit(value) else str(value)


def _advice(recipe: Recipe, *symptoms: str) -> str:
    known = recipe.op.notes.advice if isinstance(recipe.op, CourseOp) else {}
    return next((translated(known[symptom]) for symptom in symptoms if symptom in known), "")


def _tail_width(recipe: Recipe, gaps: Sequence[tuple[Trial, np.ndarray]]) -> int | None:
    """The width whose remainder holds all these elements, in every case."""
    for width in sorted({2, 4, 8, 16, recipe.per_thread, recipe.block * recipe.per_thread} - {1}):
        lengths = (trial.result.out.shape[-1] for trial, _ in gaps)
        if all((at % length >= length - length % width).all() for (_, at), length in zip(gaps, lengths, strict=True)):
            return width
    return None


def _why_unwritten(recipe: Recipe, trials: Sequence[Trial]) -> str:
    """One small case cannot tell a missing tail from a missing loop, so look at them all."""
    trials = [trial for trial in trials if trial.has_answer]
    gaps = [(trial, trial.missing) for trial in trials if len(trial.missing)]
    trial, missing = max(gaps, key=lambda gap: (gap[0].case.group != "values", gap[0].case.n))
    case, launches = trial.case, trial.execution.launches
    if len(gaps) == len(trials) and all(len(at) == one.result.out.size for one, at in gaps):
        return tr("the kernel never stores to its output.")
    only_special = all(one.case.group == "values" for one, _ in gaps) and any(t.case.group != "values" for t in trials)
    if recipe.op.elementwise and (only_special or (len(missing) > 20 and len(set(case.inputs[0][missing] > 0)) == 1)):
        return tr("an input such as {value!s} takes a branch that stores nothing.", value=case.inputs[0][missing[0]])
    if all(any(one.case.offsets) for one, _ in gaps):
        return tr("the path for offset arrays must cover every element too.")
    width = _tail_width(recipe, gaps)
    # A missing tail spoils most sizes. A grid that is rounded down spoils only those just past a block's edge.
    is_rare = recipe.launches_itself and recipe.op.elementwise and 3 * len(gaps) < len(trials)
    if width and width <= max(16, recipe.per_thread) and not is_rare:
        return tr(
            "the last thread needs a tail, for what is left when n is not a multiple of {width}."
            if len(case.sizes) == 1
            else "the last thread needs a tail, for what is left when a row's length is not a multiple of {width}.",
            width=width,
        )
    is_at_the_end = all(one.case.n - at[0] <= max(16, recipe.per_thread) for one, at in gaps)
    if recipe.op.elementwise and is_at_the_end and not is_rare:
        return tr("the bounds test stops early. Check < against <=, and that the tail reaches n.")
    if not recipe.op.elementwise or recipe.launches_itself:
        launch = f"{launches[-1][0]}{launches[-1][1]}" if launches else ""
        return sentences(
            tr("grid and index together must reach every element, so round each division up, or loop."),
            launch and tr("With {n:,} elements the launch was {launch}.", n=case.n, launch=launch),
        )
    if missing[0] in (recipe.block, recipe.block * recipe.per_thread):
        return tr("only one block's share is written. Does the index include blockIdx.x * blockDim.x?")
    if missing[0] >= 128 * recipe.block and len(gaps) <= 2:
        return tr(
            "the later blocks miss their share. Check that no variable on the way to the index is too narrow for it."
        )
    return tr(
        "the launch gives each thread {count} element(s), and the index must reach every one of them.",
        count=recipe.per_thread,
    )


def unwritten(recipe: Recipe, trial: Trial, trials: Sequence[Trial]) -> str:
    return tr(
        "{elements} was never written: {why}" if len(trial.missing) == 1 else "{elements} were never written: {why}",
        elements=elements(trial.missing),
        why=_why_unwritten(recipe, trials),
    )


def _is_far_off(recipe: Recipe, trials: Sequence[Trial]) -> bool:
    """On ordinary values. A wrong formula may be close at the first element that it spoils."""
    ordinary = [trial for trial in trials if len(trial.wrong) and trial.case.group != "values"]
    if not ordinary:
        return False
    trial = max(ordinary, key=lambda one: len(one.wrong))
    if not recipe.op.elementwise:
        return not accuracy.are_close(recipe.op, trial.case.inputs, trial.result.out, trial.wrong)
    want = accuracy.exact(recipe.op, trial.case.inputs)[trial.wrong]
    return bool((np.abs(trial.result.out[trial.wrong].astype(float) - want) > 0.1 * np.maximum(1, np.abs(want))).any())


def _why_wrong(recipe: Recipe, trial: Trial, expected: np.ndarray, trials: Sequence[Trial]) -> str:
    at, out, op = trial.wrong[0], trial.result.out.reshape(-1), recipe.op
    want, got = float(expected[at]), float(out[at])
    inputs = [float(x[at]) for x in trial.case.inputs] if op.elementwise else []
    gaps = [(one, one.wrong) for one in trials if len(one.wrong)]
    has_whole = any(one.has_answer and one.case.n % (recipe.block * recipe.per_thread) == 0 for one in trials)
    if op.elementwise and has_whole and trial.case.group != "values" and (width := _tail_width(recipe, gaps)):
        return tr(
            "Only the tail is wrong, the part that is left when n is not a multiple of {width}. "
            "It must compute what the main path does.",
            width=width,
        )
    if advice := _advice(recipe, trial.case.about):
        return advice
    if np.isnan(inputs).any() or "NaN" in trial.case.about:
        return sentences(
            tr("A NaN must come out as NaN. fmaxf, fminf and __hmax drop it, and every < or > with it is false."),
            tr("Its sign bit may be set, too.") if np.signbit(inputs).any() or "sign" in trial.case.about else "",
        )
    if not np.isfinite([*inputs, want]).all():
        return tr("Infinities follow the plain formula, in which inf × 0 and inf − inf are NaN.")
    if not np.isfinite(got):
        return tr("A value overflows or is divided by zero on the way, though the answer is in range.")
    if abs(got - want) < 0.01 * (max(1, abs(want)) if op.elementwise else abs(want)) and not _is_far_off(
        recipe, trials
    ):
        if advice := _advice(recipe, "inexact near zero" if 0 < abs(want) < 0.5 else "", "inexact"):
            return advice
        if recipe.dtype.size == 2:
            return tr(
                "Each step in {dtype} rounds. Convert to float, compute there, and round once at the end.",
                dtype=recipe.dtype.spelling,
            )
        return tr(
            "It is close, but digits are lost: "
            "look for a mistyped constant, a subtraction of near-equal values or a fast intrinsic."
        )
    if advice := _advice(recipe, "wrong"):
        return advice
    with np.errstate(over="ignore"):
        twins = np.flatnonzero(expected.astype(out.dtype) == out[at])
    if got != 0 and len(twins) == 1:
        return tr(
            "That is the answer for element {index}, so an index or a vector's component is mixed up.", index=twins[0]
        )
    return tr(
        "Check the formula for {op}, and that each element uses its own inputs."
        if op.elementwise
        else "Check the formula for {op}, and that each element counts exactly once, whatever the size.",
        op=op.name,
    )


def wrong_value(recipe: Recipe, trial: Trial, trials: Sequence[Trial]) -> str:
    op, at, out = recipe.op, trial.wrong[0], trial.result.out.reshape(-1)
    expected = accuracy.exact(op, trial.case.inputs).reshape(-1)
    with np.errstate(over="ignore"):
        want = expected[at : at + 1].astype(out.dtype)[0]
    error, bound = accuracy.ulp_error(out[at : at + 1], expected[at : at + 1])[0], op.ulps[recipe.dtype.name]
    template = later("{element} is {got!s}, but {answer} is {want!s}.")
    if error < 1000 and not op.atol:
        template = later(
            "{element} is {got!s}, but {answer} is {want!s} ({error:,.1f} ulp off; {bound} allowed)."
            if bound
            else "{element} is {got!s}, but {answer} is {want!s} ({error:,.1f} ulp off; only rounding allowed)."
        )
    answer = f"{op.name}({', '.join(_shown(x[at]) for x in trial.case.inputs)})" if op.elementwise else tr("the answer")
    place = tuple(map(int, np.unravel_index(at, trial.result.out.shape)))
    element = tr(
        "the output" if out.size == 1 and not op.elementwise else "element {index}", index=place if place[1:] else at
    )
    text = tr(template, element=element, got=out[at], answer=answer, want=want, error=error, bound=bound)
    return sentences(spaced(text), _why_wrong(recipe, trial, expected, trials))
