"""Cut a script's output into entries: the rows, and what is said of their shape and dtype."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ...system.language import Message, Words
from . import names, pasted, sizes, times

_WORD = re.compile(r"(?<![A-Za-z0-9_])[A-Za-z_][A-Za-z0-9_]{0,80}")
_DTYPE = re.compile(r"(?<![a-z])(?:d_?type|data ?type|precision)[\"']?[ :=\"']{1,9}(?:torch\.)?(\w{1,20})", re.I)
_TAG = re.compile(r"out_[\w.-]{1,80}(?:\([\w+ -]{1,30}\))?", re.I)
_NAME_ENDS = re.compile(r"(?<!:):(?!:)|\[|\w{1,30}\"? ?=| =|(?<![\w.(<])(?!\d\d?[>:])\d| (?:took|takes|in) |->", re.I)
_IN_A_SENTENCE = re.compile(
    r"\b(?:i|we|it|is|are|was|the|an?|and|but|than|why|that|about|should|got|gets?|seems?|only)\b|[?!]", re.I
)
_CHINESE_PHRASE = re.compile(r"[\u4e00-\u9fff]{7}")
_LOOSE_COUNT = re.compile(r"(?:^|\| {0,20}|  |, ?)(\d{4,12})(?= {0,20}[|,]|  )")
_BRACKETED = re.compile(r"\[[^][]{0,200}\]")
_NAMING = re.compile(r"(?:kernel|variant|version|method|impl\w{0,10})(?: name)? ?[:=] {0,20}(\w[\w ]{0,60})", re.I)
_HEADING = re.compile(
    r"[ >=#\[-]{0,200}(?:testing |running )?([a-z]{1,6}\d{0,2})(?: results| kernels| tests?)?[ :.=#\]-]{0,200}", re.I
)
_SENTENCE = Message("it reads as a sentence; a row looks like `my_f32: time:0.398ms`")
NAMELESS = Message("it has a time but no variant's name, such as out_f32")
_MOST_WORDS = 5
_LONGEST_ROW = 600
_WRAPPED_LINES = 2  # A narrow terminal may break one row over this many more lines.


@dataclass(frozen=True)
class TimedLine:
    """A name, and the text that holds its time."""

    line: int
    text: str
    label: str
    body: str
    dtype: str | None = None  # Where it is given apart from the name.
    doubt: Words = ""  # Why it cannot be a row.
    is_sure: bool = False  # Its name has a dtype or starts with out_, so it can hardly be anything but a row.
    is_cold: bool = False

    @property
    def is_tagged(self) -> bool:
        return bool(_TAG.match(self.label))


@dataclass(frozen=True)
class ShapeLine:
    line: int
    text: str
    size: sizes.ShapeMention


@dataclass(frozen=True)
class DtypeLine:
    line: int
    dtype: str


@dataclass(frozen=True)
class NameLine:
    """A line such as "Kernel: naive", which names the next time."""

    line: int
    label: str


LogEntry = TimedLine | ShapeLine | DtypeLine | NameLine


def _anchors(text: str) -> Iterator[re.Match[str]]:
    """The words that can hardly be anything but part of a row's name."""
    return (word for word in _WORD.finditer(text) if word[0].lower().startswith("out_") or names.dtype_in(word[0]))


def _segments(line: str) -> Iterator[tuple[int, int]]:
    """Split a line that holds several rows. A new one starts at out_, or at a dtype that follows a time."""
    start, named = 0, False
    for word in _anchors(line):
        tagged = word[0].lower().startswith("out_")
        so_far = line[max(start, word.start() - _LONGEST_ROW) : word.start()]
        if named and (tagged or times.has_time(so_far)):
            # The words just before a dtype, back to a comma, are part of its name.
            lead = None if tagged else re.search(r"(?<=[,;|]) ?[A-Za-z][A-Za-z (]{0,30}$", so_far)
            end = word.start() - len(lead[0]) if lead else word.start()
            yield start, end
            start = end
        named = True
    yield start, len(line)


def _is_prose(body: str) -> bool:
    """Whether the words between a name and its time are a sentence's."""
    time = times.span(body)
    lead = _BRACKETED.sub("", body[: time[0] if time else None])
    if re.search(rf"(?:{times.LABEL.pattern})[^:=,]{{0,12}}[:=] *$", lead, re.I):
        return False
    return any(word[0] not in ("a", "!") for word in _IN_A_SENTENCE.finditer(lead)) or bool(
        _CHINESE_PHRASE.search(lead)
    )


def _doubt(label: str, body: str, bare: str) -> Words:
    is_wordy = len(re.findall(r"\w+", label)) > _MOST_WORDS or _CHINESE_PHRASE.search(label)
    if is_wordy or _IN_A_SENTENCE.search(label) or _is_prose(body):
        return _SENTENCE
    if size := _LOOSE_COUNT.search(_BRACKETED.sub("", bare)):
        return Message("{size} may be its size; write N={size} if it is", size=size[1])
    return "" if re.search(r"[^\W\d_]", label) else NAMELESS


