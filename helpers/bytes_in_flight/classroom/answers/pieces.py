"""Undo merges: cut a submitted notebook into the pieces that the student wrote, and say which question each is for.

JupyterLab gives every copy of a cell, and every part of a split one, the cell's metadata. A merge keeps the metadata
of one cell alone. So the names that a piece defines count for more than its cell's id.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from nbgrader.utils import is_solution

from . import cuda_text, python_text
from .questions import Question, grade_id, is_test


@dataclass(eq=False)
class Piece:
    """A submitted cell, or a part of one."""

    text: str
    is_code: bool
    number: int  # Of its cell in the submitted notebook, from 1.
    after: int  # The place of the released cell that it follows there, or -1.
    tagged_for: Question | None = None  # The question that its cell's metadata names.
    owner: Question | None = None  # The question that it seems to answer, or to be part of the answer to.


def _parts(text: str, given: dict[str, int], missing: set[str]) -> Iterator[str | int]:
    """The student's texts in a cell, and the places of any read-only cells among them.

    Only one that is `missing` can have been merged. An answer may well have the line `import math` of its own.
    """
    if text.strip("\n") in given:
        yield given[text.strip("\n")]
        return
    boundaries = [rf"^{re.escape(source)}$" for source in sorted(missing, key=len, reverse=True)]
    for part in re.split(f"({'|'.join([*boundaries, '^(?=%%cuda)'])})", text, flags=re.M):
        if part in missing:
            yield given[part]
        elif part.strip():
            yield part.strip("\n")


def _owner(piece: Piece, questions: Sequence[Question]) -> Question | None:
    answered = [question for question in questions if question.defined_in(piece.text)]
    if not answered or piece.tagged_for in answered:
        return piece.tagged_for
    return min(answered, key=lambda question: abs(question.at - piece.after))


def is_fragment(piece: Piece) -> bool:
    """Whether it looks like a part of some function, and is not known to be part of an answer."""
    has_code = re.search(r"[;{}] *$|^\s+return\b", piece.text, re.M)
    is_whole = piece.text.startswith("%%") or (python_text.stands_alone(piece.text) and ";" not in piece.text)
    return not piece.owner and bool(has_code) and not is_whole


def has_no_sure_owner(piece: Piece) -> bool:
    """A fragment, or one that was given to an answer only because it lies below it."""
    if piece.owner and not piece.tagged_for:
        return not piece.owner.defined_in(piece.text)
    return is_fragment(piece)


def _continues(before: Piece, piece: Piece) -> bool:
    """Whether `piece` is the rest of an answer, and has lost its metadata to a merge or to another editor."""
    if not before.owner or not before.owner.is_code or piece.text.startswith("%%"):
        return False
    if before.owner.is_cuda:
        return cuda_text.length(before.text) is None and is_fragment(piece)
    is_next = piece.is_code and before.number + 1 == piece.number
    return is_next and not python_text.stands_alone(piece.text)


def cut(cells: Sequence[Any], released: Any, questions: Sequence[Question]) -> list[Piece]:
    """What the student wrote, in order. Unchanged copies of read-only cells are left out."""
    by_id = {grade_id(cell): at for at, cell in enumerate(released.cells) if grade_id(cell)}
    by_jupyter_id = {cell.id: at for at, cell in enumerate(released.cells) if "id" in cell}
    given = {cell.source.strip("\n"): at for at, cell in enumerate(released.cells) if not is_solution(cell)}
    given.pop("", None)
    missing = set(given) - {cell.source.strip("\n") for cell in cells}
    question_at = {question.at: question for question in questions}
    pieces: list[Piece] = []
    after = -1
    for number, cell in enumerate(cells, 1):
        place = by_id.get(grade_id(cell), by_jupyter_id.get(cell.get("id"), -1))
        tagged_for, text = question_at.get(place), cell.source.replace("\r\n", "\n")
        if tagged_for and tagged_for.is_code and cell.cell_type == "markdown":
            text = re.sub(r"\A#+ (?=%%cuda|def |\w+ =)", "", text)  # The keys 1 to 6 make a heading of any cell.
        parts = list(_parts(text, given, missing))
        edited_read_only = place >= 0 and not tagged_for and place not in parts
        if tagged_for or edited_read_only:
            after = place
        for part in parts:
            if isinstance(part, int):
                after = part
                continue
            piece = Piece(part, cell.cell_type == "code", number, after, tagged_for)
            piece.owner = _owner(piece, questions)
            if not piece.owner and pieces and _continues(pieces[-1], piece):
                piece.owner = pieces[-1].owner
            # An import that was added to a read-only cell may be needed. An edited test is of no use.
            is_useless = edited_read_only and grade_id(cell) and (is_test(released.cells[place]) or not piece.is_code)
            if piece.owner or is_fragment(piece) or not is_useless:
                pieces.append(piece)
    return pieces
