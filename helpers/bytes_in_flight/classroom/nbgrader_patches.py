"""Replace the few methods of nbgrader for which it has no setting.

With them, `nbgrader autograde` skips no submission silently and says in one line why a submission was not graded,
`generate_feedback` leaves no page out of date, and `validate` runs no student's code outside the sandbox.
"""

import glob
import logging
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from nbformat import ValidationError
from nbformat.reader import NotJSONError
from nbgrader.converters import Autograde, BaseConverter, GenerateFeedback, NbGraderException
from nbgrader.coursedir import CourseDirectory
from nbgrader.utils import rmtree
from nbgrader.validator import Validator

from ..system.errors import CourseError
from ..system.language import sentences, tr
from . import grading_state, misplaced
from .autograding import machine_faults
from .autograding.execution import ExecuteWithSeed
from .autograding.process import NotGraded
from .feedback import pages
from .people import register

_NBGRADERS_VALIDATE = Validator.validate


def _student_pattern(converter: Any) -> str:
    """The glob pattern for the students asked for. A name such as `Li Wei [2]`, from the formgrader, is escaped."""
    student = converter.coursedir.student_id
    is_a_name = Path(converter._format_source(".", student)).is_dir()
    return str(glob.escape(student) if is_a_name else student)


def _find_notebooks(converter: Any) -> list[str]:
    """Tell the converter which notebooks to work on. Returns the students' folders that hold none."""
    course = converter.coursedir
    pattern = converter._format_source(course.assignment_id, _student_pattern(converter))
    folders = [folder for folder in glob.glob(pattern) if Path(folder).is_dir()]  # noqa: PTH207
    names = f"{course.notebook_id}.ipynb"
    found = {folder: [str(path) for path in Path(folder).glob(names) if path.name[0] != "."] for folder in folders}
    converter.notebooks, converter.assignments = [], {folder: paths for folder, paths in found.items() if paths}
    return [folder for folder, paths in found.items() if not paths and course.notebook_id == "*"]


def _find_submissions(converter: Any) -> None:
    course = converter.coursedir
    converter.skipped = [
        tr("{folder} has no notebook, so it is not graded.", folder=folder) for folder in _find_notebooks(converter)
    ]
    for file in misplaced.find(course):
        if not fnmatchcase(file.student or "", _student_pattern(converter)):
            continue
        if file.assignment is None:
            converter.log.warning("%s", file.advice())
        elif fnmatchcase(file.assignment, course.assignment_id):
            converter.skipped.append(file.advice())
            if converter.assignments.get(str(file.path.parent)) == [str(file.path)]:
                del converter.assignments[str(file.path.parent)]  # nbgrader would blame generate_assignment.
    if not converter.assignments and not converter.skipped:
        BaseConverter.init_notebooks(converter)  # It says that there are none, and suggests a name.


def _find_graded(converter: Any) -> None:
    pages.remove_outdated(converter.coursedir, _student_pattern(converter))
    _find_notebooks(converter)
    if not converter.assignments:
        BaseConverter.init_notebooks(converter)


def _should_grade(converter: Any, assignment_id: str, student_id: str) -> bool:
    submitted, graded = (
        Path(place(assignment_id, student_id)) for place in (converter._format_source, converter._format_dest)
    )
    if grading_state.is_outdated(submitted, graded):
        converter.log.warning("%s", tr("{folder} has changed since it was graded.", folder=submitted))
        rmtree(str(graded))
    converter.current = assignment_id, student_id
    if not BaseConverter.init_destination(converter, assignment_id, student_id):
        return False
    pages.remove(converter.coursedir, assignment_id, student_id)
    return True


def _cause(error: BaseException) -> str | None:
    """Say in a line why grading stopped. Returns None for an unexpected error, which keeps its traceback."""
    if isinstance(error, NotJSONError | ValidationError | UnicodeDecodeError):
        return tr("The file is damaged, or is not a notebook. Ask for it again.")
    if isinstance(error, CourseError | NbGraderException | OSError | MemoryError):
        return machine_faults.describe(error)
    return None


def _require_sandbox(converter: Any) -> None:
    """Stop if the sandbox cannot start. No submission has been touched yet, so not even --force loses a mark."""
    try:
        obstacle = ExecuteWithSeed(parent=converter).obstacle()
    except (CourseError, OSError) as error:
        obstacle = sentences(tr("Nothing was graded."), machine_faults.describe(error))
    if obstacle:
        converter.log.error("%s", obstacle)
        raise NbGraderException(obstacle)


def _validate(validator: Any, filename: str) -> Any:
    """Refuse a student's notebook, which `nbgrader validate` would run with all the instructor's rights."""
    course, path = CourseDirectory(config=validator.config), Path(filename).resolve()
    steps = (course.submitted_directory, course.autograded_directory)
    is_a_students = any(path.is_relative_to(Path(course.root, step).resolve()) for step in steps)
    if is_a_students and ExecuteWithSeed(parent=validator).sandbox:
        text = tr(
            "{path} is a student's work, and Validate would run it outside the sandbox. Use `nbgrader autograde`.",
            path=filename,
        )
        raise NotGraded(text)
    return _NBGRADERS_VALIDATE(validator, filename)


def _grade_all(converter: Any) -> None:
    def shorten(record: logging.LogRecord) -> bool:
        """Replace the traceback that nbgrader logs for a failed submission with a line that names the cause."""
        error = sys.exception()
        if error and str(record.msg).startswith("Traceback"):
            assignment, student = converter.current
            text = tr("{assignment} of {student!r} is NOT GRADED.", assignment=assignment, student=student)
            record.msg, record.args = "%s", (sentences(text, _cause(error) or record.msg),)
        elif str(record.msg).startswith("Please see the the above traceback"):
            record.msg = tr("Fix the causes above and run this again. Only those who are not graded will be.")
        return True

    _require_sandbox(converter)
    converter.log.addFilter(shorten)
    try:
        BaseConverter.convert_notebooks(converter)
    finally:
        converter.log.removeFilter(shorten)
        register.name_everyone(converter.coursedir)
        for line in converter.skipped:
            converter.log.error("%s", line)
    if converter.skipped:
        raise NbGraderException("\n".join(converter.skipped))


def install() -> None:
    Autograde.init_notebooks = _find_submissions
    Autograde.init_destination = _should_grade
    Autograde.convert_notebooks = _grade_all
    GenerateFeedback.init_notebooks = _find_graded
    GenerateFeedback.init_destination = pages.should_write
    Validator.validate = _validate
