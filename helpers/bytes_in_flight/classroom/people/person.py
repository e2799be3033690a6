"""What Canvas or Moodle says of someone."""

import re
import unicodedata
from dataclasses import dataclass, field
from typing import NamedTuple

CANVAS, MOODLE, CANVAS_ANONYMOUS, CANVAS_FILE = "canvas", "moodle", "canvas-anonymous", "canvas-file"
_LONGEST_ID = 60  # Letters. A folder's name may have 255 bytes.


class Ticket(NamedTuple):
    """Something that tells whose one assignment is, and means nothing in another: Moodle's number, for example."""

    assignment: str
    kind: str
    value: str


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold())


def spelling(name: str) -> str:
    """The same for a name in a roster and in a file's name, which has lost its punctuation."""
    return "".join(words(name))


def plain(name: str) -> str:
    """A name that is safe as a folder's, and in the formgrader, which would show markup as markup."""
    letters = (letter for letter in " ".join(name.split()) if letter.isprintable() and letter not in "<>/")
    return "".join(letters)[:_LONGEST_ID].strip(" .")


def split_name(full_name: str) -> tuple[str, str]:
    """The first and the last name, from "Jane Doe" or "Doe, Jane"."""
    if "," in full_name:
        last, _, first = full_name.partition(",")
    else:
        first, _, last = plain(full_name).rpartition(" ")
    return plain(first), plain(last)


def account(name: str) -> str:
    """An email address, a login or a registrar's number. Any of them may be a student's id in the course."""
    return f"account:{name.strip().casefold()}"


def canvas_account(number: str) -> str:
    return f"{CANVAS}:{int(number)}"


@dataclass(eq=False)
class Identity:
    first: str = ""
    last: str = ""
    email: str = ""
    spellings: set[str] = field(default_factory=set)  # There is none for someone who is anonymous.
    accounts: set[str] = field(default_factory=set)  # These hold in every assignment.
    tickets: set[Ticket] = field(default_factory=set)

    @property
    def canvas_id(self) -> str:
        return next((one.partition(":")[2] for one in sorted(self.accounts) if one.startswith(f"{CANVAS}:")), "")

    def numbered_in(self) -> set[str]:
        """The assignments for which Moodle's number is known."""
        return {ticket.assignment for ticket in self.tickets if ticket.kind == MOODLE}

    def could_have_the_name_of(self, other: "Identity") -> bool:
        """For two with one number. A name may be in another order, or have changed in part. Someone else's has not."""
        if not self.spellings or not other.spellings or self.spellings & other.spellings:
            return True
        return bool(set(words(f"{self.first} {self.last}")) & set(words(f"{other.first} {other.last}")))

    def shared_tickets(self, student: "Identity") -> set[Ticket]:
        """Those that show some of `student`'s work to be this person's. A file's id serves only to lift anonymity."""
        if not self.could_have_the_name_of(student):
            return set()
        is_revealed = bool(self.canvas_id) and not student.canvas_id
        return {ticket for ticket in self.tickets & student.tickets if is_revealed or ticket.kind != CANVAS_FILE}

    def learn(self, other: "Identity") -> None:
        self.spellings |= other.spellings
        self.accounts |= other.accounts
        self.tickets |= other.tickets
        self.email = other.email or self.email


@dataclass(eq=False)
class Person(Identity):
    label: str = ""  # What messages and `--student` call them, such as "Li Wei_102".
    short_id: str = ""  # Their id as a new student, if nobody shares it.
    is_on_roster: bool = False
    notebooks: list[tuple[str, str, bytes]] = field(default_factory=list)  # The assignment, file name and content.
    doubt: str = ""  # Why only the instructor can say who this is.
