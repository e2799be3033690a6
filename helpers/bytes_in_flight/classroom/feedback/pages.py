"""Keep the feedback pages in step with the gradebook. nbgrader would write each page once, and then skip it."""

import glob
from pathlib import Path
from typing import Any

from nbgrader.converters import GenerateFeedback
from nbgrader.coursedir import CourseDirectory
from nbgrader.utils import temp_attrs
from traitlets.config import Config

from ...system.language import tr
from .. import folders, grading_state


def remove(course: CourseDirectory, assignment: str, student: str) -> None:
    """Delete the pages of a mark that no longer holds. Any other file in their folder stays."""
    folder = folders.feedback(course, student, assignment)
    for notebook in folders.source(course, assignment).glob("*.ipynb"):
        (folder / f"{notebook.stem}.html").unlink(missing_ok=True)


def remove_outdated(course: CourseDirectory, student_pattern: str) -> None:
    pattern = course.format_path(course.feedback_directory, student_pattern, course.assignment_id)
    for folder in map(Path, glob.glob(pattern)):  # noqa: PTH207
        if not grading_state.is_graded(course, folder.name, folder.parent.name):
            remove(course, folder.name, folder.parent.name)


def should_write(converter: Any, assignment_id: str, student_id: str) -> bool:
    """A graded submission's page is always written again, since the formgrader may have changed a mark."""
    course = converter.coursedir
    if student_id in course.student_id_exclude.split(","):
        return False
    if not grading_state.is_graded(course, assignment_id, student_id):
        text = tr(
            "{assignment} of {student!r} is not graded as it is now, so it has no page. Run `nbgrader autograde`.",
            assignment=assignment_id,
            student=student_id,
        )
        converter.log.warning("%s", text)
        return False
    return True


def refresh(parent: Any, assignment: str, student: str) -> None:
    """Write one student's pages again, or delete them. `parent` is the part of nbgrader that is running."""
    course = parent.coursedir
    if not grading_state.is_graded(course, assignment, student):
        remove(course, assignment, student)
        return
    with temp_attrs(course, assignment_id=assignment, student_id=student):
        converter = GenerateFeedback(coursedir=course, parent=parent)
        converter.update_config(Config({"HTMLExporter": {"template_name": "feedback"}}))  # The formgrader has its own.
        converter.start()
