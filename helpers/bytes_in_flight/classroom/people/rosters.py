"""Read the lists of a class that Canvas and Moodle export, and keep the latest with the course."""

import collections
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...system import files
from ...system.errors import InputError
from ...system.language import tr
from . import sheets
from .person import CANVAS, MOODLE, Person, SubmissionId, account, canvas_account, name_key, safe_name, split_name
from .sheets import Row

FOLDER = "rosters"
_ACCOUNT_HEADINGS = ("sisuserid", "sisloginid", "username", "idnumber")
_PARTICIPANT = re.compile(r"(?P<word>\D+?)\s*(?P<number>\d+)")
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+")
_MOST_ROWS_ABOVE_THE_HEADINGS = 20


@dataclass
class Roster:
    path: Path
    service: str
    headings: Row
    rows: list[Row] = field(default_factory=list)
    people: list[Person] = field(default_factory=list)  # One for each row.
    numbers: list[str] = field(default_factory=list)  # Moodle's for each row, in a grading worksheet.
    points: Row = field(default_factory=list)  # Canvas's row of points possible.
    grade_column: int | None = None  # In a grading worksheet.
    word_for_participant: str = ""  # In the language of the worksheet.
    maximum: str = ""  # The worksheet's maximum grade, as it is written. There is none on a scale of words.

    def column(self, *headings: str) -> int | None:
        return next((at for at, heading in enumerate(self.headings) if name_key(heading) in headings), None)

    def cell(self, row: Row, *headings: str) -> str:
        at = self.column(*headings)
        return "" if at is None else row[at].strip()

    def assign_to(self, assignment: str) -> None:
        """Take a worksheet's participant numbers as those of this assignment. The file itself does not say."""
        for person, number in zip(self.people, self.numbers, strict=False):
            person.submission_ids = {SubmissionId(assignment, MOODLE, number)}


def _email_column(roster: Roster, rows: Sequence[Row]) -> int | None:
    for at in range(len(roster.headings) if roster.grade_column is None else roster.grade_column):
        filled = [row[at].strip() for row in rows if row[at].strip()]
        if filled and all(map(_EMAIL.fullmatch, filled)):
            return at
    return roster.column("emailaddress", "email")


def _add(roster: Roster, row: Row, person: Person, email: str) -> None:
    names = [email, *(roster.cell(row, heading) for heading in _ACCOUNT_HEADINGS)]
    person.accounts |= {account(name) for name in names if name}
    person.email, person.is_on_roster = email if _EMAIL.fullmatch(email) else "", True
    roster.rows.append(row)
    roster.people.append(person)


def bad_value(roster: Roster, row: Row, column: int) -> InputError:
    return InputError(
        tr(
            "{path} has {value!r} under {heading}, in the row that begins {start!r}. That is not as it was exported, "
            "and a spreadsheet may have changed it. Export the file again.",
            path=roster.path,
            value=row[column],
            heading=roster.headings[column],
            start=row[0].strip(),
        )
    )


def _canvas(roster: Roster, rows: Sequence[Row]) -> Roster | None:
    id_column = roster.column("id")
    if id_column is None or roster.column("section") is None or roster.column("student", "lastname") is None:
        return None
    roster.service = CANVAS
    for row in rows:
        first, last = roster.cell(row, "firstname"), roster.cell(row, "lastname")
        sortable = roster.cell(row, "student") or f"{last}, {first}"
        if not (number := row[id_column].strip()):
            if name_key(sortable) == "pointspossible":
                roster.points = row
            continue
        if not number.isdecimal():
            raise bad_value(roster, row, id_column)
        first, last = split_name(sortable)
        label = f"{safe_name(name_key(sortable))}_{number}"  # As Canvas names the student's files.
        person = Person(first, last, name_keys={name_key(first + last)} - {""}, label=label, short_id=label)
        person.accounts.add(canvas_account(number))
        _add(roster, row, person, roster.cell(row, "sisloginid"))
    return roster


def _is_english_worksheet(roster: Roster) -> bool:
    return roster.column("identifier") is not None and roster.column("grade") is not None


def _maximum_column(roster: Roster, rows: Sequence[Row]) -> int | None:
    """The column of the maximum grade. Where Moodle has translated the headings, it is the last shared number."""
    if _is_english_worksheet(roster):
        return roster.column("maximumgrade")
    columns = [{sheets.number(row[at]) for row in rows} for at in range(len(roster.headings))]
    return max((at for at, values in enumerate(columns) if at > 2 and len(values) == 1 and all(values)), default=None)


