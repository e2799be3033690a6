"""Remember the learner's best answer to each exercise. Each has its own file, so two notebooks never clash."""

import contextlib
import json
from pathlib import Path

from ..catalog.table import Table
from ..system import files
from ..system.language import later, tr
from .exercises import EXERCISES, KernelExercise
from .worded import WordedTable

FORMAT = 1


def _path(name: str) -> Path:
    return files.own_data() / "exercises" / f"{name}.json"


def _best(name: str) -> tuple[bool, int]:
    """Whether it was passed, and how many goals were met."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):  # Then the next pass writes it afresh.
        kept = json.loads(_path(name).read_bytes())
        return kept["passed"] is True, int(kept["goals"])
    return False, 0


def keep(name: str, passed: bool, goals: int = 0) -> str:
    """Returns a note if the result could not be kept. A worse attempt never replaces a better one."""
    try:
        if (passed, goals) > _best(name):
            files.write_whole(_path(name), json.dumps({"format": FORMAT, "passed": passed, "goals": goals}))
    except OSError as error:
        return tr(
            "bif.exercises() will not list this, because {folder} cannot be written: {reason}.",
            folder=_path(name).parent,
            reason=error.strerror,
        )
    return ""


def exercises() -> Table:
    """Every exercise of the course, and which of them you have passed with `check_answer`."""
    rows, wording = [], {}

    def worded(template: str, **values: int) -> str:
        wording[english := template.format(**values)] = tr(template, **values)
        return english

    for name, exercise in EXERCISES.items():
        passed, met = _best(name)
        goals = len(exercise.goals) if isinstance(exercise, KernelExercise) else 0
        status = later("✓ passed") if passed else later("{met} of {goals} goals") if met else later("not yet")
        result = worded(status, met=met, goals=goals)
        rows.append({"lesson": exercise.lesson, "exercise": name, "task": worded(exercise.task), "result": result})
    count = sum(_best(name)[0] for name in EXERCISES)
    caption = worded(later("You have passed {count} of {total}."), count=count, total=len(rows))
    return WordedTable.of(rows, caption).worded(wording)
