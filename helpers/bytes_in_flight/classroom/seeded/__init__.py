"""Draw an assignment from a course's seed, so that no other course's solutions pass in it.

The notebooks in notebooks/assignments are templates, in which `{{name}}` stands for something that is drawn.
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

_PLACE = re.compile(r"\{\{(\w+)\}\}")
_DRAWS: dict[str, Callable[[random.Random], Mapping[str, object]]] = {
    "1_softplus": constants.softplus,
    "2_bug_hunt": constants.bug_hunt,
    "3_detective": detective.draw,
    "4_capstone": constants.capstone,
    "5_layout": constants.layout,
    "6_rows": constants.rows,
}
NAMES = tuple(_DRAWS)


def template(name: str) -> Path:
    return files.NOTEBOOKS / "assignments" / f"{name}.ipynb"


def assignment(name: str, seed: int, language: str = ENGLISH) -> Any:
    """The instructor's notebook, with its solutions and hidden tests."""
    rng = random.Random(f"{seed}/{name}")
    drawn = _DRAWS[name](rng)
    notebook = editions.translate(nbformat.read(template(name), as_version=4), name, language)
    for cell in notebook.cells:
        if name == "2_bug_hunt" and (bugs := bug_hunt.BUGS.get(cell.metadata.nbgrader.grade_id)):
            cell.source = bug_hunt.planted(cell.source, rng.choice(bugs))
        cell.source = _PLACE.sub(lambda place: str(drawn[place[1]]), cell.source)
    return notebook
