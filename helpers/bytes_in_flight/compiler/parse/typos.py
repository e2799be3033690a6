"""Find the typos that a compiler reports badly, or far from where they are."""

import unicodedata
from collections.abc import Iterator

from ...catalog.fault import QuotedLine
from ...system.errors import BuildError
from ...system.language import Lines, Message, Sentences, Words
from . import lexer
from .brackets import CLOSERS, PARTNERS
from .source import Line, Source

_DIRECTIVES = {"include", "define", "undef", "pragma", "error", "warning", "line"}
_DIRECTIVES |= {"if", "ifdef", "ifndef", "elif", "elifdef", "elifndef", "else", "endif"}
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


def _tokens(source: Source) -> Iterator[lexer.Token]:
    return lexer.tokens("\n".join(source.lines))


def _odd_character(source: Source) -> tuple[int, Words] | None:
    """Find punctuation from a word processor or a Chinese keyboard. C++ allows other alphabets in names and strings."""
    for line, text in enumerate(source.lines, 1):
        for character in lexer.without_strings(text):
            meant = _LOOK_ALIKES.get(character) or unicodedata.normalize("NFKC", character)
            if character.isascii() or (character.isalnum() and not meant.isascii()):
                continue
            cause = Message(
                "line {line} has {character} ({name}, U+{code:04X}), which C++ does not know.",
                line=line,
                character=character,
                name=unicodedata.name(character, "character").lower(),
                code=ord(character),
            )
            if meant.isspace():
                return line, Sentences(cause, Message("Type a plain space."))
            return line, Sentences(
                cause, Message("Type {meant}.", meant=meant) if meant.isascii() else Message("Delete it.")
            )
    return None


def _python_or_markdown(source: Source) -> tuple[int, Words] | None:
    for token, line in _tokens(source):
        if token == "`":
            return line, Message("line {line} has a `, as Markdown puts round code. Delete it.", line=line)
        if not token.startswith("#"):
            continue
        text = source.lines[line - 1]
        if text.strip() != "#" and lexer.directive(text).name not in _DIRECTIVES:
            return line, Message(
                "line {line} has a #, which begins a comment in Python but not in C++. Begin a comment with //.",
                line=line,
            )
    return None


def _closes_nothing(bracket: str, line: int) -> tuple[int, Words]:
    return line, Message(
        "line {line} has a {bracket} that closes nothing. Delete it, or add the one that should open it.",
        line=line,
        bracket=bracket,
    )


def _never_closed(bracket: str, line: int) -> tuple[int, Words]:
    return line, Message(
        "line {line} opens a {bracket} that is never closed. Add the missing {partner}.",
        line=line,
        bracket=bracket,
        partner=PARTNERS[bracket],
    )


def _has_dead_branches(source: Source) -> bool:
    directives = map(lexer.directive, source.lines)
    return any(name.startswith("el") or (name == "if" and argument.startswith("0")) for name, argument in directives)


def _unmatched_bracket(source: Source) -> tuple[int, Words] | None:
    if _has_dead_branches(source):  # Each branch of an #if may open its own brace.
        return None
    indents = [len(text) - len(text.lstrip()) for text in (line.expandtabs(4) for line in source.lines)]
    # A line that finishes a condition or a signature from the line above is indented further than its block.
    is_continuation = [line.count(")") > line.count("(") for line in source.lines]
    opened: list[lexer.Token] = []
    suspect = None  # The line of the first { whose } is further left. That } was probably meant for an outer block.
    for token, line in _tokens(source):
        if token in PARTNERS:
            opened.append(lexer.Token(token, line))
        elif token in CLOSERS:
            if not opened:
                return _closes_nothing(token, line)
            opener, start = opened.pop()
            if PARTNERS[opener] != token:
                return _closes_nothing(token, line) if opener == "{" else _never_closed(opener, start)
            if token == "}" and indents[line - 1] < indents[start - 1] and not is_continuation[start - 1]:
                suspect = suspect or start
    return _never_closed(opened[-1].text, suspect or opened[-1].line) if opened else None


def find(source: Source) -> BuildError | None:
    """An error that names a typo, if there is one. Ask only after a build has failed: macros can make one harmless."""
    found = _odd_character(source) or _python_or_markdown(source) or _unmatched_bracket(source)
    if not found:
        return None
    line, text = found
    heading = Message("{label} does not compile.", label=source.label)
    quote = QuotedLine(line, source.name if source.is_part else None, Line(source, line).text)
    return BuildError(Lines(heading, text, quote), line)
