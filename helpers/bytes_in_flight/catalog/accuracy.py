"""One definition of a right answer, shared by the checker, the timer and the tests."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..system.errors import InputError
from ..system.language import tr
from . import dependence, summation
from .dtypes import Dtype, limits_of
from .op import FLOAT_EPSILON, CourseOp, Op

_CHUNK = 2**16  # Elements that are compared at a time, so that the temporary arrays stay in the cache.


def _apply(op: Op, function: Callable[..., Any], inputs: Sequence[np.ndarray]) -> np.ndarray:
    with np.errstate(all="ignore"):
        wide = [x.astype(np.float64) for x in inputs]
        try:
            return np.asarray(function(*wide, *op.scalars.values()), dtype=np.float64)
        except MemoryError:
            raise
        except Exception as error:
            shapes = ", ".join(str(x.shape) for x in inputs)
            raise InputError(
                tr(
                    "The definition of {op!r} failed on NumPy arrays of shape {shapes}: {error!r}. "
                    "It gets each input array, and then each scalar.",
                    op=op,
                    shapes=shapes,
                    error=error,
                )
            ) from error


def exact(op: Op, inputs: Sequence[np.ndarray]) -> np.ndarray:
    return _apply(op, op.reference, inputs)


def _spacing(expected: np.ndarray, kind: np.dtype) -> np.ndarray:
    """One ulp: the gap between the values of this type that are next to each answer."""
    info = limits_of(kind)
    with np.errstate(invalid="ignore"):  # A signalling NaN would print a warning among the learner's output.
        _, exponent = np.frexp(np.maximum(np.abs(expected), float(info.smallest_normal)))
    return np.ldexp(float(info.eps), exponent - 1)


def ulp_error(actual: np.ndarray, expected: np.ndarray, slack: np.ndarray | float = 0.0) -> np.ndarray:
    """The distance from the float64 answer, less `slack`, in gaps between neighbouring values of `actual`'s type.

    A correctly rounded value counts as 0 and the sign of zero is ignored. A NaN or an infinity on one
    side alone counts as infinitely wrong.
    """
    kind = actual.dtype
    with np.errstate(all="ignore"):
        rounded, actual = expected.astype(kind).astype(np.float64), actual.astype(np.float64)
        distance = np.fmax(np.abs(actual - expected) - np.where(np.isnan(slack), 0, slack), 0)
        error = distance / _spacing(expected, kind)
        error[~np.isfinite(actual) | ~np.isfinite(rounded)] = np.inf
        error[(actual == rounded) | (np.isnan(actual) & np.isnan(expected))] = 0
    return error


def _float_rounding(op: Op, inputs: Sequence[np.ndarray], expected: np.ndarray) -> np.ndarray:
    """What a plain formula loses in float32, where a step such as 1 + erf(x) rounds at the size of its terms."""
    factor = max([1, *map(abs, op.scalars.values())])
    with np.errstate(all="ignore"):
        if op.elementwise:
            sizes = [np.abs(x.astype(np.float64)) for x in inputs]
            largest = factor * np.maximum(np.max(sizes, axis=0), np.prod(sizes, axis=0))
            return 2 * FLOAT_EPSILON * (largest + 2 * np.nan_to_num(np.abs(expected), posinf=0))
        magnitudes = (np.abs(x, dtype=np.float32) for x in inputs)
        largest = max(float(np.max(x, initial=0, where=np.isfinite(x))) for x in magnitudes)
        return 8 * FLOAT_EPSILON * (factor * largest + np.abs(expected))


def are_close(op: Op, inputs: Sequence[np.ndarray], actual: np.ndarray, wrong: np.ndarray) -> bool:
    """Whether these elements are all within a tenth of their answers, as after rounding and not a wrong formula."""
    expected = exact(op, inputs).reshape(-1)[wrong]
    return bool((np.abs(actual.reshape(-1)[wrong].astype(np.float64) - expected) <= 0.1 * np.abs(expected)).all())


def _independent_parts(
    op: Op, inputs: Sequence[np.ndarray], actual: np.ndarray
) -> Iterator[tuple[Sequence[np.ndarray], np.ndarray]]:
    """Runs of rows, or of a flat array's elements, with their outputs. An op that mixes its rows stays whole."""
    if inputs[0].size <= _CHUNK or not dependence.is_separable(op) or actual.size % len(inputs[0]):
        yield inputs, actual
        return
    by_rows = actual.reshape(len(inputs[0]), -1)
    step = max(1, _CHUNK // inputs[0][0].size)
    for start in range(0, len(by_rows), step):
        rows = slice(start, start + step)
        yield dependence.rows_of(op, inputs, rows), by_rows[rows]


def _too_far(actual: np.ndarray, expected: np.ndarray, ulps: float, slack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices that are further off than the ulps and the slack allow, and by how much. The arrays are flat."""
    least_ulp = float(limits_of(actual.dtype).eps) / 2  # As a share of the answer.
    indices, excesses = [np.zeros(0, np.intp)], [np.zeros(0)]
    for start in range(0, actual.size, _CHUNK):
        got, want, allowed = (x[start : start + _CHUNK] for x in (actual, expected, slack))
        # A cheap test settles nearly every element of a right answer.
        with np.errstate(all="ignore"):
            if ulps:
                is_near = np.abs(got.astype(np.float64) - want) < ulps * least_ulp * np.abs(want) + allowed
                is_near &= np.abs(want) <= float(limits_of(actual.dtype).max)
            else:
                is_near = got == want.astype(got.dtype)
        at = np.flatnonzero(~is_near)
        beyond = ulp_error(got[at], want[at], allowed[at]) - ulps
        at, beyond = at[beyond > 0], beyond[beyond > 0]
        indices.append(start + at)
        excesses.append(beyond * _spacing(want[at], actual.dtype))
    return np.concatenate(indices), np.concatenate(excesses)


def _wrong_in_a_part(
    op: Op, ulps: float, inputs: Sequence[np.ndarray], actual: np.ndarray, is_lenient: bool, allows_for_sums: bool
) -> np.ndarray:
    expected = exact(op, inputs)
    if expected.size != actual.size:
        raise InputError(
            tr(
                "The reference of {op!r} gave shape {expected}, but the op's output has shape {actual}. "
                'Give the op its output\'s shape, as in output="rows".',
                op=op,
                expected=expected.shape,
                actual=actual.shape,
            )
        )
    if is_lenient:
        slack = _float_rounding(op, inputs, expected)
    else:
        slack = _apply(op, op.atol, inputs) if callable(op.atol) else np.asarray(op.atol)
    slack = np.broadcast_to(slack, expected.shape or 1).reshape(-1)
    actual, expected = actual.reshape(-1), expected.reshape(-1)
    wrong, excess = _too_far(actual, expected, ulps, slack)

    not_finite = np.flatnonzero(np.isinf(excess))  # Among the wrong ones.
    got, want = actual[wrong[not_finite]].astype(np.float32), expected[wrong[not_finite]]
    is_excused = np.zeros(not_finite.size, bool)
    if is_lenient:  # Whether inf × (almost 0) is inf or NaN depends on where float32 underflows.
        is_excused |= np.isinf(slack[wrong[not_finite]]) & ~np.isfinite(want) & ~np.isfinite(got)
    if isinstance(op, CourseOp) and op.notes.may_lose_infinity:
        is_excused |= np.isinf(want) & np.isnan(got)
    if is_excused.any():
        wrong, excess = (np.delete(x, not_finite[is_excused]) for x in (wrong, excess))
    del slack

    if allows_for_sums and wrong.size:
        return summation.unexplained(op, inputs, expected, wrong, excess)
    return wrong


def wrong_elements(
    op: Op, dtype: Dtype, inputs: Sequence[np.ndarray], actual: np.ndarray, strict: bool = False
) -> np.ndarray:
    """The flat indices at which `actual` is too far off. `strict` holds an op with no stated tolerance to its ulps."""
    ulps = op.ulps[op.out_dtype(dtype).name]
    is_lenient = not op.states_tolerance and not (strict and op.elementwise)
    demands_correct_rounding = not ulps and not op.atol
    allows_for_sums = not op.elementwise and not demands_correct_rounding
    found, start = [], 0
    for part, its_output in _independent_parts(op, inputs, actual):
        found.append(start + _wrong_in_a_part(op, ulps, part, its_output, is_lenient, allows_for_sums))
        start += its_output.size
        if found[-1].size:  # The verdict is settled, so the later parts are spared the slow search for an excuse.
            allows_for_sums = False
    return np.concatenate(found)
