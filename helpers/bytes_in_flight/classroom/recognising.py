"""Say which assignment a file is, and whose, whatever it is called."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
from nbgrader.coursedir import CourseDirectory
from nbgrader.utils import is_grade, is_solution

from . import reading
from .answers import questions
from .people.person import CANVAS, CANVAS_ANONYMOUS, MOODLE, plain

_MOODLE = re.compile(r"(?P<name>.*)_(?P<number>\d+)_assignsubmission_(?:file|onlinetext)_?(?P<file>.*)", re.S)
_CANVAS_ANONYMOUS = re.compile(
    r"(?P<late>LATE_|late_)?anon_(?P<number>[A-Za-z0-9]+)_(?P<upload>\d+)_(?P<file>.+)", re.S
)
_CANVAS = re.compile(r"(?:(?P<name>.*?)_)??(?P<late>LATE_|late_)?(?P<number>\d+)_(?P<upload>\d+)_(?P<file>.+)", re.S)


@dataclass(frozen=True)
class Upload:
    kind: str  # MOODLE, CANVAS or CANVAS_ANONYMOUS.
    student: str  # The name that the service gave. It is empty if it gave none.
    number: str  # Canvas's id of the student. Moodle's number and the anonymous code hold for one assignment.
    file_number: str  # Canvas's id of the file.
    name: str  # The file's, as the student had it.
    is_late: bool

    @property
    def numbered(self) -> str:
        """The student's name, with the number that tells namesakes apart."""
        name = "anon" if self.kind == CANVAS_ANONYMOUS else self.student
        return f"{name}_{self.number}" if name else self.number

    @property
    def sender(self) -> tuple[str, str]:
        """The same for all the files of one student in a download."""
        return self.kind, self.numbered if self.kind == MOODLE else self.number


def upload(parts: Sequence[str]) -> Upload | None:
    """Read the path that Canvas or Moodle gave a file."""
    forms = [(MOODLE, _MOODLE, at) for at in range(len(parts))]
    # A folder may be named like 2026_01_05_export, but Canvas names only files, a student's own zip among them.
    for at in (at for at, part in enumerate(parts) if Path(part).suffix):
        forms += [(CANVAS_ANONYMOUS, _CANVAS_ANONYMOUS, at), (CANVAS, _CANVAS, at)]
    for kind, pattern, at in forms:
        if match := pattern.fullmatch(parts[at]):
            found = match.groupdict("")
            file = found["file"] if at == len(parts) - 1 else parts[-1]
            student = plain(found.get("name", ""))
            return Upload(kind, student, found["number"], found.get("upload", ""), file, bool(found.get("late")))
    return None


def cells_in(data: bytes) -> list[Any]:
    """There are none in a file that is no notebook."""
    try:
        return [cell for cell in reading.notebook(data).cells if cell.source]
    except Exception:  # nbformat raises all sorts.
        return []


def likeness(cells: Sequence[Any], released: Any) -> int:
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
        """By its cells. Its name counts only where those cannot be read, or fit two notebooks equally."""
        if cells := cells_in(data):
            scores = {key: likeness(cells, released) for key, released in self.notebooks.items()}
            fitting = [key for key, score in scores.items() if score and score == max(scores.values())]
            if len(fitting) < 2:
                return fitting[0] if fitting else None
        else:
            fitting = list(self.notebooks) if name.lower().endswith(".ipynb") else []
        named = [key for key in fitting if Path(key[1]).stem.lower() in name.lower()]
        return max(named, key=lambda key: len(key[1]), default=None)
