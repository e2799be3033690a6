"""What Canvas or Moodle says of someone."""

import re
import unicodedata
from dataclasses import dataclass, field
from typing import NamedTuple

from ...system.language import Words

CANVAS, MOODLE, CANVAS_ANONYMOUS, CANVAS_FILE = "canvas", "moodle", "canvas-anonymous", "canvas-file"
_LONGEST_ID = 60  # Letters. A folder's name may have 255 bytes.


class SubmissionId(NamedTuple):
    """A value that identifies a student in one assignment only, and means nothing in another.

    Its kind is MOODLE for a participant number, CANVAS_ANONYMOUS for an anonymous code, or CANVAS_FILE for a file's id.
    """

    assignment: str
    kind: str
    value: str


class HandedIn(NamedTuple):
    """A notebook in a download, and the released notebook that it is a copy of."""

    assignment: str
    released_name: str
    data: bytes


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold())


def name_key(name: str) -> str:
    """A name without its case, spaces and punctuation, so that a roster's form of it equals a file name's."""
    return "".join(words(name))


def safe_name(name: str) -> str:
    """A name that is safe as a folder's, and in the formgrader, which would show markup as markup."""
    letters = (letter for letter in " ".join(name.split()) if letter.isprintable() and letter not in "<>/")
    return "".join(letters)[:_LONGEST_ID].strip(" .")


def split_name(full_name: str) -> tuple[str, str]:
    """The first and the last name, from "Jane Doe" or "Doe, Jane"."""
    if "," in full_name:
        last, _, first = full_name.partition(",")
    else:
        first, _, last = safe_name(full_name).rpartition(" ")
    return safe_name(first), safe_name(last)


def account(name: str) -> str:
    """The key for an email address, a login or a registrar's number. Any of them may be a student's id."""
    return f"account:{name.strip().casefold()}"


def canvas_account(number: str) -> str:
    return f"{CANVAS}:{int(number)}"


@dataclass(eq=False)
class Identity:
    """All that identifies someone."""

    first: str = ""
    last: str = ""
    email: str = ""
    name_keys: set[str] = field(default_factory=set)  # There is none for someone who is anonymous.
    accounts: set[str] = field(default_factory=set)  # These hold in every assignment.
    submission_ids: set[SubmissionId] = field(default_factory=set)

    @property
    def canvas_id(self) -> str:
        return next((one.partition(":")[2] for one in sorted(self.accounts) if one.startswith(f"{CANVAS}:")), "")

    def submission_ids_in(self, assignment: str) -> set[SubmissionId]:
        return {one for one in self.submission_ids if one.assignment == assignment}

    def numbered_in(self) -> set[str]:
        """The assignments for which Moodle's number is known."""
        return {submission_id.assignment for submission_id in self.submission_ids if submission_id.kind == MOODLE}

    def could_have_the_name_of(self, other: "Identity") -> bool:
        """Whether two records with the same number can be one person: their names share a word, or one has none.

        One word is enough, because a name may be in another order, or have changed in part.
        """
        if not self.name_keys or not other.name_keys or self.name_keys & other.name_keys:
            return True
        return bool(set(words(f"{self.first} {self.last}")) & set(words(f"{other.first} {other.last}")))

    def shared_submission_ids(self, student: "Identity") -> set[SubmissionId]:
        """The ids that show some of `student`'s work to be this person's.

        A file's id counts only when it gives a name to a student who was anonymous.
        """
        if not self.could_have_the_name_of(student):
            return set()
        is_revealed = bool(self.canvas_id) and not student.canvas_id
        return {
            submission_id
            for submission_id in self.submission_ids & student.submission_ids
            if is_revealed or submission_id.kind != CANVAS_FILE
        }

    def merge_from(self, other: "Identity") -> None:
        self.name_keys |= other.name_keys
        self.accounts |= other.accounts
        self.submission_ids |= other.submission_ids
        self.email = other.email or self.email


@dataclass(eq=False)
class Person(Identity):
    """Someone in a download or on a roster, who has yet to be found among the course's students."""

    label: str = ""  # What messages and `--student` call them, such as "Li Wei_102".
    short_id: str = ""  # Their id as a new student, if nobody shares it.
    is_on_roster: bool = False
    notebooks: list[HandedIn] = field(default_factory=list)
    doubt: Words = ""  # Why only the instructor can say who this is.
