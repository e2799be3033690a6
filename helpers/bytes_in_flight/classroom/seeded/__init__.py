"""Generate an assignment from a course's seed, so that no other course's solutions pass in it.

The notebooks in notebooks/assignments are templates, in which `{{name}}` stands for a value that the seed chooses.
The order in which random numbers are taken must never change, or a seed would no longer give the same course.
"""

import random
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import nbformat

from ...course import editions
from ...system import files
from ...system.language import ENGLISH
from . import bug_hunt, constants, detective

FOLDER = Path(__file__).parent  # It holds answers, so the sandbox hides it.
_PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}")
_VALUE_CHOOSERS: dict[str, Callable[[random.Random], Mapping[str, object]]] = {
    "1_softplus": constants.softplus,
    "2_bug_hunt": constants.bug_hunt,
    "3_detective": detective.values,
    "4_capstone": constants.capstone,
    "5_layout": constants.layout,
    "6_rows": constants.rows,
}
NAMES = tuple(_VALUE_CHOOSERS)


def template(name: str) -> Path:
    return files.NOTEBOOKS / "assignments" / f"{name}.ipynb"


def assignment(name: str, seed: int, language: str = ENGLISH) -> Any:
    """The instructor's notebook, with its solutions and hidden tests."""
    rng = random.Random(f"{seed}/{name}")
    values = _VALUE_CHOOSERS[name](rng)
    notebook = editions.translate(nbformat.read(template(name), as_version=4), name, language)
    for cell in notebook.cells:
        if name == "2_bug_hunt" and (bugs := bug_hunt.BUGS.get(cell.metadata.nbgrader.grade_id)):
            cell.source = bug_hunt.planted(cell.source, rng.choice(bugs))
        cell.source = _PLACEHOLDER.sub(lambda found: str(values[found[1]]), cell.source)
    return notebook
