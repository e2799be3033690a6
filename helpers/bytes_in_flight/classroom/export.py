"""`nbgrader export`: write nbgrader's usual columns and a status, in a CSV file that is safe in a spreadsheet."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from nbgrader.api import Gradebook, MissingEntry
from nbgrader.coursedir import CourseDirectory
from nbgrader.plugins import ExportPlugin

from ..system.language import later, tr
from . import folders, grading_state, misplaced
from .people import sheets

COLUMNS = (
    *("assignment", "duedate", "timestamp", "student_id", "last_name", "first_name", "email"),
    *("raw_score", "late_submission_penalty", "score", "max_score", "status"),
)
GRADED, BY_HAND, NOT_GRADED, NOT_SUBMITTED = "graded", "needs manual marking", "NOT GRADED", "not submitted"


def _row(gradebook: Gradebook, course: CourseDirectory, assignment: Any, student_id: str) -> dict[str, Any]:
    row = {"assignment": assignment.name, "duedate": assignment.duedate, "student_id": student_id}
    submitted = folders.submitted(course, student_id, assignment.name)
    graded = folders.autograded(course, student_id, assignment.name)
    row |= {"max_score": assignment.max_score, "status": NOT_GRADED if submitted.exists() else NOT_SUBMITTED}
    try:
        student = gradebook.find_student(student_id)
        row |= {"last_name": student.last_name, "first_name": student.first_name, "email": student.email}
        work = gradebook.find_submission(assignment.name, student_id)
    except MissingEntry:
        return row
    row["timestamp"] = work.timestamp
    has_marks = any(grade.auto_score is not None for notebook in work.notebooks for grade in notebook.grades)
    if submitted.exists() and not grading_state.is_graded(course, assignment.name, student_id):
        return row
    if not submitted.exists() and not (has_marks or graded.exists() or work.score):
        return row
    penalty = work.late_submission_penalty
    row |= {"raw_score": work.score, "late_submission_penalty": penalty, "score": max(0.0, work.score - penalty)}
    row["status"] = BY_HAND if work.needs_manual_grade else GRADED
    return row


def rows(
    gradebook: Gradebook, course: CourseDirectory, assignment: Any, unplaced: Sequence[misplaced.MisplacedFile]
) -> Iterator[dict[str, Any]]:
    """Each student's values for COLUMNS. Work that was not graded has no score."""
    handed_in = {path.name for path in Path(course.root, course.submitted_directory).glob("*") if path.is_dir()}
    handed_in |= {file.student for file in unplaced if file.student}
    for student in sorted({student.id for student in gradebook.students} | handed_in):
        row = _row(gradebook, course, assignment, student)
        theirs = {file.assignment for file in unplaced if file.student == student}
        if assignment.name in theirs or (None in theirs and row["status"] == NOT_SUBMITTED):
            row |= {"status": NOT_GRADED, "raw_score": None, "late_submission_penalty": None, "score": None}
        yield row


class SpreadsheetExport(ExportPlugin):
    def export(self, gradebook: Gradebook) -> None:
        course = CourseDirectory(config=self.config)
        unplaced = list(misplaced.find(course))
        for file in unplaced:
            self.log.warning("%s", file.advice())
        table: list[Sequence[object]] = [COLUMNS]
        for assignment in gradebook.assignments:
            if self.assignment and assignment.name not in map(str, self.assignment):
                continue
            for row in rows(gradebook, course, assignment, unplaced):
                if self.student and row["student_id"] not in map(str, self.student):
                    continue
                if row["status"] == NOT_GRADED:
                    warning = later("{assignment} of {student!r} is not graded. `nbgrader autograde` says why.")
                    self.log.warning("%s", tr(warning, assignment=assignment.name, student=row["student_id"]))
                table.append([sheets.as_text(row.get(name)) for name in COLUMNS])
        sheets.write(target := Path(self.to or "grades.csv"), table)
        self.log.info("%s", tr("Exported grades to {path}", path=target))
