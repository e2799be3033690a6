"""Read a benchmark's output, as people paste it. Whatever looks like a row is read or reported."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..catalog.registry import Shape
from ..system.errors import InputError
from ..system.language import Listed, Message, Words, sentences
from .reading import NotUnderstood, entries, names, nsight, other_tools, pasted, tables, times
from .reading.entries import NAMELESS, DtypeLine, LogEntry, NameLine, ShapeLine, TimedLine
from .reading.sections import Sections, readable
from .reading.sizes import Trust

LARGEST_MB = 10


@dataclass(frozen=True)
class LogRow:
    shape: Shape
    variant: str  # The course's name where it has one. torch's rows are f32_torch and so on.
    ms: float
    dtype: str = "f32"
    is_cold: bool = False  # A profiler emptied the caches first.

    @property
    def is_torch(self) -> bool:
        return self.variant == f"{self.dtype}_torch"

    @property
    def n(self) -> int:
        return self.shape[0] * self.shape[1]


@dataclass(frozen=True)
class UnreadLine:
    line: int
    text: str
    reason: Words


@dataclass
class Log:
    rows: list[LogRow] = field(default_factory=list)
    unread: list[UnreadLine] = field(default_factory=list)
    notes: list[Words] = field(default_factory=list)  # What had to be assumed.
    shapeless: set[UnreadLine] = field(default_factory=set)  # The unread rows that lack only a shape.

    def report(self, line: int, text: str, reason: Words) -> None:
        self.unread.append(UnreadLine(line, pasted.excerpt(text), reason))


def _layout(timing: TimedLine) -> str:
    """A row's text before its time, without the numbers. The rows that one script prints all share it."""
    time = times.span(timing.body)
    return re.sub(r"\[.*\]|[\d\s.,+-]", "", timing.body[: time[0] if time else None])


def _without_a_lone_count(found: list[LogEntry], shape: Shape, log: Log) -> list[LogEntry]:
    """Drop a log's only size in favour of the caller's shape, unless that size is a readable pair of sides."""
    stated = [entry for entry in found if isinstance(entry, ShapeLine)]
    if len({one.size.values for one in stated}) != 1 or (stated[0].size.trust >= Trust.SIDES and readable(stated[0])):
        return found
    rows, columns = readable(stated[0]) or (0, 0)
    if rows * columns != shape[0] * shape[1]:
        log.notes.append(
            Message(
                "Line {line} has {text}. The shape that was given was used instead.",
                line=stated[0].line,
                text=stated[0].text,
            )
        )
    return [entry for entry in found if not isinstance(entry, ShapeLine)]


def _with_names(found: Sequence[LogEntry]) -> list[LogEntry]:
    """A time with no name takes that of a line above. If no time has one, they are all one kernel's."""
    named: list[LogEntry] = []
    has_names = any(isinstance(one, NameLine) or (isinstance(one, TimedLine) and not one.doubt) for one in found)
    default = label = "" if has_names else "kernel"
    for entry in found:
        if isinstance(entry, NameLine):
            label = entry.label
        elif isinstance(entry, TimedLine):
            is_named_above = label and entry.doubt == NAMELESS
            named.append(dataclasses.replace(entry, label=label, doubt="") if is_named_above else entry)
            label = default
        else:
            named.append(entry)
    return named


def _odd_ones(timings: Sequence[TimedLine]) -> Iterator[TimedLine]:
    """The timed lines that are laid out unlike any surer row, as a remark between the rows is."""
    sure = {_layout(timing) for timing in timings if timing.is_sure}
    tagged = {_layout(timing) for timing in timings if timing.is_tagged}
    for timing in timings:
        is_a_phrase = len(timing.label.split()) > 1 and not timing.is_tagged
        if timing.is_sure and not is_a_phrase:
            continue
        surer = tagged if timing.is_sure else sure
        if surer and _layout(timing) not in surer:
            yield timing


