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
        """Whether both ids have work for the assignment, so that the instructor must choose.

        The instructor chooses by moving one id's files away. If neither has files, it is their marks that clash.
        """
        handed_in = {self.folder(student, assignment).exists() for student in (old, new)}
        are_marked = all(assignment in self._marked(student) for student in (old, new))
        return handed_in == {True} or (handed_in == {False} and are_marked)

    def move(self, assignment: str, old: str, new: str) -> None:
        """Give an assignment's marks and files to another id.

        The submitted files go last, so that a move which was interrupted is finished by the next.
        """
        keeps_old = self.folder(old, assignment).exists()
        self._gradebook.update_or_create_student(new)
        if assignment in self._marked(old) & self._marked(new):
            self._gradebook.remove_submission(assignment, new if keeps_old else old)
        if assignment in self._marked(old):
            self._gradebook.find_submission(assignment, old).student = self._gradebook.find_student(new)
            self._gradebook.db.commit()
        for step in self._steps:
            source, target = (self.folder(student, assignment, step) for student in (old, new))
            for history in source.parent.glob(f".{assignment}.*.json"):  # Which answers were marked by hand.
                target.parent.mkdir(exist_ok=True)
                if keeps_old or not (target.parent / history.name).exists():
                    history.replace(target.parent / history.name)
                history.unlink(missing_ok=True)
            if source.exists() and target.exists():  # Both were graded. Keep the version that still has its files.
                shutil.rmtree(target if keeps_old else source)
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
