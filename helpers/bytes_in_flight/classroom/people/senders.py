"""Turn the files' names in a download into people, and join them with the rows of a roster."""

from collections.abc import Iterable, Mapping

from ...system.errors import InputError
from ...system.language import Message, tr
from .person import (
    CANVAS,
    CANVAS_ANONYMOUS,
    CANVAS_FILE,
    MOODLE,
    HandedIn,
    Person,
    SubmissionId,
    canvas_account,
    name_key,
    split_name,
)
from .register import BLIND_NAME, Register
from .rosters import Roster
from .uploads import Upload


def _person(upload: Upload, blind_name: str) -> Person:
    person = Person(label=upload.numbered, short_id=upload.numbered)
    if upload.kind == CANVAS:
        person.accounts.add(canvas_account(upload.number))
    is_blind = upload.kind == MOODLE and name_key(upload.student) in (name_key(BLIND_NAME), name_key(blind_name))
    if upload.student and not is_blind:
        person.first, person.last = split_name(upload.student)
        person.name_keys = {name_key(upload.student)} - {""}
        person.short_id = upload.student if upload.kind == MOODLE else upload.numbered
    return person


def of(notebooks: Iterable[tuple[Upload, HandedIn]], roster: Roster | None) -> dict[Upload, Person]:
    """The person who sent each upload."""
    people: dict[tuple[str, str], Person] = {}
    senders = {}
    blind_name = roster.word_for_participant if roster else BLIND_NAME
    for upload, notebook in notebooks:
        person = senders[upload] = people.setdefault(upload.sender, _person(upload, blind_name))
        person.notebooks.append(notebook)
        if upload.kind in (MOODLE, CANVAS_ANONYMOUS):
            person.submission_ids.add(SubmissionId(notebook.assignment, upload.kind, upload.number))
        if upload.file_number:  # It stays the same when Canvas reveals who handed the file in.
            person.submission_ids.add(SubmissionId(notebook.assignment, CANVAS_FILE, upload.file_number))
    return _join(senders, roster) if roster else senders


def _row(upload: Upload, sender: Person, roster: Roster) -> Person | None:
    """The sender's row. Where a Moodle student should have one and has none, the sender gets a doubt."""
    if upload.kind != MOODLE:
        return next((row for row in roster.people if row.accounts & sender.accounts), None)
    if roster.numbers:
        rows = [row for row, number in zip(roster.people, roster.numbers, strict=True) if number == upload.number]
        rows = [row for row in rows if row.could_have_the_name_of(sender)]
    elif not sender.name_keys:
        return None
    else:
        rows = [row for row in roster.people if row.name_keys & sender.name_keys]
    if len(rows) == 1:
        return rows[0]
    sender.doubt = Message(
        "{path} has several students of this name. The assignment's grading worksheet tells them apart."
        if rows
        else "This student is not in {path}.",
        path=roster.path,
    )
    return None


def require_own_worksheet(roster: Roster, assignment: str, register: Register, is_confirmed: bool) -> None:
    """Refuse another assignment's worksheet. Moodle would accept it, and put these marks into that assignment.

    `is_confirmed` says that a download has the same numbers, as when late work has a Moodle assignment of its own.
    """
    rows = dict(zip(roster.numbers, roster.people, strict=False))
    numbered = [
        (one, student) for student in register.students.values() for one in student.submission_ids if one.kind == MOODLE
    ]
    fitting = {
        submission_id.assignment
        for submission_id, student in numbered
        if submission_id.value in rows and rows[submission_id.value].could_have_the_name_of(student)
    }
    names = {name for row in rows.values() for name in row.name_keys}
    has_other_numbers = any(
        submission_id.assignment == assignment and student.name_keys & names for submission_id, student in numbered
    )
    if assignment not in fitting and (fitting or (has_other_numbers and not is_confirmed)):
        raise InputError(
            tr(
                "{path} is not the grading worksheet of {assignment}. Moodle numbers the students afresh for each "
                "assignment, so download that assignment's own.",
                path=roster.path,
                assignment=assignment,
            )
        )


def _join(senders: Mapping[Upload, Person], roster: Roster) -> dict[Upload, Person]:
    """Each upload's person, who is their row of the roster if they have one."""
    services = {MOODLE if upload.kind == MOODLE else CANVAS for upload in senders}
    if services and roster.service not in services:
        raise InputError(tr("{path} is not from the same service as the download.", path=roster.path))
    rows = {sender: _row(upload, sender, roster) for upload, sender in senders.items()}
    if roster.numbers and rows and not any(rows.values()):
        raise InputError(
            tr(
                "Nobody in the download is in {path}. Moodle numbers the students afresh for each assignment, "
                "so give this assignment's own grading worksheet.",
                path=roster.path,
            )
        )
    joined: dict[Person, Person] = {}
    for sender, row in rows.items():
        if row and not sender.accounts and list(rows.values()).count(row) > 1:
            sender.doubt = Message("Two students in the download fit one row of {path}.", path=roster.path)
        elif row:
            if sender.name_keys:
                row.label, row.short_id = sender.label, sender.short_id
            if not row.name_keys:
                row.first, row.last = sender.first, sender.last
            row.merge_from(sender)
            row.notebooks += sender.notebooks
            joined[sender] = row
    return {upload: joined.get(sender, sender) for upload, sender in senders.items()}
