"""Where figures come from. A `source` value is English in every language, and `shown_source` is how it is displayed."""

import re

from ..system.language import later, tr, translated

MEASURED_LIVE = later("Measured live on {gpu}")
REPLAYED = later("Replayed from {gpu}, recorded {date}")
ESTIMATED = later("ESTIMATE for the {gpu}, from a model and not measured")
# The first that fits is used. Fields called `source` or `note` hold more text of this kind, and the others hold names.
_FORMS = (
    later("{source}; {note}"),
    later("{source}, because {note}"),
    later("Predicted by the course's model, not measured, for {gpu}. {caveat}"),
    later("Predicted by the course's model, not measured. {caveat}"),
    later("Predicted by the course's model, not measured"),
    later("Published by LeetCUDA ({place}), on an unnamed Ada GPU"),
    later("Published by LeetCUDA ({place}), on an {gpu}"),
    later("{source} ({note})"),
    ESTIMATED,
    later("{source}, and {note}"),
    MEASURED_LIVE,
    REPLAYED,
    later("Measured on {gpu}, {date}"),
    later("From your log, on an unnamed GPU"),
    later("From your log, on {gpu}"),
    later("Read from the machine code for sm_{arch}"),
    later("warm cache"),
    later("predictions by the course's model"),
    later("the {gpu} recording has no counters"),
    later("{kernel} compiles to the same code as the recorded {twin}"),
    later("an earlier version of {kernel} was recorded"),
    later("{kernel} is left out where only a GPU can time it"),
    later("torch's kernel is taken to be like the course's widest"),
)
_FIELD = r"(?P<\1>(?:[^()]|\\([^()]*\\))+?)"  # It never ends inside brackets.


def shown_source(source: str) -> str:
    """A `source` value, or several joined with "; ", in the current language. Unknown words are left alone."""
    for form in _FORMS:
        if found := re.fullmatch(re.sub(r"\\\{(\w+)\\\}", _FIELD, re.escape(form)), source):
            fields = found.groupdict()
            return tr(
                form, **fields | {name: shown_source(fields[name]) for name in fields.keys() & {"source", "note"}}
            )
    return translated(source)
