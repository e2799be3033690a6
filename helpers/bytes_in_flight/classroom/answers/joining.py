"""Undo splits: put the pieces of one answer together again."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence

from . import cuda_text, python_text
from .pieces import Piece
from .questions import Question

_MOST_REORDERED = 4
_MOST_JOINED = 12


def _runs(head: Piece, others: list[Piece]) -> Iterator[Sequence[Piece]]:
    """Ways in which other pieces may continue `head`: as they follow it, and then in any order."""
    later = [piece for piece in others if piece.number >= head.number][:_MOST_JOINED]
    for count in range(1, len(later) + 1):
        yield later[:count]
    for count in range(min(len(others), _MOST_REORDERED), 0, -1):
        yield from itertools.permutations(others[:_MOST_REORDERED], count)


def _cuda(question: Question, own: list[Piece]) -> Iterator[tuple[str, Sequence[Piece]]]:
    heads = [piece for piece in own if piece.text.startswith(cuda_text.MAGIC) or cuda_text.MAGIC.startswith(piece.text)]
    tails = [piece for piece in own if piece not in heads]
    join = functools.partial(cuda_text.join, first_line=question.starter.lstrip().partition("\n")[0])

    def with_further_functions(text: str, used: list[Piece]) -> tuple[str, list[Piece]]:
        """Such as a launch function, which may itself be in pieces. What lies below the next head is that one's."""
        end = min((other.number for other in heads if other.number > used[0].number), default=math.inf)
        start = used[0].number if len(heads) > 1 else 0
        for run in _runs(used[-1], [piece for piece in tails if piece not in used and start <= piece.number < end]):
            more = functools.reduce(join, [piece.text for piece in run], "\n").lstrip("\n")
            if cuda_text.adds_to(text, more):
                return with_further_functions(f"{text}\n{more}", [*used, *run])
        return text, used

    for head in heads:
        # Pieces above the head were moved there, unless they belong to another head.
        every_tail = [tails] if len(heads) == 1 and tails and tails[0].number < head.number else []
        for run in itertools.chain([[]], every_tail, _runs(head, tails)):
            text, used = functools.reduce(join, [piece.text for piece in run], head.text), [head, *run]
            if cuda_text.length(text) is None:
                continue
            text, used = with_further_functions(text, used)
            yield text, used
            tails = [piece for piece in tails if piece not in used]
            break


def _python(question: Question, own: list[Piece]) -> Iterator[tuple[str, Sequence[Piece]]]:
    free = list(own)
    for head in sorted(own, key=lambda piece: python_text.stands_alone(piece.text)):  # The neediest first.
        if head not in free:
            continue
        best: tuple[str, Sequence[Piece]] | None = None
        for run in _runs(head, [piece for piece in free if piece is not head]):
            if best and len(run) < len(best[1]):
                continue
            text = python_text.join([head.text, *(piece.text for piece in run)])
            defined = question.defined_in(text or "")
            if text and defined and len(defined) == len(set(defined)):
                best = text, [head, *run]
        if best:
            yield best
            free = [piece for piece in free if piece not in best[1]]


def _trimmed(piece: Piece, questions: Sequence[Question]) -> list[Piece]:
    """An answer, and as pieces of their own whatever was merged above and below it."""
    lines = piece.text.split("\n")
    if piece.text.startswith(cuda_text.MAGIC):
        first, last = 0, cuda_text.length(piece.text) or len(lines)
    elif answered := [question for question in questions if not question.is_cuda and question.defined_in(piece.text)]:
        first, last = python_text.span(piece.text, {n: form for q in answered for n, form in q.forms.items()})
    else:
        return [piece]
    if (first, last) == (0, len(lines)):
        return [piece]
    above, answer, below = ("\n".join(part).strip("\n") for part in (lines[:first], lines[first:last], lines[last:]))
    found = [dataclasses.replace(piece, text=answer)]
    if above:
        found.insert(0, Piece(above, piece.is_code, piece.number, piece.after))
    if below:
        found += _trimmed(Piece(below, piece.is_code, piece.number, piece.after), questions)
    return found


def without_copies(pieces: Sequence[Piece]) -> list[Piece]:
    """Of equal pieces of one answer, keep one. A lone bracket may well come twice."""
    kept: list[Piece] = []
    for piece in pieces:
        twin = next((other for other in kept if (other.owner, other.text) == (piece.owner, piece.text)), None)
        if piece.owner and twin and any(letter.isalnum() for letter in piece.text):
            twin.is_code |= piece.is_code
            twin.label = twin.label or piece.label
        else:
            kept.append(piece)
    return kept


def mend(pieces: Sequence[Piece], questions: Sequence[Question]) -> list[Piece]:
    """The pieces in their order, with each answer whole and in the place of its first piece."""
    mended = list(pieces)
    for question in questions:
        own = [piece for piece in mended if piece.owner is question and question.is_code]
        for text, (head, *rest) in list((_cuda if question.is_cuda else _python)(question, own)):
            mended = [piece for piece in mended if piece not in rest]
            label = next((piece.label for piece in (head, *rest) if piece.label), None)
            is_code = any(piece.is_code for piece in (head, *rest))
            mended[mended.index(head)] = dataclasses.replace(head, text=text, label=label, is_code=is_code)
    return [part for piece in mended for part in _trimmed(piece, questions)]
