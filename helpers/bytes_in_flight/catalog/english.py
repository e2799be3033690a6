"""Text that is English as data and translated when shown, for the cells of a table.

Programs compare, filter and export such a cell as an ordinary string, and pandas copies strings into arrays of its
own that keep only the characters. So each text is entered in a table here, from which its phrase is found again.
"""

from typing import Any, Self

from ..system.language import Listed, Message, Phrase, Sentences, Words

_phrases: dict[str, Phrase] = {}


class EnglishText(str):
    """A phrase's English wording. Unpickling one in another process makes its phrase known there too."""

    def __new__(cls, text: str, phrase: Phrase) -> Self:
        _phrases[text] = phrase
        return super().__new__(cls, text)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), _phrases[self])

    def __deepcopy__(self, memo: object) -> Self:
        return self


def in_english(value: Any) -> Any:
    """A phrase in English, whatever the current language. Any other value is returned as it is."""
    match value:
        case Message():
            return value.template.format(**{name: in_english(field) for name, field in value.values})
        case Listed():
            return ", ".join(str(in_english(part)) for part in value.parts)
        case Sentences():
            return " ".join(filter(None, map(in_english, value.parts)))
    return value


def as_cell(phrase: Phrase) -> str:
    return EnglishText(in_english(phrase), phrase)


def phrase_of(text: str) -> Words:
    """The phrase that a cell was made from. A user's own text is returned as it is."""
    return _phrases.get(text, text)


def literal(text: str) -> Message:
    """A message with no fields, for a name that the catalogue may or may not have, such as a card's."""
    return Message(text.replace("{", "{{").replace("}", "}}"))
