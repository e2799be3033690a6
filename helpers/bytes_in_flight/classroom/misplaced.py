"""Find work in submitted/ that is not where nbgrader looks, and that it would skip without a warning."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from nbgrader.coursedir import CourseDirectory

from ..system.language import tr
from .people import uploads
from .people.person import MOODLE
from .releases import Releases


@dataclass(frozen=True)
class MisplacedFile:
    """A file that is out of place, with its student and assignment where those can be told."""

    path: Path
    student: str | None
    assignment: str | None

    def advice(self) -> str:
        if uploads.parse(self.path.parts[-2:]) or self.path.suffix == ".zip":
            return tr("{path} is not placed, so it is not graded. Give it to `bif collect`.", path=self.path)
        wanted = f"submitted/{self.student or 'STUDENT'}/{self.assignment or 'ASSIGNMENT'}/"
        return tr(
            "{path} is not placed, so it is not graded. Put it in {folder}, under the released notebook's name.",
            path=self.path,
            folder=wanted,
        )


def find(course: CourseDirectory) -> Iterator[MisplacedFile]:
    """Notebooks that are out of place, unless their student has that notebook in its place as well."""
    submitted, releases = Path(course.root, course.submitted_directory), Releases(course)
    assignments = {assignment for assignment, _ in releases.notebooks}
    for path in sorted([*submitted.rglob("*.ipynb"), *submitted.glob("*.zip"), *submitted.glob("*/*.zip")]):
        parts = path.relative_to(submitted).parts
        if parts[1:] in releases.notebooks or not path.is_file() or any(part.startswith(".") for part in parts):
            continue
        found, upload = releases.identify(path.name, path.read_bytes()), uploads.parse(parts)
        students = [parts[0]] if len(parts) > 1 else []
        if upload and upload.kind == MOODLE and upload.student:
            students.append(upload.student)
        if upload:
            students.append(upload.numbered)
        if found and any(submitted.joinpath(student, *found).exists() for student in students):
            continue
        student = students[0] if students else None
        if found:
            yield MisplacedFile(path, student, found[0])
        elif len(parts) < 3 or parts[1] not in assignments:
            yield MisplacedFile(path, student, None)
