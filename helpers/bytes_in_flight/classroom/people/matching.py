"""Find each person of a download or a roster among the course's students.

The surest evidence is used first: the instructor's own answer, then an account, then a ticket, and last the name.
A name counts only where a roster or the instructor has said that nobody else has it.
"""

import collections
import itertools
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...system.errors import InputError
from ...system.language import listed, sentences, tr
from .person import MOODLE, Person, account
from .register import Register, Student


@dataclass(frozen=True)
class Answers:
    """What the instructor has said."""

    students: Sequence[str] = ()  # Each is WHO=ID. WHO is a person's label, or only its number.
    names_are_unique: bool = False


@dataclass
class Matches:
    students: dict[Person, str] = field(default_factory=dict)
    questions: dict[Person, str] = field(default_factory=dict)
    answered: set[Person] = field(default_factory=set)  # The instructor said who these are.
    moves: list[tuple[str, str, str]] = field(default_factory=list)  # An assignment, and its old and new student.


def _are_distinct(one: Person, other: Person) -> bool:
    """Two rows of a roster are two people, and so are two numbers in one Moodle assignment."""
    on_one_list = (one.is_on_roster and other.is_on_roster) or bool(one.numbered_in() & other.numbered_in())
    return one is not other and on_one_list


def option(who: str, student: str) -> str:
    return f"--student {shlex.quote(f'{who}={student}')}"


def _named(answers: Answers, people: Sequence[Person]) -> dict[Person, str]:
    """The id that the instructor has given each person. A name may itself hold an equals sign."""
    named = {}
    for answer in answers.students:
        ways = (
            (person, who) for person in people for who in (person.label, person.label.rpartition("_")[2], person.email)
        )
        meant = {person: answer.removeprefix(f"{who}=") for person, who in ways if who and answer.startswith(f"{who}=")}
        if len(meant) != 1:
            raise InputError(
                tr("--student {answer!r} does not name one person of the download or the roster.", answer=answer)
            )
        ((person, student_id),) = meant.items()
        if student_id != student_id.strip(" .") or not student_id or "/" in student_id or not student_id.isprintable():
            raise InputError(
                tr("{student!r} cannot be a folder's name. Try {other!r}.", student=student_id, other=person.label)
            )
        named[person] = student_id
    return named


