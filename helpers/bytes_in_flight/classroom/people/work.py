"""A student's work in the course's folders and gradebook, and how to hand it to another id with all its marks."""

import contextlib
import shutil
from pathlib import Path

from nbgrader.api import Gradebook
from nbgrader.coursedir import CourseDirectory


class Work:
    def __init__(self, course: CourseDirectory, gradebook: Gradebook) -> None:
        self._course, self._gradebook = course, gradebook
        self._steps = (course.feedback_directory, course.autograded_directory, course.submitted_directory)

    def folder(self, student: str, assignment: str, step: str = "") -> Path:
        return Path(self._course.format_path(step or self._course.submitted_directory, student, assignment))

    def students(self) -> set[str]:
        folders = Path(self._course.root, self._course.submitted_directory).glob("[!.]*")
        return {path.name for path in folders if path.is_dir()} | {one.id for one in self._gradebook.students}

    def _marked(self, student: str) -> set[str]:
        return {submission.name for submission in self._gradebook.student_submissions(student)}

    def assignments(self, student: str) -> set[str]:
        return {path.name for path in self.folder(student, ".").glob("[!.]*") if path.is_dir()} | self._marked(student)

    def clashes(self, assignment: str, old: str, new: str) -> bool:
        """Whether both have work for it. Of two with marks, one whose files were moved away has given way."""
        handed_in = {self.folder(student, assignment).exists() for student in (old, new)}
        are_marked = all(assignment in self._marked(student) for student in (old, new))
        return handed_in == {True} or (handed_in == {False} and are_marked)

    def move(self, assignment: str, old: str, new: str) -> None:
        """The submitted files go last, so a move that was interrupted is finished by the next."""
        old_counts = self.folder(old, assignment).exists()
        self._gradebook.update_or_create_student(new)
        if assignment in self._marked(old) & self._marked(new):
            self._gradebook.remove_submission(assignment, new if old_counts else old)
        if assignment in self._marked(old):
            self._gradebook.find_submission(assignment, old).student = self._gradebook.find_student(new)
            self._gradebook.db.commit()
        for step in self._steps:
            source, target = (self.folder(student, assignment, step) for student in (old, new))
            for memory in source.parent.glob(f".{assignment}.*.json"):  # Which answers were marked by hand.
                target.parent.mkdir(exist_ok=True)
                if old_counts or not (target.parent / memory.name).exists():
                    memory.replace(target.parent / memory.name)
                memory.unlink(missing_ok=True)
            if source.exists() and target.exists():  # Grading wrote both, and one is of the version that gave way.
                shutil.rmtree(target if old_counts else source)
            if source.exists():
                target.parent.mkdir(exist_ok=True)
                source.rename(target)

    def forget(self, student: str) -> None:
        """Remove a student who has no work left."""
        if any(one.id == student for one in self._gradebook.students):
            self._gradebook.remove_student(student)
        for step in self._steps:
            with contextlib.suppress(OSError):  # It is not there, or it holds a file of the instructor's.
                self.folder(student, ".", step).rmdir()
