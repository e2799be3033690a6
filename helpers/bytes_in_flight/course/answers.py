"""The verdict on an answer to an exercise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..catalog.registry import OPS, shape_name
from ..catalog.table import Table
from ..checker import checker
from ..checker.verdict import Verdict
from ..devices.kernel import Kernel
from ..speed.estimate.estimator import Estimator
from ..system.errors import InputError, KernelError, NeedsGPU, unknown
from ..system.language import later, sentences, tr, translated
from . import attempts, goals, python_answers, scorecard
from .exercises import EXERCISES, KernelExercise


@dataclass(frozen=True, repr=False)
class Result(Verdict):
    right: bool
    text: str
    attempts: Table | None = None

    @property
    def passed(self) -> bool:
        return self.right

    def __repr__(self) -> str:
        return self.text if self.attempts is None else f"{self.text}\n\n{self.attempts!r}"

    def _repr_html_(self) -> str:
        return self._framed(self.text) + ("" if self.attempts is None else self.attempts._repr_html_())


def _lines(*texts: str) -> str:
    return "\n".join(filter(None, texts))


def _for_speed(name: str, kernel: Kernel, exercise: KernelExercise, warnings: str) -> Result:
    try:
        estimator = Estimator(kernel)
        counter = goals.counted(estimator, exercise.shape)
        outcomes = goals.judged(counter, exercise.goals)
        met = sum(outcome.is_met for outcome in outcomes)
        table, note = attempts.add(name, kernel, exercise, estimator, counter, met)
    except KernelError as error:
        return Result(
            False,
            tr(
                "✗ {name} passes the small cases, but not the exercise's own shape.\n{error}",
                name=kernel.name,
                error=error,
            ),
        )
    except NeedsGPU as error:
        return Result(
            False,
            sentences(tr("? {name} is right, but its costs cannot be counted here.", name=kernel.name), str(error)),
        )
    passed = met == len(outcomes)
    head = tr(
        "{mark} {name} is right, and meets {met} of {goals} goals. They are counted at {shape}, for an {card}.",
        mark="✓" if passed else "✗",
        name=kernel.name,
        met=met,
        goals=len(outcomes),
        shape=shape_name(exercise.shape),
        card=goals.CARD,
    )
    return Result(
        passed, _lines(head, goals.described(outcomes), warnings, note, scorecard.keep(name, passed, met)), table
    )


def _for_a_kernel(name: str, kernel: Kernel, exercise: KernelExercise) -> Result:
    if (kernel.op, kernel.dtype.name) != (OPS[exercise.op], exercise.dtype):
        options = f"--op {exercise.op} --dtype {exercise.dtype}"
        return Result(
            False,
            tr("✗ This exercise asks for {options}. Put that on the %%cuda line, and run it again.", options=options),
        )
    kernel = kernel.as_set()
    report = checker.check(kernel, offsets=exercise.offsets).demanding(exercise.demands)
    if not report:
        slips = dict.fromkeys(exercise.slips.get(fault.kind, "") for fault in report.faults)
        return Result(
            False, _lines(repr(report), *(tr("Hint: {hint}", hint=translated(slip)) for slip in slips if slip))
        )
    if not exercise.goals:
        return Result(True, _lines(repr(report), scorecard.keep(name, True)))
    remarks = (*(tr("Warning: {warning}", warning=warning) for warning in report.warnings), report.printed.rstrip())
    return _for_speed(name, kernel, exercise, _lines(*remarks))


def check_answer(function: Callable[..., Any], exercise: str | None = None) -> Verdict:
    """Judge the answer to an exercise: a Python function, or a kernel. `bif.exercises()` remembers a pass.

    The exercise is known by the answer's name, unless `exercise` names it.
    """
    if not callable(function):
        raise InputError(tr("Pass the function or the kernel itself, without calling it: bif.check_answer(gb_per_s)."))
    name = exercise or (function.name if isinstance(function, Kernel) else getattr(function, "__name__", ""))
    if name not in EXERCISES:
        fix = tr(
            'For an answer with a name of your own, add the exercise\'s, as in bif.check_answer(second_try, "my_relu").'
        )
        raise InputError(sentences(str(unknown(later("exercise"), name, EXERCISES)), fix))
    asked = EXERCISES[name]
    if isinstance(asked, KernelExercise) != isinstance(function, Kernel):
        raise InputError(
            tr(
                "The answer to {name} is a kernel, made with %%cuda."
                if isinstance(asked, KernelExercise)
                else "The answer to {name} is a Python function.",
                name=name,
            )
        )
    if isinstance(asked, KernelExercise) and isinstance(function, Kernel):
        return _for_a_kernel(name, function, asked)
    feedback = python_answers.judge(name, function)
    return Result(feedback.passed, _lines(repr(feedback), scorecard.keep(name, feedback.passed)))
