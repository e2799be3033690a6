"""`nbgrader export`: its own columns and a status, quoted, and safe to open in a spreadsheet."""

import csv
import io
from pathlib import Path
from typing import Any

from nbgrader.api import Gradebook, MissingEntry
from nbgrader.coursedir import CourseDirectory
from nbgrader.plugins import ExportPlugin

from ..language import later, tr
from ..support import files
from . import strays, unfinished

COLUMNS = (
    *("assignment", "duedate", "timestamp", "student_id", "last_name", "first_name", "email"),
    *("raw_score", "late_submission_penalty", "score", "max_score", "status"),
)
NOT_GRADED = "NOT GRADED"


def _as_text(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula. An apostrophe stops that."""
    risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky else value


def _is_graded(course: CourseDirectory, submitted: Path, graded: Path) -> bool:
    """Whether the marks in the gradebook are for what is in `submitted` now."""
    if not graded.exists() or (graded / unfinished.MARKER).exists() or unfinished.is_outdated(submitted, graded):
        return False
    handed_in, marked = (course.get_existing_timestamp(str(folder)) for folder in (submitted, graded))
    return not (handed_in and marked and handed_in > marked)


class SpreadsheetExport(ExportPlugin):
    def _row(self, gradebook: Gradebook, course: CourseDirectory, assignment: Any, student_id: str) -> dict[str, Any]:
        row = {"assignment": assignment.name, "duedate": assignment.duedate, "student_id": student_id}
        row |= {"max_score": assignment.max_score}
        submitted, graded = (
            Path(course.format_path(step, student_id, assignment.name))
            for step in (course.submitted_directory, course.autograded_directory)
        )
        row["status"] = NOT_GRADED if submitted.exists() else "not submitted"
        try:
            student = gradebook.find_student(student_id)
            row |= {"last_name": student.last_name, "first_name": student.first_name, "email": student.email}
            work = gradebook.find_submission(assignment.name, student_id)
        except MissingEntry:
            return row
        row["timestamp"] = work.timestamp
        has_marks = any(grade.auto_score is not None for notebook in work.notebooks for grade in notebook.grades)
        if submitted.exists() and not _is_graded(course, submitted, graded):
            return row
        if not submitted.exists() and not (has_marks or graded.exists() or work.score):
            return row
        penalty = work.late_submission_penalty
        row |= {"raw_score": work.score, "late_submission_penalty": penalty}
        row["score"] = max(0.0, work.score - penalty)
        row["status"] = "needs manual marking" if work.needs_manual_grade else "graded"
        return row

    def export(self, gradebook: Gradebook) -> None:
        course = CourseDirectory(config=self.config)
        handed_in = {path.name for path in Path(course.root, course.submitted_directory).glob("*") if path.is_dir()}
        unplaced = list(strays.find(course))
        for stray in unplaced:
            self.log.warning("%s", stray.advice())
        handed_in |= {stray.student for stray in unplaced if stray.student}
        students = sorted({student.id for student in gradebook.students} | handed_in)
        text = io.StringIO()
        writer = csv.DictWriter(text, COLUMNS)
        writer.writeheader()
        for assignment in gradebook.assignments:
            if self.assignment and assignment.name not in map(str, self.assignment):
                continue
            for student in students:
                if self.student and student not in map(str, self.student):
                    continue
                row = self._row(gradebook, course, assignment, student)
                theirs = {stray.assignment for stray in unplaced if stray.student == student}
                if assignment.name in theirs or (None in theirs and row["status"] == "not submitted"):
                    row["status"] = NOT_GRADED
                if row["status"] == NOT_GRADED:
                    warning = later("{assignment} of {student!r} is not graded. `nbgrader autograde` says why.")
                    self.log.warning("%s", tr(warning, assignment=assignment.name, student=student))
                writer.writerow({name: _as_text(value) for name, value in row.items()})
        # Excel needs the byte order mark to read names as UTF-8.
        files.write_whole(target := Path(self.to or "grades.csv"), text.getvalue().encode("utf-8-sig"))
        self.log.info("%s", tr("Exported grades to {path}", path=target))
