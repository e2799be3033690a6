"""The language that the course speaks. A message is written once, in English, and looked up when it is shown."""

import functools
import os
import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

VARIABLE = "BIF_LANGUAGE"  # Child processes inherit it, so it is also where `bif.setup` keeps its choice.
ENGLISH = "en"
CATALOGUES = Path(__file__).parent / "translations"
_SPELLINGS = {"": ENGLISH, "en": ENGLISH, "zh": "zh"}


def named(name: str) -> str | None:
    """The course's code for a name such as "zh", "zh-CN" or "en_US.UTF-8", or None if it lacks that language."""
    return _SPELLINGS.get(name.strip().lower().replace("-", "_").partition("_")[0])


def current() -> str:
    return named(os.environ.get(VARIABLE, "")) or ENGLISH


@functools.cache
def _catalogue(language: str) -> dict[str, str]:
    from babel.messages.pofile import read_po

    found: dict[str, str] = {}
    for path in sorted((CATALOGUES / language).glob("*.po")):
        with path.open("rb") as file:
            found |= {str(m.id): str(m.string) for m in read_po(file) if m.id and m.string and not m.fuzzy}
    return found


def translated(text: str) -> str:
    """Text that was marked with `later`, in the current language. Any other text, such as a user's, is left alone."""
    language = current()
    return text if language == ENGLISH else _catalogue(language).get(text, text)


def later(text: str) -> str:
    """Mark a constant for the catalogue. It stays English until `translated` or `tr` shows it."""
    return text


class Phrase:
    """Text that is still data. It is put into words, in the current language, each time that it is shown."""

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    def __bool__(self) -> bool:
        return bool(str(self))


Words = str | Phrase  # A str is shown as it is: a name, a line of source, or a tool's own output.


def _needs_a_space(left: str, right: str) -> bool:
    """Chinese takes a space beside a name from the code, and a template cannot know which its field will hold."""
    low, high = sorted((left, right))
    return "!" <= low <= "~" and "\u4e00" <= high <= "\u9fff"


@dataclass(frozen=True, init=False)
class Message(Phrase):
    """An English template and the values of its fields. It is that of `str.format`, so a literal brace is doubled."""

    template: str
    values: tuple[tuple[str, object], ...]

    def __init__(self, template: str, /, **values: object) -> None:
        object.__setattr__(self, "template", template)
        object.__setattr__(self, "values", tuple(values.items()))

    def _pieces(self) -> Iterator[str]:
        formatter, values = string.Formatter(), dict(self.values)
        for literal, field, spec, conversion in formatter.parse(translated(self.template)):
            yield literal
            if field is not None:
                value, _ = formatter.get_field(field, (), values)
                yield format(formatter.convert_field(value, conversion), spec or "")

    def __str__(self) -> str:
        text = ""
        for piece in filter(None, self._pieces()):
            if text and current() != ENGLISH and _needs_a_space(text[-1], piece[0]):
                text += " "
            text += piece
        return text


@dataclass(frozen=True, init=False)
class _Sequence(Phrase):
    parts: tuple[object, ...]

    def __init__(self, *parts: object) -> None:
        object.__setattr__(self, "parts", parts)


class Listed(_Sequence):
    """The items of a list in running text."""

    def __str__(self) -> str:
        return ("、" if current() == "zh" else ", ").join(map(str, self.parts))


class Sentences(_Sequence):
    """Whole sentences, one after another. Empty ones are left out, and Chinese puts no space after its full stop."""

    def __str__(self) -> str:
        texts = filter(None, map(str, self.parts))
        return "".join(text if text.endswith(tuple("。？！")) else f"{text} " for text in texts).removesuffix(" ")


class Lines(_Sequence):
    """Each part on a line of its own. Empty ones are left out."""

    def __str__(self) -> str:
        return "\n".join(filter(None, map(str, self.parts)))


def tr(template: str, /, **values: object) -> str:
    """A message that is needed as text at once, as for an exception. A result keeps a `Message` instead."""
    return str(Message(template, **values))


def listed(items: Iterable[object]) -> str:
    return str(Listed(*items))


def sentences(*parts: Words) -> str:
    return str(Sentences(*parts))
