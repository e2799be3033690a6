"""Find each person of a download or a roster among the course's students.

The surest evidence is used first: the instructor's own answer, then an account, then a submission id, and last the
name. A name counts only where a roster or the instructor has said that nobody else has it.
"""

import collections
import itertools
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...system.errors import InputError
from ...system.language import Listed, Message, Phrase, Sentences, Words, tr
from .person import MOODLE, Person, account
from .register import Register, Student


@dataclass(frozen=True)
class InstructorAnswers:
    """What the instructor has said."""

    students: Sequence[str] = ()  # Each is WHO=ID. WHO is a person's label, or only its number.
    names_are_unique: bool = False


@dataclass(frozen=True)
class Move(Phrase):
    """Work that was found under the wrong id, and was moved to the right one."""

    assignment: str
    old: str
    new: str

    def __str__(self) -> str:
        return tr("{assignment} of {old!r} belongs to {new!r}, and has moved there with its marks.", **vars(self))


@dataclass
class Matches:
    """For each person, either their id in the course or a question for the instructor."""

    students: dict[Person, str] = field(default_factory=dict)
    questions: dict[Person, Words] = field(default_factory=dict)
    answered: set[Person] = field(default_factory=set)  # The instructor said who these are.
    moves: list[Move] = field(default_factory=list)


def _are_distinct(one: Person, other: Person) -> bool:
    """Two rows of a roster are two people, and so are two numbers in one Moodle assignment."""
    on_one_list = (one.is_on_roster and other.is_on_roster) or bool(one.numbered_in() & other.numbered_in())
    return one is not other and on_one_list


def option(who: str, student: str) -> str:
    return f"--student {shlex.quote(f'{who}={student}')}"


def _named_by_instructor(answers: InstructorAnswers, people: Sequence[Person]) -> dict[Person, str]:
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


