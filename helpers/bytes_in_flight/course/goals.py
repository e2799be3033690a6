"""Hold a kernel that is right to goals for its speed."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass

from ..catalog.cards import find_card
from ..catalog.registry import Shape, shape_name
from ..speed.estimate.estimator import Estimator
from ..speed.estimate.measures import MEASURES, Count, Counter
from ..system.errors import InputError, KernelError, NeedsGPU, unknown
from ..system.language import later, sentences, tr, translated

CARD = "H100"  # For everyone, so that a goal is the same on every machine.
_LEAST_TRAFFIC = 0.9  # The counts come from a sample, which may fall a little short.


@dataclass(frozen=True)
class Goal:
    measure: str
    bound: float
    tip: str = ""

    def __post_init__(self) -> None:
        if self.measure not in MEASURES:
            raise unknown(later("goal"), self.measure, MEASURES)
        if not isinstance(self.bound, numbers.Real) or not 0 <= self.bound < math.inf:
            raise InputError(
                tr(
                    "The goal for {measure} must be a number from 0 up, not {given!r}.",
                    measure=self.measure,
                    given=self.bound,
                )
            )

    def written(self, value: float) -> str:
        return MEASURES[self.measure].style.format(value)

    def __str__(self) -> str:
        return translated(MEASURES[self.measure].goal).format(self.written(self.bound))


@dataclass(frozen=True)
class Outcome:
    goal: Goal
    count: Count

    @property
    def is_met(self) -> bool:
        """A count that is written just as the bound is has met it."""
        value, bound = self.count.value, self.goal.bound
        is_better = value < bound if MEASURES[self.goal.measure].less_is_better else value > bound
        return is_better or self.goal.written(value) == self.goal.written(bound)

    def __str__(self) -> str:
        text = tr("{goal}. Yours: {value}.", goal=self.goal, value=self.goal.written(self.count.value))
        return f"{'✓' if self.is_met else '✗'} {text}"


def counted(estimator: Estimator, shape: Shape) -> Counter:
    """Raises KernelError for a kernel that is wrong at this shape, or that saves by leaving work undone."""
    card = find_card(CARD)
    if unchecked := estimator.verify(shape, card):
        raise NeedsGPU(unchecked)
    counter = Counter(estimator, shape, card)
    if (share := counter.traffic().value) < _LEAST_TRAFFIC:
        raise KernelError(
            tr(
                "At {shape}, {name} touches only {share:.0%} of the arrays' bytes. "
                "Grid and index together must reach every element at that size too.",
                shape=shape_name(shape),
                name=estimator.recipe.name,
                share=share,
            )
        )
    return counter


def judged(counter: Counter, goals: Sequence[Goal]) -> list[Outcome]:
    return [Outcome(goal, MEASURES[goal.measure].count(counter)) for goal in goals]


def described(outcomes: Sequence[Outcome]) -> str:
    """A line for each goal, and advice under the first that is missed."""
    lines = [str(outcome) for outcome in outcomes]
    if missed := [at for at, outcome in enumerate(outcomes) if not outcome.is_met]:
        first = outcomes[missed[0]]
        lines[missed[0]] += "\n    " + sentences(first.count.cause, translated(first.goal.tip))
    return "\n".join(lines)
