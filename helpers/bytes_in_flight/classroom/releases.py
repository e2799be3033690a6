"""Recognise which released notebook a student's file is, by its cells, whatever the student called it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nbformat
from nbgrader.coursedir import CourseDirectory
from nbgrader.utils import is_grade, is_solution

from . import reading
from .answers import questions


def cells_in(data: bytes) -> list[Any]:
    """The cells that are not empty. A file that is not a notebook has none."""
    try:
        return [cell for cell in reading.notebook(data).cells if cell.source]
    except Exception:  # nbformat raises all sorts.
        return []


def similarity(cells: Sequence[Any], released: Any) -> int:
    """How much these cells share with a released notebook. It is 0 if they have none of its answers or tests."""
    ids, sources = {questions.grade_id(cell) for cell in cells}, {cell.source for cell in cells}
    own = [cell for cell in released.cells if is_grade(cell) or is_solution(cell)]
    shared = sum(questions.grade_id(cell) in ids or cell.source in sources for cell in own)
    shared += sum(any(map(question.defined_in, sources)) for question in questions.read(released, {}))
    if own and not shared:
        return 0
    return 1 + shared + sum(cell.source in sources for cell in released.cells)


class Releases:
    """The notebooks that a course has handed out, each known as (assignment, file name)."""

    def __init__(self, course: CourseDirectory) -> None:
        paths = sorted(Path(course.root, course.release_directory).glob("*/*.ipynb"))
        self.notebooks = {(path.parent.name, path.name): nbformat.read(path, as_version=4) for path in paths}

    def identify(self, name: str, data: bytes) -> tuple[str, str] | None:
        """The notebook that a file is a copy of, or None.

        Its cells decide. Its name counts only where they cannot be read, or fit two notebooks equally well.
        """
        if cells := cells_in(data):
            scores = {key: similarity(cells, released) for key, released in self.notebooks.items()}
            fitting = [key for key, score in scores.items() if score and score == max(scores.values())]
            if len(fitting) < 2:
                return fitting[0] if fitting else None
        else:
            fitting = list(self.notebooks) if name.lower().endswith(".ipynb") else []
        named = [key for key in fitting if Path(key[1]).stem.lower() in name.lower()]
        return max(named, key=lambda key: len(key[1]), default=None)
