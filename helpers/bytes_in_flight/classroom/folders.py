"""Where a course keeps each stage of an assignment."""

from pathlib import Path

from nbgrader.coursedir import CourseDirectory

_NO_STUDENT = "."


def source(course: CourseDirectory, assignment: str) -> Path:
    return Path(course.format_path(course.source_directory, _NO_STUDENT, assignment))


def release(course: CourseDirectory, assignment: str) -> Path:
    return Path(course.format_path(course.release_directory, _NO_STUDENT, assignment))


def submitted(course: CourseDirectory, student: str, assignment: str) -> Path:
    return Path(course.format_path(course.submitted_directory, student, assignment))


def autograded(course: CourseDirectory, student: str, assignment: str) -> Path:
    return Path(course.format_path(course.autograded_directory, student, assignment))


def feedback(course: CourseDirectory, student: str, assignment: str) -> Path:
    return Path(course.format_path(course.feedback_directory, student, assignment))
