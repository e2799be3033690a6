"""Put the files of a Canvas or Moodle download where nbgrader looks for them, and overwrite nothing.

nbgrader's own zip_collect goes by file names alone, and students rename their notebooks.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from nbgrader.coursedir import CourseDirectory

from ..system import files
from ..system.errors import InputError
from ..system.language import tr
from . import recognising
from .downloads import File
from .people import matching, register, rosters, senders
from .people.person import MOODLE, Person
from .recognising import Upload

_CODE = (".cu", ".cuh", ".h", ".hpp", ".py")  # A notebook may include or import these.


@dataclass
class Outcome:
    placed: list[tuple[File, Path]] = field(default_factory=list)
    already_there: list[File] = field(default_factory=list)
    unplaced: list[tuple[File, str]] = field(default_factory=list)
    late: set[str] = field(default_factory=set)
    assignments: set[str] = field(default_factory=set)
    moves: list[tuple[str, str, str]] = field(default_factory=list)  # An assignment, and its old and new student.
    lacks_a_worksheet: bool = False  # Whether Moodle's would answer a question about who someone is.


def _write(file: File, target: Path, outcome: Outcome) -> None:
    try:
        if not target.exists():
            files.write_whole(target, file.data)
            outcome.placed.append((file, target))
        elif target.read_bytes() == file.data:
            outcome.already_there.append(file)
        else:
            reason = tr(
                "{target} is different, and was kept. To grade this one, move that away and collect again.",
                target=target,
            )
            outcome.unplaced.append((file, reason))
    except OSError as error:
        outcome.unplaced.append((file, tr("Cannot write {target}: {cause}.", target=target, cause=error.strerror)))


def _write_versions(versions: list[File], target: Path, outcome: Outcome) -> None:
    """Only the instructor can choose among them. Until then the folder makes the student NOT GRADED."""
    if target.exists() and target.read_bytes() in (file.data for file in versions):
        outcome.already_there += versions
        return
    for number, file in enumerate(versions, 1):
        beside, attempt = target.with_stem(f"{target.stem}.version-{number}"), Outcome()
        _write(file, beside, attempt)
        reason = tr(
            "The student has {count} versions. This is {path}. Rename one of them to {name}.",
            count=len(versions),
            path=beside,
            name=target.name,
        )
        outcome.unplaced += attempt.unplaced or [(file, reason)]


@dataclass
class _Sorted:
    notebooks: list[tuple[File, Upload, str, str]] = field(default_factory=list)  # With the assignment and the name.
    code: list[tuple[File, Upload]] = field(default_factory=list)


def _sort(download: Iterable[File], releases: recognising.Releases, outcome: Outcome) -> _Sorted:
    found = _Sorted()
    for file in download:
        if file.trouble:
            outcome.unplaced.append((file, file.trouble))
        elif not (upload := recognising.upload(file.parts)):
            outcome.unplaced.append(
                (file, tr("Its name is neither Canvas's nor Moodle's, so it does not say whose it is."))
            )
        elif released := releases.identify(upload.name, file.data):
            found.notebooks.append((file, upload, *released))
        elif upload.name.endswith(_CODE):
            found.code.append((file, upload))
        else:
            outcome.unplaced.append((file, tr("It is not one of the notebooks that this course has released.")))
    return found


def _write_all(
    found: _Sorted, people: dict[Upload, Person], matches: matching.Matches, course: CourseDirectory, outcome: Outcome
) -> None:
    notebooks: dict[Path, list[File]] = {}
    folders: dict[tuple[str, str], set[Path]] = {}
    for file, upload, assignment, name in found.notebooks:
        if not (student := matches.students.get(people[upload])):
            outcome.unplaced.append((file, matches.questions[people[upload]]))
            outcome.lacks_a_worksheet |= upload.kind == MOODLE and not people[upload].is_on_roster
            continue
        folder = Path(course.format_path(course.submitted_directory, student, assignment))
        notebooks.setdefault(folder / name, []).append(file)
        folders.setdefault(upload.sender, set()).add(folder)
        outcome.assignments.add(assignment)
        if upload.is_late:
            outcome.late.add(student)
    for target, copies in notebooks.items():
        versions = list({file.data: file for file in copies}.values())
        if len(versions) == 1:
            _write(versions[0], target, outcome)
        else:
            _write_versions(versions, target, outcome)
    for file, upload in found.code:
        if upload.sender not in folders:
            outcome.unplaced.append((file, tr("No notebook of this student's was placed.")))
        for folder in folders.get(upload.sender, ()):
            _write(file, folder / upload.name, outcome)


def place(
    download: Iterable[File], course: CourseDirectory, roster: rosters.Roster | None, answers: matching.Answers
) -> Outcome:
    releases, outcome = recognising.Releases(course), Outcome()
    if not releases.notebooks:
        raise InputError(tr("This course has released nothing yet. Run `nbgrader generate_assignment NAME` first."))
    found = _sort(download, releases, outcome)
    counts = Counter(assignment for _, _, assignment, _ in found.notebooks)
    usual = max(counts, key=counts.__getitem__, default="")  # A few students hand in another week's notebook.
    roster = roster if usual else None
    with register.opened(course) as students:
        if roster:
            roster.is_for(usual)
            senders.require_own_worksheet(roster, usual, students, is_confirmed=True)
        handed_in = ((upload, assignment, name, file.data) for file, upload, assignment, name in found.notebooks)
        people = senders.of(handed_in, roster)
        everyone = dict.fromkeys([*(roster.people if roster else []), *people.values()])
        matches = matching.match(students, list(everyone), answers)
        outcome.moves = matches.moves
        if roster:
            rosters.keep(roster, Path(course.root), usual)
        _write_all(found, people, matches, course, outcome)
        students.name_in_gradebook()
    outcome.lacks_a_worksheet &= not (roster and roster.numbers)
    return outcome
