"""Know whether a submission is graded as it is now, even if grading was killed half way or the file was replaced.

nbgrader skips a submission whose autograded folder exists, even if the run that made it died. So a folder holds a
locked marker file while it is being graded, and a folder whose marker is no longer locked is discarded.
A finished folder holds the checksum of what was graded, so that a notebook which was replaced by hand is noticed.
"""

import contextlib
import fcntl
import hashlib
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from nbgrader.coursedir import CourseDirectory

from ..system import files
from . import folders

MARKER = ".unfinished"
_GRADED = ".graded"
_held: list[IO[str]] = []  # The open marker of the submission that is being graded. Closing it drops the lock.


def _marker(notebooks: Sequence[str]) -> Path:
    assignment = Path(notebooks[0]).parent  # ROOT/submitted/STUDENT/ASSIGNMENT
    return assignment.parents[2] / "autograded" / assignment.parent.name / assignment.name / MARKER


def _checksum(submitted: Path) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(submitted.glob("*.ipynb")))).hexdigest()


def is_outdated(submitted: Path, graded: Path) -> bool:
    record = graded / _GRADED
    return record.exists() and record.read_text() != _checksum(submitted)


def is_graded(course: CourseDirectory, assignment: str, student: str) -> bool:
    """Whether the marks in the gradebook are for what is in submitted/ now."""
    submitted, graded = folders.submitted(course, student, assignment), folders.autograded(course, student, assignment)
    if not graded.exists() or (graded / MARKER).exists():
        return False
    if not submitted.exists():
        return True
    handed_in, marked = (course.get_existing_timestamp(str(folder)) for folder in (submitted, graded))
    return not is_outdated(submitted, graded) and not (handed_in and marked and handed_in > marked)


def begin(assignment: str, student: str, notebooks: Sequence[str]) -> None:
    """nbgrader calls this before it grades a submission, and `end` after it has."""
    marker = _marker(notebooks)
    marker.parent.mkdir(parents=True, exist_ok=True)
    early = marker.with_suffix(".new")  # Locked before it has its name, since another run may be looking.
    _held[:] = [early.open("w")]
    fcntl.flock(_held[0], fcntl.LOCK_EX)
    early.replace(marker)


def end(assignment: str, student: str, notebooks: Sequence[str]) -> None:
    files.write_whole(_marker(notebooks).with_name(_GRADED), _checksum(Path(notebooks[0]).parent))
    _marker(notebooks).unlink()
    _held.pop().close()


def discard_abandoned(root: Path) -> None:
    """Delete each autograded folder whose run died, so that the next run grades that submission again."""
    for marker in root.glob(f"autograded/*/*/{MARKER}"):
        with contextlib.suppress(BlockingIOError, FileNotFoundError), marker.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            if marker.exists():  # Or its run finished just now.
                shutil.rmtree(marker.parent)