class _Matcher:
    def __init__(self, register: Register, people: Sequence[Person], answers: Answers) -> None:
        self._students, self._work = register.students, register.work
        self._people, self._answers, self._named = people, answers, _named(answers, people)
        self._matched: dict[str, list[Person]] = collections.defaultdict(list)
        self.found = Matches(answered=set(self._named))
        known = {ticket for student in self._students.values() for ticket in student.tickets}
        # Where some numbers are known already, the rest come from the same assignment in Moodle.
        self._numbered_as_before = {ticket.assignment for one in people for ticket in one.tickets & known}

    def _is_another(self, student_id: str, person: Person) -> bool:
        canvas_ids = {self._students[student_id].canvas_id, person.canvas_id} - {""}
        return len(canvas_ids) > 1 or any(_are_distinct(person, other) for other in self._matched[student_id])

    def _owners(self, person: Person) -> list[str]:
        """Those with one of the person's accounts. An id that is that account comes first: a hub will use it again."""
        found = [one for one, student in self._students.items() if person.accounts & {account(one), *student.accounts}]
        found = [one for one in found if not self._is_another(one, person)]
        return sorted(found, key=lambda one: (account(one) not in person.accounts, not self._work.assignments(one)))

    def _holders(self, person: Person) -> list[str]:
        found = [one for one, student in self._students.items() if person.shared_tickets(student)]
        return [] if person.canvas_id and len(found) > 1 else found  # A file that several handed in is nobody's sign.

    def _has_namesake(self, person: Person) -> bool:
        return any(person.spellings & other.spellings and _are_distinct(person, other) for other in self._people)

    def _moves(self, person: Person, student_id: str) -> list[tuple[str, str]]:
        """Each assignment of this person's that another id has, and that id."""
        moves = {(name, one) for one in self._owners(person) for name in self._work.assignments(one)}
        for one in self._holders(person):
            theirs = {ticket.assignment for ticket in person.shared_tickets(self._students[one])}
            moves |= {(name, one) for name in theirs & self._work.assignments(one)}
        return sorted((name, one) for name, one in moves if one != student_id)

    def _gather_work(self, person: Person, student_id: str) -> bool:
        for assignment, other in self._moves(person, student_id):
            if self._work.clashes(assignment, other, student_id):
                self.found.questions[person] = tr(
                    "{one} and {other} are one student's work. Move away the one that should not count, "
                    "and run this again.",
                    one=self._work.folder(other, assignment),
                    other=self._work.folder(student_id, assignment),
                )
                return False
            self._work.move(assignment, other, student_id)
            self.found.moves.append((assignment, other, student_id))
            tickets = {ticket for ticket in self._students[other].tickets if ticket.assignment == assignment}
            for stays in self._matched[other]:  # A namesake who shared that id keeps their own number.
                tickets -= stays.tickets if _are_distinct(person, stays) else set()
            self._students[other].tickets -= tickets
            self._students[student_id].tickets |= tickets
        return True

    def _bind(self, person: Person, student_id: str) -> None:
        owners, holders = set(self._owners(person)), set(self._holders(person))
        student = self._students.setdefault(student_id, Student())
        if not self._gather_work(person, student_id):
            return
        for other in (owners | holders) - {student_id}:
            self._students[other].tickets -= person.tickets
            is_someone_else = other not in owners and (self._students[other].accounts or self._matched[other])
            if not is_someone_else and not self._work.assignments(other):
                former = self._students.pop(other)
                student.learn(former)
                if not student.last:
                    student.first, student.last = former.first, former.last
                self._work.forget(other)
                for earlier in self._matched.pop(other, []):
                    self.found.students[earlier] = student_id
        student.learn(person)
        if person.last and (person.is_on_roster or not student.last):
            student.first, student.last = person.first, person.last
        if person.is_on_roster:
            student.has_unique_name = not self._has_namesake(person)
        self._matched[student_id].append(person)
        self.found.students[person] = student_id

    def _new_id(self, person: Person) -> str:
        taken = {one.casefold() for one in self._students}
        first_choices = [person.label] if self._has_namesake(person) else [person.short_id, person.label]
        choices = itertools.chain(first_choices, (f"{person.label}-{count}" for count in itertools.count(2)))
        return next(one for one in choices if one and one.casefold() not in taken)

    def _ask(self, person: Person, reason: str, candidates: Sequence[str]) -> None:
        choices = [option(person.label, one) for one in candidates]
        self.found.questions[person] = sentences(
            reason,
            tr("If it is a student whom the course knows, add the option for them: {options}.", options=listed(choices))
            if choices
            else "",
            tr("If it is a new student, add {option}.", option=option(person.label, self._new_id(person))),
        )

    def recognise_files(self, person: Person) -> None:
        """A course from an earlier release has no tickets, but a file that it placed shows whose the ticket is."""
        for assignment, name, data in person.notebooks:
            tickets = {one for one in person.tickets if one.assignment == assignment and one.kind == MOODLE}
            if not tickets or any(tickets & student.tickets for student in self._students.values()):
                continue
            for student_id, student in self._students.items():
                could_be = student.spellings & person.spellings or not student.spellings
                if could_be and assignment not in student.numbered_in():
                    path = self._work.folder(student_id, assignment) / name
                    if path.is_file() and path.read_bytes() == data:
                        student.tickets |= tickets
                        break

    def by_answer(self, person: Person) -> None:
        if student_id := self._named.get(person):
            if student_id in self._students and any(_are_distinct(person, one) for one in self._matched[student_id]):
                self._ask(person, tr("{student!r} has been named for two people.", student=student_id), [])
            else:
                self._bind(person, student_id)

    def by_account(self, person: Person) -> None:
        if owners := self._owners(person):
            self._bind(person, owners[0])

    def by_ticket(self, person: Person) -> None:
        """An anonymous student whose name is now known is looked for by that name, and their work follows."""
        holders = [one for one in self._holders(person) if not self._is_another(one, person)]
        holders = [one for one in holders if self._students[one].spellings or not person.spellings]
        if holders:
            self._bind(person, holders[0])

    def _candidates(self, person: Person) -> list[str]:
        if person.canvas_id and not person.is_on_roster:  # Canvas's id is certain, and its files' names are not.
            return []
        numbered = person.numbered_in() & self._numbered_as_before
        return [
            one
            for one, student in self._students.items()
            if student.spellings & person.spellings
            and not self._is_another(one, person)
            and not numbered & student.numbered_in()
        ]

    def _name_is_enough(self, person: Person, student: Student) -> bool:
        if self._has_namesake(person):
            return False
        if person.is_on_roster:
            has_other_address = bool(person.email and student.email) and person.email != student.email
            return self._answers.names_are_unique or not has_other_address
        has_other_number = bool(person.numbered_in() & student.numbered_in())
        return self._answers.names_are_unique or (student.has_unique_name and not has_other_number)

    def by_name(self, person: Person) -> None:
        candidates = self._candidates(person)
        if person.doubt:
            self._ask(
                person, person.doubt, [one for one, s in self._students.items() if s.spellings & person.spellings]
            )
        elif not candidates:
            self._bind(person, self._new_id(person))
        elif len(candidates) == 1 and self._name_is_enough(person, self._students[candidates[0]]):
            self._bind(person, candidates[0])
        else:
            reason = tr(
                "The name alone does not tell whether this is {students}.", students=listed(map(repr, candidates))
            )
            self._ask(person, reason, candidates)
        if self._has_namesake(person):
            for one in candidates:
                self._students[one].has_unique_name = False


def match(register: Register, people: Sequence[Person], answers: Answers) -> Matches:
    """The register learns all that is found. Work that it had under a second id moves to the first, with its marks."""
    matcher = _Matcher(register, people, answers)
    for step in (matcher.recognise_files, matcher.by_answer, matcher.by_account, matcher.by_ticket, matcher.by_name):
        for person in people:
            if person not in matcher.found.students and person not in matcher.found.questions:
                step(person)
    register.save()
    return matcher.found
