"""Remember the learner's best answer to each exercise. Each has its own file, so two notebooks never clash."""

import contextlib
import json
from pathlib import Path

from ..spec.table import Table
from ..support import files
from .catalog import EXERCISES, KernelExercise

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
        return f"bif.exercises() will not list this, because {_path(name).parent} cannot be written: {error.strerror}."
    return ""


def exercises() -> Table:
    """Every exercise of the course, and which of them you have passed with `check_answer`."""
    rows = []
    for name, exercise in EXERCISES.items():
        passed, met = _best(name)
        goals = len(exercise.goals) if isinstance(exercise, KernelExercise) else 0
        result = "✓ passed" if passed else f"{met} of {goals} goals" if met else "not yet"
        rows.append({"lesson": exercise.lesson, "exercise": name, "task": exercise.task, "result": result})
    count = sum(_best(name)[0] for name in EXERCISES)
    return Table.of(rows, f"You have passed {count} of {len(rows)}.")
