"""Decide which shape each row has, so that a stray number between the rows never becomes one."""

import math
from collections.abc import Callable

from ...catalog.registry import Shape, shape_name
from ...system.language import Message, Words
from . import NotUnderstood, sizes
from .entries import ShapeLine
from .sizes import Trust

_LARGEST_TILE = 256 * 256


def readable(stated: ShapeLine) -> Shape | None:
    try:
        return stated.size.shape()
    except NotUnderstood:
        return None


def _count(stated: ShapeLine) -> int:
    return math.prod(readable(stated) or [0])


def _is_small(stated: ShapeLine) -> bool:
    if stated.size.trust == Trust.USUAL:
        return stated.size.form != ("S", "K") and 0 < _count(stated) <= _LARGEST_TILE
    return 0 < _count(stated) < sizes.SMALL


class Sections:
    """Tracks the current section, which is a shape and the rows under it.

    Sizes that stand between two rows wait until the second row, and the likeliest of them then starts a section.
    """

    def __init__(self, given: Shape | None, report: Callable[[int, str, Words], None], notes: list[Words]) -> None:
        self.shape, self._report, self._notes = given, report, notes
        self._heading: ShapeLine | None = None
        self._waiting: list[ShapeLine] = []
        self._seen: set[object] = set()

    def state(self, stated: ShapeLine) -> None:
        last = self._waiting[-1] if self._waiting else None
        if last and last.size.trust == Trust.FRAGMENT and stated.size.is_keyed:
            both = sizes.keyed(0, 0, last.size.form + stated.size.form, last.size.values + stated.size.values)
            if both.trust == Trust.USUAL and len(both.form) == 2:
                self._waiting[-1] = ShapeLine(last.line, f"{last.text}, {stated.text}", both)
                if stated.size.trust == Trust.COUNT:
                    self._notes.append(
                        Message(
                            "Line {line}: {first} and {second} were read as one shape.",
                            line=last.line,
                            first=last.text,
                            second=stated.text,
                        )
                    )
                return
        self._waiting.append(stated)

    def shape_of(self, kernel: object, line: int) -> Shape | None:
        if self._waiting:
            chosen = self._choose(line, is_repeat=kernel in self._seen)
            if chosen:
                self._begin(chosen, is_due=kernel in self._seen or chosen.line == line)
            for other in self._waiting:
                if other is not chosen:
                    self._pass_over(other)
            self._waiting = []
        self._seen.add(kernel)
        return self.shape

    def _is_familiar(self, stated: ShapeLine) -> bool:
        """Whether it is written like the last heading, or like a part of one."""
        if self._heading is None:
            return False
        size, form = stated.size, self._heading.size.form
        return size.form == form or (size.trust == Trust.FRAGMENT and bool(set(size.form) & set(form)))

    def _choose(self, line: int, is_repeat: bool) -> ShapeLine | None:
        if self._heading is None:
            candidates = [one for one in self._waiting if one.size.trust > Trust.FRAGMENT or not self.shape]
        else:
            # A new section starts by repeating a kernel. Anywhere else, only a sure heading starts one.
            likely = [one for one in self._waiting if not _is_small(one) or _is_small(self._heading)]
            is_due = {one: is_repeat or one.line == line for one in self._waiting}
            candidates = [one for one in self._waiting if self._is_familiar(one) and is_due[one]]
            candidates += [one for one in likely if self._is_familiar(one) or one.size.trust == Trust.USUAL]
            if not candidates and is_repeat:
                candidates = [one for one in self._waiting if not _is_small(one)]

        def rank(one: ShapeLine) -> tuple[int, ...]:
            by_size = _count(one) if one.size.trust < Trust.USUAL else 0
            is_likely = one.size.trust > Trust.FRAGMENT and not _is_small(one)
            return is_likely, one.size.trust, self._is_familiar(one), by_size, one.line

        return max(candidates, key=rank, default=None)

    def _begin(self, heading: ShapeLine, is_due: bool) -> None:
        try:
            shape = heading.size.shape()
        except NotUnderstood as error:
            shape = None  # The rows below must not take the shape above.
            self._report(heading.line, heading.text, error.reason)
        is_expected = self._heading is None or (self._is_familiar(heading) and is_due)
        is_usual = heading.size.trust == Trust.USUAL and self._is_familiar(heading)
        if shape and shape != self.shape and not (is_expected or is_usual):
            self._notes.append(
                Message(
                    "Line {line}: {text} was read as a new shape, {shape}.",
                    line=heading.line,
                    text=heading.text,
                    shape=shape_name(shape),
                )
            )
        self.shape, self._heading, self._seen = shape, heading, set()

    def _pass_over(self, stated: ShapeLine) -> None:
        is_superseded = stated.size.trust == Trust.USUAL and self._is_familiar(stated) and readable(stated)
        if self.shape and _count(stated) != math.prod(self.shape) and not is_superseded:
            reason = Message(
                "it was not taken for a shape, and the rows below it are read as {shape}", shape=shape_name(self.shape)
            )
            self._report(stated.line, stated.text, reason)
