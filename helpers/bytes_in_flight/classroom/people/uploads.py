"""Read who handed a file in from the name that Canvas or Moodle gave it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .person import CANVAS, CANVAS_ANONYMOUS, MOODLE, safe_name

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


def parse(parts: Sequence[str]) -> Upload | None:
    """`parts` is a file's path in a download. Returns None if neither service would have named it so."""
    forms = [(MOODLE, _MOODLE, at) for at in range(len(parts))]
    # A folder may be named like 2026_01_05_export, but Canvas names only files, a student's own zip among them.
    for at in (at for at, part in enumerate(parts) if Path(part).suffix):
        forms += [(CANVAS_ANONYMOUS, _CANVAS_ANONYMOUS, at), (CANVAS, _CANVAS, at)]
    for kind, pattern, at in forms:
        if match := pattern.fullmatch(parts[at]):
            found = match.groupdict("")
            file = found["file"] if at == len(parts) - 1 else parts[-1]
            student = safe_name(found.get("name", ""))
            return Upload(kind, student, found["number"], found.get("upload", ""), file, bool(found.get("late")))
    return None