def _timing(number: int, text: str, bare: str) -> TimedLine:
    """Split a line into its name and the text that holds its time. `bare` is `text` with its shapes blanked out."""
    stated = _DTYPE.search(bare)
    dtype = names.dtype_in(stated[1]) if stated else None
    bare = pasted.without_prefix(_DTYPE.sub(" ", bare) if dtype else bare)
    anchor = next(_anchors(bare), None)
    if anchor and (tag := _TAG.match(bare, anchor.start())):
        before = "".join(bare[: tag.start()].split()[-1:])
        label = f"{before} {tag[0]}" if names.other_work(before) else tag[0]
        more = re.match(r"(?: [A-Za-z(][\w()]{0,20}){1,2}(?=:)", bare[tag.end() :])
        extra = more[0] if more and not times.LABEL.search(more[0]) else ""
        body = bare[tag.end() + len(extra) :]
        return TimedLine(number, text, label + extra, body, dtype, _SENTENCE if _is_prose(body) else "", is_sure=True)
    start = anchor.end() if anchor else 0
    stops = [found.start() for pattern in (_NAME_ENDS, times.LABEL) if (found := pattern.search(bare, start))]
    if first := times.span(bare):
        stops.append(max(start, first[0]))
    end = min(stops, default=len(bare))
    # In "Average time for f32: 0.4 ms" the time's label comes first.
    leading = [found[0] for found in times.LABEL.finditer(bare, 0, end)]
    label = re.sub(r"\b(?:for|of)\b", " ", times.LABEL.sub(" ", bare[:end]))
    body = " ".join([*leading, bare[end:]])
    return TimedLine(number, text, label, body, dtype, _doubt(label, body, bare), is_sure=bool(anchor or dtype))


def _unwrapped(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Join a row whose time has not come yet to the lines that finish it."""
    held: list[tuple[int, str]] = []
    for number, line in lines:
        if held:
            rest = line.lstrip("> ")
            if _TAG.search(rest) or _starts_a_row(rest) or sizes.find(rest) or len(held) > _WRAPPED_LINES:
                yield from held
                held = []
            else:
                held.append((number, line))
                glue = " " if times.LABEL.match(rest) else ""
                joined = "".join([held[0][1], *(text.lstrip("> ") for _, text in held[1:-1]), glue, rest])
                if not _is_unfinished(joined):
                    is_labelled = times.LABEL.search(joined[-80:]) and not names.other_work(rest)
                    yield from [(held[0][0], joined)] if is_labelled else held
                    held = []
                continue
        if _is_unfinished(line):
            held = [(number, line)]
        else:
            yield number, line
    yield from held


def _starts_a_row(line: str) -> bool:
    first = _WORD.match(pasted.without_prefix(line))
    return bool(names.dtype_in(line[:_LONGEST_ROW])) or bool(
        first and len(first[0]) > 3 and times.has_time(line) and not times.LABEL.match(first[0])
    )


def _is_unfinished(line: str) -> bool:
    tail = line[-_LONGEST_ROW:]
    anchors = list(_anchors(tail))
    if not anchors or _DTYPE.search(tail):
        return False
    return not times.has_time(tail[anchors[0].start() if len(tail) < 200 else anchors[-1].start() :])


def _entries(number: int, line: str) -> Iterator[LogEntry]:
    segments = list(_segments(line))
    for start, end in segments:
        text = bare = line[start:end]
        if len(text) > _LONGEST_ROW:
            text = bare = f"{text[: _LONGEST_ROW // 2]} … {text[-_LONGEST_ROW // 2 :]}"
        found = sizes.find(text)
        for size in found:
            bare = bare[: size.start] + " " * (size.end - size.start) + bare[size.end :]
        stated = [ShapeLine(number, text[size.start : size.end], size) for size in found]
        timing, time = _timing(number, text, bare), times.span(bare)
        is_cut_off = timing.is_sure and re.search(r"^ *: *\[|(?:time|avg) ?[:=]", timing.body, re.I)
        if not (time or is_cut_off or text.endswith(":?")):
            yield from stated
            is_code = re.search(r"\w\(|==|--dtype", bare)
            if dtype := _heading(bare) or (None if is_code else timing.dtype):
                yield DtypeLine(number, dtype)
            if named := _NAMING.fullmatch(pasted.without_prefix(bare).rstrip()):
                yield NameLine(number, named[1])
            continue
        # A shape after the time is the row's own, unless lines were run together and it heads the next rows.
        own = [one for one in stated if not time or one.size.start < time[0]]
        if time and len(segments) == 1 and not re.search("---|===", text[time[1] :]):
            own = stated
        if timing.is_tagged:  # What it prints of its values is no shape.
            own = [one for one in own if one.size.trust > sizes.Trust.FRAGMENT]
        yield from own
        yield timing
        yield from (one for one in stated if one not in own and one.size.trust > sizes.Trust.FRAGMENT)


def _heading(line: str) -> str | None:
    """The dtype in a line such as "=== FP16 ==="."""
    found = _HEADING.fullmatch(line)
    return names.dtype_in(found[1]) if found else None


def read(lines: Iterable[tuple[int, str]]) -> Iterator[LogEntry]:
    for number, line in _unwrapped(lines):
        if re.search(r"[\d:=]|half|float|double", line, re.I):  # Any other line has nothing to give.
            yield from _entries(number, line)
