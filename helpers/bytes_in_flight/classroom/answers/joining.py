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


def _continuations(head: Piece, others: list[Piece]) -> Iterator[Sequence[Piece]]:
    """Ways in which other pieces may continue `head`: as they follow it, and then in any order."""
    later = [piece for piece in others if piece.number >= head.number][:_MOST_JOINED]
    for count in range(1, len(later) + 1):
        yield later[:count]
    for count in range(min(len(others), _MOST_REORDERED), 0, -1):
        yield from itertools.permutations(others[:_MOST_REORDERED], count)


def _joined_cuda(question: Question, own: list[Piece]) -> Iterator[tuple[str, Sequence[Piece]]]:
    """Each whole kernel that the pieces make, and the pieces used. A head is a piece that begins with %%cuda."""
    heads = [piece for piece in own if piece.text.startswith(cuda_text.MAGIC) or cuda_text.MAGIC.startswith(piece.text)]
    tails = [piece for piece in own if piece not in heads]
    join = functools.partial(cuda_text.join, first_line=question.starter.lstrip().partition("\n")[0])

    def with_further_functions(text: str, used: list[Piece]) -> tuple[str, list[Piece]]:
        """Add what follows the kernel, such as a launch function. Pieces below the next head belong to that head."""
        end = min((other.number for other in heads if other.number > used[0].number), default=math.inf)
        start = used[0].number if len(heads) > 1 else 0
        for run in _continuations(
            used[-1], [piece for piece in tails if piece not in used and start <= piece.number < end]
        ):
            more = functools.reduce(join, [piece.text for piece in run], "\n").lstrip("\n")
            if cuda_text.adds_to(text, more):
                return with_further_functions(f"{text}\n{more}", [*used, *run])
        return text, used

    for head in heads:
        # Pieces above the head were moved there, unless they belong to another head.
        every_tail = [tails] if len(heads) == 1 and tails and tails[0].number < head.number else []
        for run in itertools.chain([[]], every_tail, _continuations(head, tails)):
            text, used = functools.reduce(join, [piece.text for piece in run], head.text), [head, *run]
            if cuda_text.length(text) is None:
                continue
            text, used = with_further_functions(text, used)
            yield text, used
            tails = [piece for piece in tails if piece not in used]
            break


def _joined_python(question: Question, own: list[Piece]) -> Iterator[tuple[str, Sequence[Piece]]]:
    """Each whole definition that several pieces make, and the pieces used."""
    free = list(own)
    for head in sorted(own, key=lambda piece: python_text.stands_alone(piece.text)):  # Incomplete ones first.
        if head not in free:
            continue
        best: tuple[str, Sequence[Piece]] | None = None
        for run in _continuations(head, [piece for piece in free if piece is not head]):
            if best and len(run) < len(best[1]):
                continue
            text = python_text.join([head.text, *(piece.text for piece in run)])
            defined = question.defined_in(text or "")
            if text and defined and len(defined) == len(set(defined)):
                best = text, [head, *run]
        if best:
            yield best
            free = [piece for piece in free if piece not in best[1]]


def _without_merged_text(piece: Piece, questions: Sequence[Question]) -> list[Piece]:
    """Cut a piece into its answer and whatever was merged above and below that."""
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
        found += _without_merged_text(Piece(below, piece.is_code, piece.number, piece.after), questions)
    return found


def without_duplicates(pieces: Sequence[Piece]) -> list[Piece]:
    """Keep one of several equal pieces of an answer. A piece with only punctuation, such as `}`, may repeat."""
    kept: list[Piece] = []
    for piece in pieces:
        duplicate = next((other for other in kept if (other.owner, other.text) == (piece.owner, piece.text)), None)
        if piece.owner and duplicate and any(letter.isalnum() for letter in piece.text):
            duplicate.is_code |= piece.is_code
            duplicate.tagged_for = duplicate.tagged_for or piece.tagged_for
        else:
            kept.append(piece)
    return kept


def join_answers(pieces: Sequence[Piece], questions: Sequence[Question]) -> list[Piece]:
    """The pieces in their order, with each answer whole and in the place of its first piece."""
    joined = list(pieces)
    for question in questions:
        own = [piece for piece in joined if piece.owner is question and question.is_code]
        whole_answers = _joined_cuda if question.is_cuda else _joined_python
        for text, (head, *rest) in list(whole_answers(question, own)):
            joined = [piece for piece in joined if piece not in rest]
            tagged_for = next((piece.tagged_for for piece in (head, *rest) if piece.tagged_for), None)
            is_code = any(piece.is_code for piece in (head, *rest))
            joined[joined.index(head)] = dataclasses.replace(head, text=text, tagged_for=tagged_for, is_code=is_code)
    return [part for piece in joined for part in _without_merged_text(piece, questions)]
