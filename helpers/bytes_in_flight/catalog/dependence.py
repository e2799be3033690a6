"""How an op's outputs depend on its inputs, found by calling its reference on a few small arrays.

The shapes alone cannot tell: a prefix sum has the shapes of a relu, and a layer norm has those of a bias add.
"""

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from .op import Array, Op, Sizes

# The relative step of a finite difference. It is far below float32's spacing, and far above float64's.
_STEP = 2.0**-34
_SIDE = 6  # Of the small arrays.
_MOST_ELEMENTS_TRIED = 512
_GROWTH = 1.4  # A count that grows by more than this when a size doubles is taken to grow in step with that size.


def answer(op: "Op", inputs: Sequence[np.ndarray]) -> np.ndarray:
    """The reference's answer, flattened. If the reference fails it is NaN, and a real case reports the failure."""
    with np.errstate(all="ignore"):
        try:
            return np.asarray(op.reference(*inputs, *op.scalars.values()), np.float64).reshape(-1)
        except MemoryError:
            raise
        except Exception:
            return np.array([np.nan])


def _sample(op: "Op", sizes: "Sizes", seed: int = 0, reach: float = 2) -> list[np.ndarray]:
    """Inputs within their ranges, and within `reach` of zero if those allow it."""
    rng, arrays = np.random.default_rng(seed), []
    for array in op.arrays:
        low, high = op.ranges.get(array.name, (-reach, reach))
        near = max(low, min(high, reach) - 2 * reach), min(high, max(low, -reach) + 2 * reach)
        arrays.append(rng.uniform(*near, array.shape(sizes)))
    return arrays


def rows_of(op: "Op", inputs: Sequence[np.ndarray], rows: np.ndarray | slice) -> list[np.ndarray]:
    """The inputs for some values of the op's first size. One that all the rows share, such as a weight, stays whole."""
    return [x[rows] if array.sides[0] == op.sizes[0] else x for x, array in zip(inputs, op.arrays, strict=True)]


def slope(op: "Op", inputs: Sequence[np.ndarray], directions: Sequence[np.ndarray]) -> np.ndarray:
    """How fast each output changes as each input element x becomes x × (1 + t × its direction).

    Both points of the difference lie off the inputs themselves. So a jump right at the inputs, as at a tie for a
    maximum or at an index held in a float, does not count as a slope.
    """

    def moved(step: float) -> np.ndarray:
        arrays = [np.multiply(direction, step, dtype=np.float64) for direction in directions]
        for array, x in zip(arrays, inputs, strict=True):
            array += 1
            array *= x
        return answer(op, arrays)

    with np.errstate(all="ignore"):
        change = moved(2 * _STEP) - moved(_STEP)
        change[~np.isfinite(change)] = 0
    return np.divide(change, _STEP, out=change)


def elements_of(array: "Array", sizes: "Sizes", size: str, slices: np.ndarray) -> np.ndarray:
    """The flat index of each element at these values of one size, in the shape of the smaller array that they make."""
    shape = array.shape(sizes)
    sides = [slices if side == size else np.arange(length) for side, length in zip(array.sides, shape, strict=True)]
    return np.ravel_multi_index(np.ix_(*sides), shape)


@functools.lru_cache(256)
def is_sliceable(op: "Op") -> bool:
    """Whether any choice of values of the first size gives just its own outputs, as some rows of a transpose do."""
    first = op.sizes[0]
    arrays = (*op.arrays, op.output)
    if first not in op.output.sides or any(one.sizes.count(first) > (first in one.sides) for one in arrays):
        return False
    sizes = dict.fromkeys(op.sizes, _SIDE) | {first: 32}
    halves = np.random.default_rng(0).permutation(sizes[first]).reshape(2, -1)
    for reach in (2, 1000):  # Some ops mix their rows only where the values are large, as clipping by a norm does.
        inputs = _sample(op, sizes, reach=reach)
        whole = answer(op, [*map(np.copy, inputs)])
        for half in halves:
            *places, out_places = (elements_of(array, sizes, first, half) for array in arrays)
            part = answer(op, [x.take(own) for x, own in zip(inputs, places, strict=True)])
            if whole.size != op.output.count(sizes) or part.size != out_places.size:
                return len(op.sizes) == 1  # The reference has failed, so go by the shapes.
            if not np.allclose(whole[out_places.reshape(-1)], part, rtol=1e-3, atol=1e-6, equal_nan=True):
                return False
    return True


def is_separable(op: "Op") -> bool:
    """Whether any choice of rows, or of a flat array's elements, gives just its own outputs, as rows too."""
    first = op.sizes[0]
    has_rows_first = all(one.sides[0] == first for one in (*op.arrays, op.output) if first in one.sizes)
    return has_rows_first and is_sliceable(op)


@functools.lru_cache(256)
def is_linear(op: "Op") -> bool:
    """Whether it is linear in each of its inputs, as a sum, a prefix sum and a matrix product are."""
    sizes = dict.fromkeys(op.sizes, _SIDE)
    inputs = _sample(op, sizes)

    def with_input(at: int, x: np.ndarray) -> np.ndarray:
        return answer(op, [*map(np.copy, [*inputs[:at], x, *inputs[at + 1 :]])])

    for at, (one, other) in enumerate(zip(inputs, _sample(op, sizes, seed=1), strict=True)):
        if not np.allclose(with_input(at, one - 2 * other), with_input(at, one) - 2 * with_input(at, other)):
            return False
    return True


@functools.lru_cache(256)
def are_alike(op: "Op", other: "Op") -> bool:
    """Whether an elementwise op computes the same function as another, over that one's range."""
    if op.inputs != other.inputs:
        return False
    inputs = _sample(other, dict.fromkeys(other.sizes, 64), reach=8)
    ours, theirs = (answer(one, [*map(np.copy, inputs)]) for one in (op, other))
    return ours.size == theirs.size and bool(np.allclose(ours, theirs, rtol=1e-5, atol=1e-6))


def _fan_in(op: "Op", sizes: "Sizes") -> float:
    """How many elements of one input an output changes with, on average, for the input with the most."""
    inputs, rng = _sample(op, sizes), np.random.default_rng(0)
    directions, counts = [np.zeros(x.shape) for x in inputs], []
    for direction in directions:
        tried, reached = rng.permutation(direction.size)[:_MOST_ELEMENTS_TRIED], 0
        for at in tried:
            direction.flat[at] = 1
            reached += int(np.count_nonzero(slope(op, inputs, directions)))
            direction.flat[at] = 0
        counts.append(reached * direction.size / len(tried) / op.output.count(sizes))
    return max(counts)


@functools.lru_cache(256)
def _summation(op: "Op") -> tuple[float, tuple[str, ...]]:
    """The fan-in on the small arrays, and the sizes that it grows with."""
    sizes = dict.fromkeys(op.sizes, _SIDE)
    if np.isnan(answer(op, _sample(op, sizes))).all():  # Nothing can be learned, so any size may be summed over.
        return 1, tuple(op.sizes)
    fan_in = _fan_in(op, sizes)
    return fan_in, tuple(size for size in sizes if _fan_in(op, sizes | {size: 2 * _SIDE}) > _GROWTH * fan_in)


def terms(op: "Op", sizes: "Sizes") -> float:
    """How many terms are added up for one output: a row's length for a norm, and 1 for a transpose or a maximum."""
    fan_in, summed = _summation(op)
    return max(1, fan_in / _SIDE ** len(summed)) * math.prod(sizes[size] for size in summed)
