"""Gather one assignment's marks for Canvas or Moodle, and say whose are left out and why."""

from dataclasses import dataclass
from pathlib import Path

from nbgrader.api import Gradebook
from nbgrader.coursedir import CourseDirectory

from ..system.errors import InputError, unknown
from ..system.language import later, tr
from . import export, import_files, strays
from .people import matching, register, rosters, senders
from .people.person import CANVAS, CANVAS_ANONYMOUS, Person, spelling
from .people.rosters import Roster


@dataclass(frozen=True)
class Returned:
    sheet: import_files.Sheet
    out_of: float  # In the course. The service may have another maximum.
    left_out: dict[str, str]  # Why, for each student who handed in work.
    moves: list[tuple[str, str, str]]


def _roster(root: Path, service: str, assignment: str, given: Roster | None) -> Roster | None:
    roster = given or rosters.kept(root, service, assignment)
    if roster and roster.service != service:
        raise InputError(tr("{path} was not exported by {service}.", path=roster.path, service=service.capitalize()))
    if not roster and service != CANVAS:
        raise InputError(
            tr(
                "Moodle takes the marks in its own grading worksheet. Turn on Offline grading worksheet in the "
                "assignment's settings, download it from the submissions, and give it with --roster."
            )
        )
    return roster


def _student_of(person: Person, roster: Roster, students: register.Register, matches: matching.Matches) -> str:
    """Whose work a row stands for, if anyone's. Moodle's number says so even where the name leaves a doubt."""
    holders = [one for one, student in students.students.items() if person.shared_tickets(student)]
    student = matches.students.get(person) or (holders[0] if len(holders) == 1 else "")
    # An earlier release put namesakes' work under their bare name, so this week's may be the other one's.
    has_namesake = any(other is not person and other.spellings & person.spellings for other in roster.people)
    is_shown = student in holders or person in matches.answered
    return "" if has_namesake and spelling(student) in person.spellings and not is_shown else student


def _why_unknown(student_id: str, students: register.Register, matches: matching.Matches, service: str) -> str:
    student = students.students[student_id]
    for person, question in matches.questions.items():
        if person.spellings & student.spellings or person.tickets & student.tickets:
            return f"{person.label}: {question}"
    if service == CANVAS and any(ticket.kind == CANVAS_ANONYMOUS for ticket in student.tickets):
        return tr(
            "Canvas imports no score while an assignment is anonymous. Post its grades there, download the "
            "submissions again and give them to `bif collect`: the marks then move to the students' names."
        )
    return tr(
        "No row of a roster is known to be this student's. Collect their download again with --roster, or add "
        "{option}, where NUMBER is the row's ID, participant number or email address.",
        option=matching.option("NUMBER", student_id),
    )


def gather(
    course: CourseDirectory, service: str, name: str, given: Roster | None, answers: matching.Answers, column: str
) -> Returned:
    with Gradebook(course.db_url, course.course_id) as gradebook:
        assignments = {assignment.name: assignment for assignment in gradebook.assignments}
        if not assignments:
            raise InputError(tr("This course has released nothing yet. Run `nbgrader generate_assignment NAME` first."))
        if name not in assignments:
            raise unknown(later("assignment"), name, assignments)
        roster, students = _roster(Path(course.root), service, name, given), register.Register(course, gradebook)
        if roster:
            roster.is_for(name)
            senders.require_own_worksheet(roster, name, students, is_confirmed=False)
            known = {ticket for student in students.students.values() for ticket in student.tickets}
            for person in roster.people:  # Only a download shows for certain which assignment a number belongs to.
                person.tickets &= known
        matches = matching.match(students, roster.people if roster else [], answers)
        students.name_in_gradebook()
        if given:
            rosters.keep(given, Path(course.root), name)
        rows = list(export.rows(gradebook, course, assignments[name], list(strays.find(course))))
        final = {row["student_id"]: row["score"] for row in rows if row["status"] == export.GRADED}
        scores = import_files.Scores(name, assignments[name].max_score, final)
    if roster is None or service == CANVAS:
        sheet = import_files.for_canvas(scores, students.students, roster, column)
    else:
        by_row = [_student_of(person, roster, students, matches) for person in roster.people]
        if roster.numbers:
            sheet = import_files.for_moodles_worksheet(scores, by_row, roster)
        else:
            sheet = import_files.for_moodles_gradebook(scores, by_row, roster, column)
    reasons = {
        export.NOT_GRADED: tr("It is not graded. `nbgrader autograde` says why."),
        export.BY_HAND: tr("A part of it needs manual marking."),
    }
    left_out = {row["student_id"]: reasons[row["status"]] for row in rows if row["status"] in reasons}
    for student in sorted(set(final) - sheet.students):
        left_out[student] = sheet.refused.get(student) or _why_unknown(student, students, matches, service)
    return Returned(sheet, scores.out_of, left_out, matches.moves)
