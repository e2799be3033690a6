"""Put the files of a Canvas or Moodle download where nbgrader looks for them, and overwrite nothing.

nbgrader's own zip_collect goes by file names alone, and students rename their notebooks.
"""

import shlex
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from nbgrader.coursedir import CourseDirectory

from ...catalog.document import Document, Shown
from ...system import files
from ...system.errors import InputError
from ...system.language import Listed, Message, Words, tr
from .. import folders
from ..people import matching, register, rosters, senders, uploads
from ..people.person import MOODLE, HandedIn, Person
from ..people.uploads import Upload
from ..releases import Releases
from .downloads import DownloadedFile

_CODE = (".cu", ".cuh", ".h", ".hpp", ".py")  # A notebook may include or import these.
_NEEDS_A_WORKSHEET = Message(
    "Moodle numbers the students afresh for each assignment. To tell who is who, give this assignment's "
    "grading worksheet with --roster. If no two students in the class share a name, add --unique-names."
)


@dataclass(repr=False)
class Placement(Shown):
    """What `bif collect` did with each file of a download."""

    root: Path  # The course's folder.
    placed: list[tuple[DownloadedFile, Path]] = field(default_factory=list)
    already_there: list[DownloadedFile] = field(default_factory=list)
    unplaced: list[tuple[DownloadedFile, Words]] = field(default_factory=list)  # Each with the reason.
    late: set[str] = field(default_factory=set)
    assignments: set[str] = field(default_factory=set)
    moves: list[matching.Move] = field(default_factory=list)
    lacks_a_worksheet: bool = False  # Whether Moodle's grading worksheet would show who an unknown student is.

    def document(self) -> Document:
        lines: list[Words] = [*self.moves]
        lines += [f"{file} -> {target.relative_to(self.root)}" for file, target in self.placed]
        lines += [Message("NOT PLACED: {file}. {reason}", file=file, reason=reason) for file, reason in self.unplaced]
        if self.lacks_a_worksheet:
            lines.append(_NEEDS_A_WORKSHEET)
        if self.late:
            late = Listed(*sorted(self.late))
            lines.append(Message("Canvas marks as late: {students}. No penalty is applied.", students=late))
        counts = {"placed": len(self.placed), "there": len(self.already_there), "unplaced": len(self.unplaced)}
        lines.append(Message("Placed: {placed}. Already there: {there}. Not placed: {unplaced}.", **counts))
        for assignment in sorted(self.assignments):
            lines.append(Message("Next: nbgrader autograde {assignment}", assignment=shlex.quote(assignment)))
        return Document(lines)


def _write(file: DownloadedFile, target: Path, placement: Placement) -> None:
    try:
        if not target.exists():
            files.write_whole(target, file.data)
            placement.placed.append((file, target))
        elif target.read_bytes() == file.data:
            placement.already_there.append(file)
        else:
            reason = Message(
                "{target} is different, and was kept. To grade this one, move that away and collect again.",
                target=target,
            )
            placement.unplaced.append((file, reason))
    except OSError as error:
        reason = Message("Cannot write {target}: {cause}.", target=target, cause=error.strerror)
        placement.unplaced.append((file, reason))


def _write_versions(versions: list[DownloadedFile], target: Path, placement: Placement) -> None:
    """Write a student's different versions side by side. The student is NOT GRADED until the instructor chooses."""
    if target.exists() and target.read_bytes() in (file.data for file in versions):
        placement.already_there += versions
        return
    for number, file in enumerate(versions, 1):
        beside, attempt = target.with_stem(f"{target.stem}.version-{number}"), Placement(placement.root)
        _write(file, beside, attempt)
        reason = Message(
            "The student has {count} versions. This is {path}. Rename one of them to {name}.",
            count=len(versions),
            path=beside,
            name=target.name,
        )
        placement.unplaced += attempt.unplaced or [(file, reason)]


@dataclass
class _Submissions:
    """The files of a download that can be placed."""

    notebooks: list[tuple[DownloadedFile, Upload, HandedIn]] = field(default_factory=list)
    code: list[tuple[DownloadedFile, Upload]] = field(default_factory=list)


def _recognise(download: Iterable[DownloadedFile], releases: Releases, placement: Placement) -> _Submissions:
    found = _Submissions()
    for file in download:
        if file.problem:
            placement.unplaced.append((file, file.problem))
        elif not (upload := uploads.parse(file.parts)):
            reason = Message("Its name is neither Canvas's nor Moodle's, so it does not say whose it is.")
            placement.unplaced.append((file, reason))
        elif released := releases.identify(upload.name, file.data):
            found.notebooks.append((file, upload, HandedIn(*released, file.data)))
        elif upload.name.endswith(_CODE):
            found.code.append((file, upload))
        else:
            placement.unplaced.append((file, Message("It is not one of the notebooks that this course has released.")))
    return found


def _write_all(
    found: _Submissions,
    people: dict[Upload, Person],
    matches: matching.Matches,
    course: CourseDirectory,
    placement: Placement,
) -> None:
    notebooks: dict[Path, list[DownloadedFile]] = {}
    folders_by_sender: dict[tuple[str, str], set[Path]] = {}
    for file, upload, (assignment, name, _) in found.notebooks:
        if not (student := matches.students.get(people[upload])):
            placement.unplaced.append((file, matches.questions[people[upload]]))
            placement.lacks_a_worksheet |= upload.kind == MOODLE and not people[upload].is_on_roster
            continue
        folder = folders.submitted(course, student, assignment)
        notebooks.setdefault(folder / name, []).append(file)
        folders_by_sender.setdefault(upload.sender, set()).add(folder)
        placement.assignments.add(assignment)
        if upload.is_late:
            placement.late.add(student)
    for target, copies in notebooks.items():
        versions = list({file.data: file for file in copies}.values())
        if len(versions) == 1:
            _write(versions[0], target, placement)
        else:
            _write_versions(versions, target, placement)
    for file, upload in found.code:
        if upload.sender not in folders_by_sender:
            placement.unplaced.append((file, Message("No notebook of this student's was placed.")))
        for folder in folders_by_sender.get(upload.sender, ()):
            _write(file, folder / upload.name, placement)


def place(
    download: Iterable[DownloadedFile],
    course: CourseDirectory,
    roster: rosters.Roster | None,
    answers: matching.InstructorAnswers,
) -> Placement:
    """Place a download, and record in the course's register whatever it shows about the students."""
    releases, placement = Releases(course), Placement(Path(course.root))
    if not releases.notebooks:
        raise InputError(tr("This course has released nothing yet. Run `nbgrader generate_assignment NAME` first."))
    found = _recognise(download, releases, placement)
    counts = Counter(notebook.assignment for _, _, notebook in found.notebooks)
    main_assignment = max(counts, key=counts.__getitem__, default="")  # A few students hand in another week's notebook.
    roster = roster if main_assignment else None
    with register.opened(course) as students:
        if roster:
            roster.assign_to(main_assignment)
            senders.require_own_worksheet(roster, main_assignment, students, is_confirmed=True)
        people = senders.of(((upload, notebook) for _, upload, notebook in found.notebooks), roster)
        everyone = dict.fromkeys([*(roster.people if roster else []), *people.values()])
        matches = matching.match(students, list(everyone), answers)
        placement.moves = matches.moves
        if roster:
            rosters.keep(roster, Path(course.root), main_assignment)
        _write_all(found, people, matches, course, placement)
        students.name_in_gradebook()
    placement.lacks_a_worksheet &= not (roster and roster.numbers)
    return placement
