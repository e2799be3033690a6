"""Slips of the keyboard that a compiler reports badly, or far from where they are."""

import re
import unicodedata
from collections.abc import Iterator

from ...system.errors import BuildError
from ...system.language import sentences, tr
from .declarations import words_and_lines
from .source import Source

_DIRECTIVES = "include|define|undef|if|ifdef|ifndef|elif|elifdef|elifndef|else|endif|pragma|error|warning|line"
_PARTNERS = {"(": ")", "[": "]", "{": "}"}
_LOOK_ALIKES = {
    "“": '"',
    "”": '"',
    "‘": "'",
    "’": "'",
    "−": "-",
    "–": "-",
    "—": "-",
    "×": "*",
    "。": ".",
    "【": "[",
    "】": "]",
}


def _tokens(source: Source) -> Iterator[tuple[str, int]]:
    return ((word, line + 1) for word, line in words_and_lines("\n".join(source.lines)))


def _odd_character(source: Source) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(source.lines, 1):
        for character in re.findall(r"[^\x00-\x7f]", re.sub(r'"(?:\\.|[^"\\])*"', "", line)):
            meant = _LOOK_ALIKES.get(character) or unicodedata.normalize("NFKC", character)
            if not character.isalnum() or meant.isascii():
                name = unicodedata.name(character, "character").lower()
                cause = tr(
                    "line {line} has {character} ({name}, U+{code:04X}), which C++ does not know.",
                    line=number,
                    character=character,
                    name=name,
                    code=ord(character),
                )
                fix = tr("Type {meant}." if meant.isascii() else "Delete it.", meant=meant)
                yield number, sentences(cause, tr("Type a plain space.") if meant.isspace() else fix)


def _python_comment(source: Source) -> Iterator[tuple[int, str]]:
    for token, line in _tokens(source):
        starts_the_line = source.lines[line - 1].lstrip().startswith("#")
        if token.startswith("#") and not (starts_the_line and re.match(rf"#\s*({_DIRECTIVES})\b|#$", token)):
            yield (
                line,
                tr(
                    "line {line} has a #, which begins a comment in Python but not in C++. Begin a comment with //.",
                    line=line,
                ),
            )
        elif token == "`":
            yield line, tr("line {line} has a `, as Markdown puts round code. Delete it.", line=line)


def _closes_nothing(bracket: str, line: int) -> tuple[int, str]:
    return line, tr(
        "line {line} has a {bracket} that closes nothing. Delete it, or add the one that should open it.",
        line=line,
        bracket=bracket,
    )


def _never_closed(bracket: str, line: int) -> tuple[int, str]:
    return line, tr(
        "line {line} opens a {bracket} that is never closed. Add the missing {partner}.",
        line=line,
        bracket=bracket,
        partner=_PARTNERS[bracket],
    )


def _unmatched_bracket(source: Source) -> Iterator[tuple[int, str]]:
    def indent(line: int) -> int:
        text = source.lines[line - 1].expandtabs(4)
        return len(text) - len(text.lstrip())

    opened: list[tuple[str, int]] = []
    suspect = None  # The first brace that is closed further left than it was opened.
    for token, line in _tokens(source):
        if token in _PARTNERS:
            opened.append((token, line))
        elif token in _PARTNERS.values():
            if not opened:
                yield _closes_nothing(token, line)
                return
            opener, start = opened.pop()
            if _PARTNERS[opener] != token:
                if opener == "{":
                    yield _closes_nothing(token, line)
                else:
                    yield _never_closed(opener, start)
                return
            if (
                token == "}"
                and suspect is None
                and indent(line) < indent(start)
                and source.lines[start - 1].count(")") <= source.lines[start - 1].count("(")
            ):
                suspect = start
    if opened:
        opener, start = opened[-1]
        yield _never_closed(opener, suspect or start)


def find(source: Source) -> BuildError | None:
    """Ask this only of a source that has failed to build: each side of an #if may open its own brace."""
    finders = [_odd_character, _python_comment]
    if not any(re.match(r"\s*#\s*(else|elif|if\s+0)", line) for line in source.lines):
        finders.append(_unmatched_bracket)
    for finder in finders:
        for line, text in finder(source):
            heading = tr("{label} does not compile.", label=source.label)
            return BuildError(f"{heading}\n{text}{source.quoted(line)}", line)
    return None
