"""What the course knows of each of its students. It is kept in students.json, beside the gradebook."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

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
    Ticket,
    account,
    canvas_account,
    plain,
    spelling,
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
    has_unique_name: bool = False  # A roster has shown that nobody else in the class has it.


def _from_the_id(student_id: str, assignments: set[str]) -> Student:
    """What an id tells of a student who is not in the file: one placed by hand, by a hub or by an earlier release."""
    student, name = Student(), student_id
    if anonymous := _ANONYMOUS_ID.fullmatch(student_id):
        known = [(CANVAS_ANONYMOUS, anonymous["code"]), (CANVAS_FILE, anonymous["file"])]
        return Student(tickets={Ticket(one, kind, value) for one in assignments for kind, value in known if value})
    if numbered := _NUMBERED_ID.fullmatch(student_id):
        name = numbered["name"] or ""
        student.tickets = {Ticket(one, MOODLE, numbered["number"]) for one in assignments}
        if name and name == name.lower() and " " not in name:  # Canvas writes a name so.
            student.accounts.add(canvas_account(numbered["number"]))
    if name not in ("", BLIND_NAME):
        student.first, student.last = split_name(name)
        student.spellings = {spelling(name)} - {""}
    return student


def _read(path: Path) -> dict[str, Student]:
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] != _FORMAT:
            raise InputError(tr("{path} was written by a later release. Upgrade this package.", path=path))
        students = {student_id: Student(**facts) for student_id, facts in stored["students"].items()}
        for student in students.values():
            student.spellings, student.accounts = set(student.spellings), set(student.accounts)
            student.tickets = {Ticket(*ticket) for ticket in student.tickets}
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(
            tr("{path} is damaged. Restore it, or delete it and collect each download again.", path=path)
        ) from None
    return students


class Register:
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
                student.spellings.add(spelling(entry.first_name + entry.last_name))

    def _name(self, student_id: str) -> tuple[str, str]:
        student = self.students[student_id]
        return student.first, student.last or plain(student_id)

    def name_in_gradebook(self) -> None:
        """The formgrader shows "None, None" for a student with no name. One that the instructor typed is kept."""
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
        stored = {"format": _FORMAT, "students": {one: vars(student) for one, student in self.students.items()}}
        files.write_whole(self._path, json.dumps(stored, default=sorted, ensure_ascii=False, indent=1) + "\n")


@contextlib.contextmanager
def opened(course: CourseDirectory) -> Iterator[Register]:
    with Gradebook(course.db_url, course.course_id) as gradebook:
        yield Register(course, gradebook)


def name_everyone(course: CourseDirectory) -> None:
    with contextlib.suppress(InputError), opened(course) as register:  # A damaged file must not stop grading.
        register.name_in_gradebook()
