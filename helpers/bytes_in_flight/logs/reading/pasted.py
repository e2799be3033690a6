"""Undo what terminals, forums and web pages do to text."""

import html
import re
import unicodedata
from collections.abc import Iterator

from ...system.files import tidy

# In this folder every repeat is bounded, which keeps the reading time linear whatever the text.
_TAGS = "a|b|i|u|p|em|strong|span|font|div|pre|code|tt|li|ul|ol|table|tbody|thead|tr|details|summary|blockquote|h\\d"
_DECORATION = re.compile(rf"\x1b\[[0-9;?]{{0,20}}[A-Za-z]|</?(?:{_TAGS})(?: [^<>]{{0,200}})?>|[`\\\u200b\u200e\u200f]")
_BREAK = re.compile(r"<br ?/?>|</(?:p|div|tr|li)>|\\n", re.I)
_CELL = re.compile(r"</?t[dh](?: [^<>]{0,200})?>")
_STARS = re.compile(r"(\d ?\*\*? ?(?=\d))|\*")  # Between digits they multiply. Elsewhere they are emphasis.
_RAISED = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹]{1,9}")
_PREFIX = re.compile(
    r"(?:[\s>#|•+-]|\[?\d{4}[-/]\d\d[-/]\d\dT?|\[?\d\d:\d\d:\d\d[.,\d]{0,10}Z?\]?|\[[\d ./]{1,16}s?\]|\d{1,4}[.):] "
    r"|\[?(?:INFO|DEBUG)\]?(?::\w{1,20}:|:)?|\[rank ?\d{1,3}\]:?){0,200}"
)


def lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line that has anything on it, with its number."""
    for number, raw in enumerate(tidy(text).split("\n"), 1):
        for part in _BREAK.split(raw):
            plain = html.unescape(_DECORATION.sub("", _CELL.sub("|", part)))
            plain = _RAISED.sub(r"^\g<0>", _STARS.sub(r"\1", plain))
            if line := unicodedata.normalize("NFKC", plain).replace("\t", "  ").rstrip():
                yield number, line


def without_prefix(line: str) -> str:
    """The line from after its quotation marks, bullets, time stamp and log level."""
    return _PREFIX.sub("", line, count=1)


def excerpt(text: str) -> str:
    return "".join(letter for letter in text.strip()[:120] if letter.isprintable())
