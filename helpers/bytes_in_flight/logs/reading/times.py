"""Find the time of one call among a row's numbers."""

import re
from dataclasses import dataclass

from ...system.language import Message
from . import NotUnderstood
from .names import other_work

_NUMBER = r"[-+−]?(?:\d(?:[\d.,_']{0,24}\d)?|\.\d{1,24})(?:e[-+]?\d{1,3})?"
UNIT = r"(?:(?:milli|micro|nano|[mμun])?sec(?:ond)?s?|[mμun]?s)(?![a-z])|[毫微纳]?秒"
_MS_PER_PREFIX = {"mic": 1e-3, "m": 1.0, "毫": 1.0, "u": 1e-3, "μ": 1e-3, "微": 1e-3, "n": 1e-6, "纳": 1e-6}
_TIME = re.compile(
    rf"(?<![A-Za-z\d_.'])(?<!\d,)(?P<number>{_NUMBER}) {{0,3}}(?P<unit>{UNIT})(?! ?=)"
    rf"|(?<![A-Za-z\d/])(?P<unit_first>(?!s ?[:=])(?:{UNIT}))[)\]\"']{{0,2}} ?[:=] {{0,9}}"
    rf"(?P<number_last>{_NUMBER})(?![\w.])",
    re.I,
)
_SPREAD = re.compile(rf"(?<=\d) ?(?:±|\+/?-) ?{_NUMBER}|(?:±|\+/?-) ?{_NUMBER} ?(?:{UNIT})", re.I)
_KINDS = {  # In order: the first that a label matches is its kind.
    "aside": r"std|dev|err|max|worst|slowest|first|p9\d|saved|diff|\bvs\b|\bwas\b",
    "mean": r"avg|average|mean|\bper\b|each|平均",
    "median": r"median|\bmed\b|p50",
    "total": r"total|\bsum\b|总",
    "least": r"\bmin|best|fastest",
}
LABEL = re.compile(
    r"(?<![a-z])(?:(?:run|exec)?time|avg|average|mean|median|total|min|best|elapsed|latency|duration|cost|execution)"
    r"(?![a-z])|平均|总?[耗用]时|时间",
    re.I,
)
CALL = r"iter[a-z]{0,6}|runs?|calls?|launch(?:es)?|reps?|repeats?|repetitions?|loops?"
_PER_CALL = re.compile(
    rf" ?(?:/|per ) ?(?:{CALL}|it|op|kernel|次)| (?:each|on average)| ?\(?(?:avg|mean)(?! ?[:=\d])", re.I
)
_IN_ALL = re.compile(r" \(?(?:in )?total(?! ?[:=\d])", re.I)
_A_DIFFERENCE = re.compile(r" (?:faster|slower|more|less|longer|sooner|later|ago)\b", re.I)
_CALLS = re.compile(
    rf"(?<!warmup.)(?:{CALL}) ?[:=] ?(\d[\d,]{{0,9}})|(?<![\w.,])(\d[\d,]{{0,9}}) (?:{CALL}|times)\b", re.I
)
_AVERAGED = re.compile(r"(?:avg|average|mean|median|best|min)[a-z.]{0,2} (?:of|over)", re.I)


@dataclass(frozen=True)
class _LabelledTime:
    kind: str
    number: str
    unit: str
    before: str


def has_time(text: str) -> bool:
    return bool(_TIME.search(text))


def span(text: str) -> tuple[int, int] | None:
    """Where the first time is."""
    found = _TIME.search(text)
    return found.span() if found else None


def in_ms(number: str, unit: str) -> float:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", number):
        raise NotUnderstood(
            Message("the comma in {number} may mark decimals or thousands; write it without one", number=number)
        )
    if re.fullmatch(r"[1-9]\d{0,2}([,_']\d{3})+(\.\d+)?", number):
        plain = re.sub("[,_']", "", number)
    elif re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+,\d+", number):
        plain = number.replace(".", "").replace(",", ".")
    else:
        plain = number.replace(",", ".").replace("−", "-")
    try:
        value = float(plain)
    except ValueError:
        raise NotUnderstood(Message("{number} is not a number", number=number)) from None
    if not 1e-12 < value < 1e15:
        raise NotUnderstood(Message("a time of {number} cannot be right", number=number))
    return value * next((ms for prefix, ms in _MS_PER_PREFIX.items() if unit.lower().startswith(prefix)), 1e3)


def _times(text: str) -> list[_LabelledTime]:
    found, start = [], 0
    for match in _TIME.finditer(text):
        before, start = text[start : match.start()][-40:], match.end()
        label = re.split(r"[,;|\]]", before)[-1].lower().replace("_", " ")
        kind = next((kind for kind, words in _KINDS.items() if re.search(words, label)), "")
        if other_work(label) or _A_DIFFERENCE.match(text, match.end()):
            kind = "aside"
        elif kind != "aside" and _PER_CALL.match(text, match.end()):
            kind = "mean"
        elif not kind and _IN_ALL.match(text, match.end()):
            kind = "total"
        elif not kind and LABEL.search(label):
            kind = "time"
        found.append(
            _LabelledTime(kind, match["number"] or match["number_last"], match["unit"] or match["unit_first"], before)
        )
    return found


def of_one_call(text: str) -> float:
    """The time of one call in milliseconds, chosen among the times that a row gives."""
    text = _SPREAD.sub("", text)
    found = _times(text)
    if not found:
        raise NotUnderstood(Message("it has no time with a unit, such as time:0.398ms; it may be cut off"))
    counted = _CALLS.search(text)
    calls = int((counted[1] or counted[2]).replace(",", "")) if counted else 0
    kinds = ["mean", "median"]
    if calls in (0, 1) or _AVERAGED.search(text):
        kinds += ["time", ""]
    if calls:
        kinds.append("total")
    kind = next((kind for kind in [*kinds, "least"] if any(one.kind == kind for one in found)), None)
    if kind is None:
        raise NotUnderstood(Message("its time may not be that of one call; label the mean, as in avg:0.398ms"))
    chosen, *others = (one for one in found if one.kind == kind)
    if others:
        raise NotUnderstood(Message("it has several times; keep the mean of one call"))
    if split := re.search(r"(?<![\w.,=])(\d[\d.,]{0,12} |\d{1,4}[:/~–-]|\d{1,4} (?:[-~–]|to) )$", chosen.before):
        raise NotUnderstood(
            Message("its time, {lead}{number}, is not one plain number", lead=split[1], number=chosen.number)
        )
    return in_ms(chosen.number, chosen.unit) / (calls if kind == "total" else 1)
