"""Decide which pieces are the answer to a question, and note every reason to doubt that."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...system.language import listed, tr
from . import cuda_text, python_text
from .pieces import Piece
from .questions import Question

# When a doubt is put to the instructor. One that could not have cost a point is not worth their time.
ALWAYS, IF_POINTS_LOST, IF_NO_POINTS = "always", "if points are lost", "if no points are earned"


@dataclass
class Choice:
    text: str
    used: list[Piece] = field(default_factory=list)  # These need no cell of their own.
    doubts: list[tuple[str, str]] = field(default_factory=list)  # When to raise each, and its text.


def _cells(pieces: Sequence[Piece]) -> str:
    return listed(sorted({piece.number for piece in pieces}))


def _is_edited(question: Question, piece: Piece) -> bool:
    return not question.is_starter(piece.text)


def _prose_answer(question: Question, pieces: Sequence[Piece]) -> Choice:
    own = [piece for piece in pieces if piece.owner is question]
    if written := [piece for piece in own if _is_edited(question, piece)]:
        return Choice("\n\n".join(piece.text for piece in written), own)
    unowned = [piece for piece in pieces if not piece.owner]
    if beside := [piece for piece in unowned if piece.after in (question.at - 1, question.at)]:
        prose = [piece for piece in beside if not piece.is_code]
        return Choice("\n\n".join(piece.text for piece in beside), own + prose)
    choice = Choice(question.starter, own)
    if prose := [piece for piece in unowned if not piece.is_code and question.by_hand]:
        text = tr(
            "The answer to {question} is blank, but the student wrote text elsewhere (cell {cells}).",
            question=question.id,
            cells=_cells(prose),
        )
        choice.doubts.append((ALWAYS, text))
    return choice


def _version(question: Question, name: str, pieces: Sequence[Piece], last_test: int, choice: Choice) -> Piece | None:
    """Choose among the pieces that define `name`, and add a doubt if they differ.

    A copy of the starter is ignored. A code cell is preferred to one that the student turned into text.
    """
    found = [p for p in pieces if name in question.defined_in(p.text) and not _for_another(question, name, p)]
    starter = question.normalized(question.starter, name)
    edited = [piece for piece in found if question.normalized(piece.text, name) != starter]
    if not edited:
        return None
    choice.used += [piece for piece in found if not _is_edited(question, piece)]
    runnable = [piece for piece in edited if piece.is_code] or edited
    chosen = next((piece for piece in runnable if piece.tagged_for is question), runnable[-1])
    other_versions = [p for p in edited if question.normalized(p.text, name) != question.normalized(chosen.text, name)]
    if other_versions:
        could_be_meant = any(
            piece in runnable and (piece.tagged_for is question or piece.after < last_test) for piece in other_versions
        )
        text = tr(
            "The notebook has different versions of {name} (cells {cells}).",
            name=name,
            cells=_cells([chosen, *other_versions]),
        )
        choice.doubts.append((ALWAYS if could_be_meant else IF_POINTS_LOST, text))
    return chosen


def _for_another(question: Question, name: str, piece: Piece) -> bool:
    """Whether the piece answers another question that asks for the same name."""
    return piece.owner is not None and piece.owner is not question and name in piece.owner.forms


def _code_answer(question: Question, pieces: Sequence[Piece], last_test: int) -> Choice:
    choice = Choice("")
    chosen = [_version(question, name, pieces, last_test, choice) for name in question.forms]
    answer = [piece for piece in pieces if piece in chosen]
    own = [piece for piece in pieces if piece.owner is question]
    if not answer:
        answer = [piece for piece in own if _is_edited(question, piece)] or own
        choice.used += [piece for piece in own if not _is_edited(question, piece)]
    if question.is_cuda:
        answer = ([piece for piece in answer if question.defined_in(piece.text)] or answer)[:1]
    choice.text = "\n\n".join(piece.text for piece in answer)
    choice.used += answer
    if not any(_is_edited(question, piece) for piece in answer):
        beside = [piece for piece in pieces if piece not in choice.used and piece.after == question.at]
        if attempts := [piece for piece in beside if question.by_hand or _is_attempt(question, piece)]:
            text = tr(
                "The answer to {question} is blank, but cell {cells} may have been meant as it.",
                question=question.id,
                cells=_cells(attempts),
            )
            choice.doubts.append((IF_NO_POINTS, text))
    if late := [piece for piece in pieces if piece.after >= last_test and _alters(question, piece, choice)]:
        text = tr(
            "Cell {cells} changes the answer to {question}, but only after its test.",
            cells=_cells(late),
            question=question.id,
        )
        choice.doubts.append((IF_POINTS_LOST, text))
    return choice


def _alters(question: Question, piece: Piece, choice: Choice) -> bool:
    changed = (python_text.changes(statement) for statement in python_text.statements(piece.text))
    return not question.is_cuda and piece not in choice.used and any(question.forms.keys() & names for names in changed)


def _is_attempt(question: Question, piece: Piece) -> bool:
    if question.is_cuda:
        return "__global__" in piece.text or piece.text.startswith(cuda_text.MAGIC)
    return piece.text.startswith("def ") or "\ndef " in piece.text


def choose(question: Question, pieces: Sequence[Piece], last_test: int) -> Choice:
    """The answer to a question. `last_test` is the place of its last test in the released notebook."""
    return _code_answer(question, pieces, last_test) if question.is_code else _prose_answer(question, pieces)