class _StudentMatcher:
    def __init__(self, register: Register, people: Sequence[Person], answers: InstructorAnswers) -> None:
        self._students, self._work = register.students, register.work
        self._people, self._answers, self._named_by_instructor = people, answers, _named_by_instructor(answers, people)
        self._matched: dict[str, list[Person]] = collections.defaultdict(list)
        self.found = Matches(answered=set(self._named_by_instructor))
        self._register, known = register, register.submission_ids()
        # Where some numbers are known already, the rest come from the same assignment in Moodle.
        self._numbered_as_before = {one.assignment for person in people for one in person.submission_ids & known}

    def _is_someone_else(self, student_id: str, person: Person) -> bool:
        canvas_ids = {self._students[student_id].canvas_id, person.canvas_id} - {""}
        return len(canvas_ids) > 1 or any(_are_distinct(person, other) for other in self._matched[student_id])

    def _with_account(self, person: Person) -> list[str]:
        """The students with one of this person's accounts. An id that is itself the account comes first.

        JupyterHub will hand in under that id again, so it is the one to keep.
        """
        found = [one for one, student in self._students.items() if person.accounts & {account(one), *student.accounts}]
        found = [one for one in found if not self._is_someone_else(one, person)]
        return sorted(found, key=lambda one: (account(one) not in person.accounts, not self._work.assignments(one)))

    def _with_submission_id(self, person: Person) -> list[str]:
        found = [one for one, student in self._students.items() if person.shared_submission_ids(student)]
        return [] if person.canvas_id and len(found) > 1 else found  # A group's file identifies none of them.

    def _has_namesake(self, person: Person) -> bool:
        return any(person.name_keys & other.name_keys and _are_distinct(person, other) for other in self._people)

    def _moves(self, person: Person, student_id: str) -> list[tuple[str, str]]:
        """Each assignment of this person's that another id has, and that id."""
        moves = {(name, one) for one in self._with_account(person) for name in self._work.assignments(one)}
        for one in self._with_submission_id(person):
            theirs = {submission_id.assignment for submission_id in person.shared_submission_ids(self._students[one])}
            moves |= {(name, one) for name in theirs & self._work.assignments(one)}
        return sorted((name, one) for name, one in moves if one != student_id)

    def _move_work(self, person: Person, student_id: str) -> bool:
        """Move the person's work from other ids to this one. Returns False, and asks, if two versions clash."""
        for assignment, other in self._moves(person, student_id):
            if self._work.clashes(assignment, other, student_id):
                self.found.questions[person] = Message(
                    "{one} and {other} are one student's work. Move away the one that should not count, "
                    "and run this again.",
                    one=self._work.folder(other, assignment),
                    other=self._work.folder(student_id, assignment),
                )
                return False
            self._work.move(assignment, other, student_id)
            self.found.moves.append(Move(assignment, other, student_id))
            moved = self._students[other].submission_ids_in(assignment)
            for namesake in self._matched[other]:  # A namesake who shared that id keeps their own number.
                if _are_distinct(person, namesake):
                    moved -= namesake.submission_ids
            self._students[other].submission_ids -= moved
            self._students[student_id].submission_ids |= moved
        return True

    def _identify(self, person: Person, student_id: str) -> None:
        """Record that the person is this student, and merge into it any other id that turns out to be theirs."""
        owners, holders = set(self._with_account(person)), set(self._with_submission_id(person))
        student = self._students.setdefault(student_id, Student())
        if not self._move_work(person, student_id):
            return
        for other in (owners | holders) - {student_id}:
            self._students[other].submission_ids -= person.submission_ids
            is_someone_else = other not in owners and (self._students[other].accounts or self._matched[other])
            if not is_someone_else and not self._work.assignments(other):
                former = self._students.pop(other)
                student.merge_from(former)
                if not student.last:
                    student.first, student.last = former.first, former.last
                self._work.forget(other)
                for earlier in self._matched.pop(other, []):
                    self.found.students[earlier] = student_id
        student.merge_from(person)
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

    def _ask(self, person: Person, reason: Words, candidates: Sequence[str]) -> None:
        options = Listed(*(option(person.label, one) for one in candidates))
        known = Message(
            "If it is a student whom the course knows, add the option for them: {options}.", options=options
        )
        new = Message("If it is a new student, add {option}.", option=option(person.label, self._new_id(person)))
        self.found.questions[person] = Sentences(reason, known if candidates else "", new)

    def recognise_files(self, person: Person) -> None:
        """Give a Moodle number to the student who already has the very same file.

        A course from an earlier release recorded no numbers.
        """
        for assignment, name, data in person.notebooks:
            numbers = {one for one in person.submission_ids_in(assignment) if one.kind == MOODLE}
            if not numbers or numbers & self._register.submission_ids():
                continue
            for student_id, student in self._students.items():
                could_be = student.name_keys & person.name_keys or not student.name_keys
                if could_be and assignment not in student.numbered_in():
                    path = self._work.folder(student_id, assignment) / name
                    if path.is_file() and path.read_bytes() == data:
                        student.submission_ids |= numbers
                        break

    def by_answer(self, person: Person) -> None:
        if student_id := self._named_by_instructor.get(person):
            if student_id in self._students and any(_are_distinct(person, one) for one in self._matched[student_id]):
                self._ask(person, Message("{student!r} has been named for two people.", student=student_id), [])
            else:
                self._identify(person, student_id)

    def by_account(self, person: Person) -> None:
        if owners := self._with_account(person):
            self._identify(person, owners[0])

    def by_submission_id(self, person: Person) -> None:
        """An anonymous student whose name is now known is looked for by that name, and their work follows."""
        holders = [one for one in self._with_submission_id(person) if not self._is_someone_else(one, person)]
        holders = [one for one in holders if self._students[one].name_keys or not person.name_keys]
        if holders:
            self._identify(person, holders[0])

    def _candidates(self, person: Person) -> list[str]:
        if person.canvas_id and not person.is_on_roster:  # Canvas's id is certain, and its files' names are not.
            return []
        numbered = person.numbered_in() & self._numbered_as_before
        return [
            one
            for one, student in self._students.items()
            if student.name_keys & person.name_keys
            and not self._is_someone_else(one, person)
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
            namesakes = [one for one, student in self._students.items() if student.name_keys & person.name_keys]
            self._ask(person, person.doubt, namesakes)
        elif not candidates:
            self._identify(person, self._new_id(person))
        elif len(candidates) == 1 and self._name_is_enough(person, self._students[candidates[0]]):
            self._identify(person, candidates[0])
        else:
            reason = Message(
                "The name alone does not tell whether this is {students}.", students=Listed(*map(repr, candidates))
            )
            self._ask(person, reason, candidates)
        if self._has_namesake(person):
            for one in candidates:
                self._students[one].has_unique_name = False


def match(register: Register, people: Sequence[Person], answers: InstructorAnswers) -> Matches:
    """Match the people, and save the register. Work under a second id moves to the first, with its marks."""
    matcher = _StudentMatcher(register, people, answers)
    steps = (matcher.recognise_files, matcher.by_answer, matcher.by_account, matcher.by_submission_id, matcher.by_name)
    for step in steps:
        for person in people:
            if person not in matcher.found.students and person not in matcher.found.questions:
                step(person)
    register.save()
    return matcher.found