def _read_rows(found: Sequence[LogEntry], op: str, shape: Shape | None, dtype: str | None, log: Log) -> None:
    sections = Sections(shape, log.report, log.notes)
    timings = [entry for entry in found if isinstance(entry, TimedLine) and not entry.doubt]
    odd = set(_odd_ones(timings))
    nearest = "f32"
    declared: str | None = None
    assumed: dict[str, dict[str, None]] = {}
    for entry in found:
        if isinstance(entry, DtypeLine):
            declared = entry.dtype
        elif isinstance(entry, ShapeLine):
            sections.state(entry)
        if not isinstance(entry, TimedLine):
            continue
        try:
            if entry.doubt:
                raise NotUnderstood(entry.doubt)
            name, ms = names.parse(entry.label, op), times.of_one_call(entry.body)
            if entry in odd:
                raise NotUnderstood(Message("it is unlike the other rows; if it is a kernel's, name it like them"))
            known = name.dtype or entry.dtype or dtype
            own_dtype = names.require_known(known or declared or nearest)
            variant = f"{own_dtype}_torch" if name.variant == "torch" else name.variant
            own_shape = sections.shape_of((variant, own_dtype), entry.line)
        except NotUnderstood as error:
            log.report(entry.line, entry.text, error.reason)
            continue
        if own_shape is None:
            log.report(entry.line, entry.text, Message("no readable shape line comes before it"))
            log.shapeless.add(log.unread[-1])
            continue
        log.rows.append(LogRow(own_shape, variant, ms, own_dtype, entry.is_cold))
        if known:
            nearest, declared = known, declared if declared == known else None
        else:
            assumed.setdefault(own_dtype, {})[name.variant] = None
    for taken, variants in assumed.items():
        log.notes.append(
            Message(
                "Read as {taken}, for want of a dtype in the name: {variants}. If that is wrong, give --dtype (in "
                "Python, dtype=).",
                taken=taken,
                variants=Listed(*list(variants)[:10]),
            )
        )


def _nothing_read(
    log: Log, found: Sequence[LogEntry], tool: other_tools.OtherTool | None, shape: Shape | None
) -> InputError:
    stated = [entry for entry in found if isinstance(entry, ShapeLine)]
    advice = other_tools.what_to_type(tool, shape or next(filter(None, map(readable, stated)), None))
    first = next((one for one in log.unread if one not in log.shapeless), None)
    why = Message("Line {line} ({text}) was not read, because {reason}.", **vars(first)) if first else ""
    if log.shapeless:
        fix = Message(
            "Give it with --shape 4096x4096 (in Python, shape=), or put a line such as `S=4096, K=4096` or "
            "`N=16777216` above the rows."
        )
        return InputError(sentences(Message("The log's shape is missing, so its times cannot become GB/s."), why, fix))
    return InputError(sentences(Message("No benchmark row was found."), "" if tool else why, advice))


def read(text: str, op: str, shape: Shape | None = None, dtype: str | None = None) -> Log:
    """`shape` serves the rows that come before any shape line, and `dtype` those that name none."""
    log = Log()
    profiled, lines = nsight.split(pasted.lines(text), op)
    tool = other_tools.recognise(text)
    found: list[LogEntry] = list(entries.read(tables.unfolded(lines)))
    if profiled:
        found = sorted([*found, *profiled], key=lambda entry: entry.line)
    elif tool:  # Its tables hold totals and other kernels, so only a script's own rows are read beside them.
        found = [one for one in found if not isinstance(one, TimedLine) or one.is_tagged]
    found = _with_names(found)
    _read_rows(_without_a_lone_count(found, shape, log) if shape else found, op, shape, dtype, log)
    log.unread.sort(key=lambda one: one.line)
    if not log.rows:
        raise _nothing_read(log, found, tool, shape)
    if tool and not profiled:
        log.notes.append(Message("The output of {tool} was passed over.", tool=Message(tool.name)))
    return log
