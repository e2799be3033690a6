"""What the course knows of each of its students. It is kept in students.json, beside the gradebook."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbgrader.api import Gradebook
from nbgrader.coursedir import CourseDirectory

from ...system import files
from ...system.errors import InputError
from ...system.language import tr
from .person import (
    CANVAS_ANONYMOUS,
    CANVAS_FILE,
    MOODLE,
    Identity,
    SubmissionId,
    account,
    canvas_account,
    name_key,
    safe_name,
    split_name,
)
from .work import Work

FILE = "students.json"
BLIND_NAME = "Participant"  # What Moodle calls everyone under blind marking.
_FORMAT = 1
_ANONYMOUS_ID = re.compile(r"(?:LATE_)?anon_(?P<code>[^\W_]+)(?:_(?P<file>\d+))?")
_NUMBERED_ID = re.compile(r"(?:(?P<name>.+)_)?(?P<number>\d+)")


@dataclass(eq=False)
class Student(Identity):
    """Someone who has an id in the course."""

    has_unique_name: bool = False  # A roster has shown that nobody else in the class has it.

    def stored(self) -> dict[str, Any]:
        """The student's entry in the file. Its keys are part of the file's format."""
        return {
            "first": self.first,
            "last": self.last,
            "email": self.email,
            "spellings": sorted(self.name_keys),
            "accounts": sorted(self.accounts),
            "tickets": sorted(self.submission_ids),
            "has_unique_name": self.has_unique_name,
        }

    @classmethod
    def from_stored(cls, facts: Mapping[str, Any]) -> "Student":
        return cls(
            facts.get("first", ""),
            facts.get("last", ""),
            facts.get("email", ""),
            name_keys=set(facts.get("spellings", ())),
            accounts=set(facts.get("accounts", ())),
            submission_ids={SubmissionId(*values) for values in facts.get("tickets", ())},
            has_unique_name=facts.get("has_unique_name", False),
        )


def _from_the_id(student_id: str, assignments: set[str]) -> Student:
    """What an id tells of a student who is not in the file: one placed by hand, by a hub or by an earlier release."""
    student, name = Student(), student_id
    if anonymous := _ANONYMOUS_ID.fullmatch(student_id):
        known = [(CANVAS_ANONYMOUS, anonymous["code"]), (CANVAS_FILE, anonymous["file"])]
        return Student(
            submission_ids={SubmissionId(one, kind, value) for one in assignments for kind, value in known if value}
        )
    if numbered := _NUMBERED_ID.fullmatch(student_id):
        name = numbered["name"] or ""
        student.submission_ids = {SubmissionId(one, MOODLE, numbered["number"]) for one in assignments}
        if name and name == name.lower() and " " not in name:  # Canvas writes a name so.
            student.accounts.add(canvas_account(numbered["number"]))
    if name not in ("", BLIND_NAME):
        student.first, student.last = split_name(name)
        student.name_keys = {name_key(name)} - {""}
    return student


def _read(path: Path) -> dict[str, Student]:
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] != _FORMAT:
            raise InputError(tr("{path} was written by a later release. Upgrade this package.", path=path))
        return {student_id: Student.from_stored(facts) for student_id, facts in stored["students"].items()}
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(
            tr("{path} is damaged. Restore it, or delete it and collect each download again.", path=path)
        ) from None


class Register:
    """The course's students: those in the file, and any others who have a folder or are in the gradebook."""

    def __init__(self, course: CourseDirectory, gradebook: Gradebook) -> None:
        self._path, self._gradebook = Path(course.root, FILE), gradebook
        self._may_enrol = course.config.Autograde.get("create_student", True)
        self.work = Work(course, gradebook)
        self.students = _read(self._path) if self._path.exists() else {}
        for student_id in sorted(self.work.students() - set(self.students)):
            self.students[student_id] = _from_the_id(student_id, self.work.assignments(student_id))
        self._names_as_read = {student_id: self._name(student_id) for student_id in self.students}
        for entry in gradebook.students:  # The instructor may have filled these in.
            student = self.students[entry.id]
            student.accounts |= {account(entry.email)} if entry.email else set()
            if entry.first_name and entry.last_name:
                student.name_keys.add(name_key(entry.first_name + entry.last_name))

    def submission_ids(self) -> set[SubmissionId]:
        return {one for student in self.students.values() for one in student.submission_ids}

    def _name(self, student_id: str) -> tuple[str, str]:
        student = self.students[student_id]
        return student.first, student.last or safe_name(student_id)

    def name_in_gradebook(self) -> None:
        """Copy the names to the gradebook, or the formgrader shows "None, None". One that was typed there is kept."""
        entries = {entry.id: entry for entry in self._gradebook.students}
        for student_id in self.work.students() & set(self.students):
            if student_id not in entries and not self._may_enrol:
                continue
            entry = entries.get(student_id) or self._gradebook.add_student(student_id)
            if (entry.first_name, entry.last_name) in ((None, None), self._names_as_read.get(student_id)):
                entry.first_name, entry.last_name = self._name(student_id)
            entry.email = entry.email or self.students[student_id].email or None
        self._gradebook.db.commit()

    def save(self) -> None:
        stored = {"format": _FORMAT, "students": {one: student.stored() for one, student in self.students.items()}}
        files.write_whole(self._path, json.dumps(stored, ensure_ascii=False, indent=1) + "\n")


@contextlib.contextmanager
def opened(course: CourseDirectory) -> Iterator[Register]:
    with Gradebook(course.db_url, course.course_id) as gradebook:
        yield Register(course, gradebook)


def name_everyone(course: CourseDirectory) -> None:
    with contextlib.suppress(InputError), opened(course) as register:  # A damaged file must not stop grading.
        register.name_in_gradebook()
