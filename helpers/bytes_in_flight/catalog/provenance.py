"""Where figures come from. A table's `source` column holds the English label of such a record."""

import dataclasses
import enum
import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from ..system.language import Message, Phrase, Sentences, Words, later
from .english import EnglishText, in_english, literal, phrase_of

ESTIMATE = later("ESTIMATE")  # The label of every estimated figure begins with this word, and the docs promise that.


class SourceKind(enum.Enum):
    MEASURED = "measured"  # On a GPU: in this process, or on the given date.
    REPLAYED = "replayed"  # From a recording.
    ESTIMATED = "estimated"  # By the profiler.
    PREDICTED = "predicted"  # By lesson 4's model.
    PUBLISHED = "published"  # By LeetCUDA.
    LOG = "log"  # From a log that the user gave.
    MACHINE_CODE = "machine code"
    OTHER = "other"


@dataclass(frozen=True)
class Provenance(Phrase):
    kind: SourceKind
    gpu: str = ""  # A card's name, or for machine code its architecture's number.
    date: str = ""
    notes: tuple[Words, ...] = ()
    place: str = ""  # Where in LeetCUDA's repository the figures were published.
    reason: Words = ""  # Why this source stands in for the one that was asked for.
    has_predictions: bool = False  # Whether the model's predictions stand beside the figures.
    wording: Words = ""  # The whole text, where the other fields cannot give it.

    @property
    def is_estimate(self) -> bool:
        return self.kind is SourceKind.ESTIMATED

    def with_notes(self, *notes: Words) -> Self:
        return dataclasses.replace(self, notes=(*self.notes, *notes))

    def _origin(self) -> Words:
        gpu = literal(self.gpu)
        match self.kind:
            case SourceKind.MEASURED if self.date:
                return Message("Measured on {gpu}, {date}", gpu=gpu, date=self.date)
            case SourceKind.MEASURED:
                return Message("Measured live on {gpu}", gpu=gpu)
            case SourceKind.REPLAYED:
                return Message("Replayed from {gpu}, recorded {date}", gpu=gpu, date=self.date)
            case SourceKind.ESTIMATED:
                return Message("ESTIMATE for the {gpu}, from a model and not measured", gpu=gpu)
            case SourceKind.PREDICTED if self.gpu:
                return Message("Predicted by the course's model, not measured, for {gpu}.", gpu=gpu)
            case SourceKind.PREDICTED:
                return Message("Predicted by the course's model, not measured.")
            case SourceKind.PUBLISHED if self.gpu:
                return Message("Published by LeetCUDA ({place}), on an {gpu}; warm cache", place=self.place, gpu=gpu)
            case SourceKind.PUBLISHED:
                return Message("Published by LeetCUDA ({place}), on an unnamed Ada GPU; warm cache", place=self.place)
            case SourceKind.LOG if self.gpu:
                return Message("From your log, on {gpu}", gpu=gpu)
            case SourceKind.LOG:
                return Message("From your log, on an unnamed GPU")
            case SourceKind.MACHINE_CODE:
                return Message("Read from the machine code for sm_{arch}", arch=self.gpu)
        return ""

    def _words(self) -> Words:
        words = self.wording or self._origin()
        if self.kind is SourceKind.PREDICTED:  # Its notes are whole sentences.
            words = Sentences(words, *self.notes)
        elif self.notes:
            notes = functools.reduce(lambda a, b: Message("{source}, and {note}", source=a, note=b), self.notes)
            words = Message("{source} ({note})", source=words, note=notes)
        if self.reason:
            words = Message("{source}, because {note}", source=words, note=self.reason)
        if self.has_predictions:
            predictions = Message("predictions by the course's model")
            words = _joined(words, predictions) if words else predictions
        return words

    def _without_full_stop(self, text: str) -> str:
        """A caption goes on after the source, so a prediction's last sentence is left open."""
        return text.rstrip(".。") if self.kind is SourceKind.PREDICTED else text

    def __str__(self) -> str:
        return self._without_full_stop(str(self._words()))

    @functools.cached_property
    def label(self) -> str:
        """The value for a `source` column. It is English in every language."""
        return EnglishText(self._without_full_stop(in_english(self._words())), self)

    def __getstate__(self) -> dict[str, object]:
        """Leaves out the cached label, which points back at this record."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


def _joined(first: Words, second: Words) -> Words:
    return Message("{source}; {note}", source=first, note=second)


def provenance_of(source: Words) -> Provenance:
    """The record behind a `source` value.

    A label that this process did not make, such as one read from a CSV file, is shown as it stands. It counts as an
    estimate if it has the word that marks one.
    """
    words = phrase_of(source) if isinstance(source, str) else source
    if isinstance(words, Provenance):
        return words
    is_marked = isinstance(words, str) and ESTIMATE in words
    return Provenance(SourceKind.ESTIMATED if is_marked else SourceKind.OTHER, wording=words)


def combined(sources: Iterable[Provenance]) -> Provenance:
    """One record for figures from several sources. It is an estimate if any of them is."""
    distinct = list(dict.fromkeys(sources))
    repeated = {dataclasses.replace(one, notes=()) for one in distinct if one.notes}
    kept = [one for one in distinct if one not in repeated]  # One that another repeats with a note is left out.
    if len(kept) == 1:
        return kept[0]
    kind = SourceKind.ESTIMATED if any(one.is_estimate for one in kept) else SourceKind.OTHER
    return Provenance(kind, wording=functools.reduce(_joined, [one._words() for one in kept]) if kept else "")