def _worksheet(roster: Roster, rows: Sequence[Row]) -> Roster | None:
    id_column = roster.column("identifier") or 0
    rows = [row for row in rows if sum(bool(cell.strip()) for cell in row) > 1]  # Not a note below the table.
    is_english = _is_english_worksheet(roster)
    maximum = _maximum_column(roster, rows)
    if is_english:
        roster.grade_column = roster.column("grade")
    elif maximum and all(_PARTICIPANT.fullmatch(row[id_column].strip()) for row in rows):
        roster.grade_column = maximum - 1
    else:
        return None
    roster.maximum = rows[0][maximum].strip() if maximum is not None and rows else ""
    email_column = _email_column(roster, rows)
    # Under blind marking there are neither names nor addresses, and the second column is the submission's status.
    name_column = 1 if email_column else None
    if is_english:
        name_column = roster.column("fullname")
    for row in rows:
        if not (participant := _PARTICIPANT.fullmatch(row[id_column].strip())):
            raise bad_value(roster, row, id_column)
        name = "" if name_column is None else row[name_column]
        if name_key(name) in (name_key(participant[0]), name_key(participant["word"])):
            name = ""
        label = f"{safe_name(name) or safe_name(participant['word'])}_{participant['number']}"
        person = Person(
            *split_name(name), name_keys={name_key(name)} - {""}, label=label, short_id=safe_name(name) or label
        )
        _add(roster, row, person, "" if email_column is None else row[email_column].strip())
        roster.word_for_participant = participant["word"]
        roster.numbers.append(participant["number"])
    return roster


def _participants(roster: Roster, rows: Sequence[Row]) -> Roster | None:
    """Moodle's table of participants, or an export of its gradebook."""
    wanted = (("firstname",), ("lastname", "surname"), ("emailaddress",))
    if any(roster.column(*headings) is None for headings in wanted):
        return None
    named = [[roster.cell(row, *headings) for headings in wanted] for row in rows]
    in_usual_order = {name_key(first + last) for first, last, _ in named}
    for row, (first, last, email) in zip(rows, named, strict=True):
        if email:
            # A site may put the family name first in its files' names.
            name_keys = {name_key(first + last)} | ({name_key(last + first)} - in_usual_order)
            short_id = safe_name(f"{first} {last}") or safe_name(email)
            person = Person(
                safe_name(first), safe_name(last), name_keys=name_keys, label=safe_name(email), short_id=short_id
            )
            _add(roster, row, person, email)
    return roster


def _recognised(path: Path, table: list[Row]) -> Roster | None:
    """Find the row of headings, which a title may precede, and read the rows below it as one of the three kinds."""
    table = [row for row in table if any(map(str.strip, row))]
    for at, headings in enumerate(table[:_MOST_ROWS_ABOVE_THE_HEADINGS]):
        padded = (tuple((row + [""] * len(headings))[: len(headings)]) for row in table[at + 1 :] if row != headings)
        rows = list(map(list, dict.fromkeys(padded)))
        for reader in (_canvas, _participants, _worksheet):
            is_a_student = _PARTICIPANT.fullmatch(headings[0].strip())
            if not is_a_student and (roster := reader(Roster(path, MOODLE, headings), rows)):
                return roster
    return None


def read(path: Path) -> Roster:
    roster = next(filter(None, (_recognised(path, table) for table in sheets.readings(path))), None)
    if not roster:
        raise InputError(
            tr(
                "{path} has none of the headings of a roster. Give the CSV file from Canvas's Grades, Export, or "
                "from the Moodle assignment's Download grading worksheet.",
                path=path,
            )
        )
    if not roster.people:
        raise InputError(tr("{path} lists no students. Export it again, with no filter.", path=path))
    keys = roster.numbers or [person.canvas_id or person.label for person in roster.people]
    if repeated := [key for key, count in collections.Counter(keys).items() if count > 1]:
        raise InputError(
            tr("{path} has different rows for {student}. Export it again.", path=path, student=repeated[0])
        )
    counts = collections.Counter(one for person in roster.people for one in person.accounts)
    for person in roster.people:  # A value that several share, such as a placeholder address, identifies nobody.
        person.accounts = {one for one in person.accounts if counts[one] == 1}
    return roster


def keep(roster: Roster, root: Path, assignment: str) -> None:
    name = f"{roster.service}-{assignment}.csv" if roster.numbers else f"{roster.service}.csv"
    files.write_whole(root / FOLDER / name, roster.path.read_bytes())


def kept(root: Path, service: str, assignment: str) -> Roster | None:
    paths = (root / FOLDER / f"{service}-{assignment}.csv", root / FOLDER / f"{service}.csv")
    return next((read(path) for path in paths if path.exists()), None)
