"""Wrap text that may be Chinese, which has no spaces and whose characters are two columns wide."""

import re
import textwrap

import wcwidth

_OPENING, _CLOSING = "（《〈「『【“‘(", "，。、；：？！）》〉」』】”’…,.;:?!)%"
_WIDE = "\u2e80-\U0003ffff"
_WORD = rf"[^\s{_WIDE}{_OPENING}]{{1,40}}(?: (?:µs|[MG]B(?:/s)?))?"  # A number keeps its unit.
_NOTE = rf"（(?:[^{_WIDE}]{{0,7}}[\u4e00-\u9fff]){{1,4}}）"
# What must stay on one line: a short note in brackets, a word or a Chinese character, and the punctuation round it.
_PIECE = re.compile(rf"(?:{_NOTE}|[{_OPENING}]*(?:{_WORD}|\S))(?: ?[{_CLOSING}])* *")


def fill(text: str, width: int, indent: int = 0, *, break_long_words: bool = True) -> str:
    """As `textwrap.fill`. `indent` is that of the lines after the first."""
    text = re.sub(r"\s", " ", text)
    if wcwidth.width(text) == len(text):
        return textwrap.fill(text, width, subsequent_indent=" " * indent, break_long_words=break_long_words)
    lines = [""]
    for piece in _PIECE.findall(text):
        if lines[-1] and wcwidth.width((lines[-1] + piece).rstrip()) > width:
            lines.append(" " * indent)
        lines[-1] += piece
    return "\n".join(line.rstrip() for line in lines)
