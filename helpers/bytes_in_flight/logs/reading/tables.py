"""Rewrite the rows of a table, whose heading holds their units and keys, so that each can be read alone."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from . import names, sizes, times

_MARKS = (r"[|│]", ";", r',(?=(?:[^"]*"[^"]*")*[^"]*$)')  # The last is a comma outside quotes.
_RULES = (*_MARKS, r" {2,}", r" +(?![(\[])")  # What may part the cells, in the order tried.
_UNIT = re.compile(rf"(?<![a-z/]){times.UNIT}", re.I)
_NAME = re.compile(
    r"(?:(?:kernel|variant|function|test)[ _]?)?(?:name)?|impl\w*|method|version|provider|内核|版本", re.I
)
_DTYPE = re.compile(r"d?_?type|data ?type|precision", re.I)
_CALLS = re.compile(times.CALL, re.I)
_FIGURE = re.compile(rf"\.?\d[\d.,e ±+/-]{{0,40}}(?:{times.UNIT})?", re.I)
_WIDEST = 300


@dataclass(frozen=True)
class _TableHeading:
    rule: str
    columns: list[str]


def _cells(line: str, rule: str) -> list[str]:
    return [cell.strip(' "') for cell in re.split(rule, line.strip(" >|│"))]


def _unit(column: str) -> re.Match[str] | None:
    """The unit of time in a column's heading. A bare S is a side of the shape, and not seconds."""
    return None if column in ("S", "s") else _UNIT.search(column)


def _is_time(column: str) -> bool:
    return bool(_unit(column) or times.LABEL.search(column))


def _is_size(column: str) -> bool:
    return bool(sizes.find(f"{column}=4096") or column == "n")


def _heading(line: str) -> _TableHeading | None:
    if len(line) > _WIDEST or re.search(r"(?<![a-z\d])\d|[:=]", line, re.I) or not _is_time(line):
        return None
    for rule in _RULES:
        columns = _cells(line, rule)
        if len(columns) > 1 and any(map(_is_time, columns)) and any(map(_is_key, columns)):
            return _TableHeading(rule, columns)
    return None


def _is_key(column: str) -> bool:
    return bool(column and _NAME.fullmatch(column)) or _is_size(column)


def _rewritten(line: str, heading: _TableHeading) -> list[str]:
    """A line for each kernel, or none if this is no row of that table."""
    cells = _cells(line, heading.rule)
    if len(cells) != len(heading.columns) or re.search(r"\w: |=", line):
        return []
    if not re.search(r"\w", line) or (sizes.find(line) and not any(map(_is_size, heading.columns))):
        return []
    name, keys, calls, timed = [], [], [], []
    for column, cell in zip(heading.columns, cells, strict=True):
        if _NAME.fullmatch(column):
            name.append("" if cell.isdigit() else cell)  # A number there is an index.
        elif _DTYPE.fullmatch(column):
            name.append(cell)
        elif _is_size(column):
            keys.append(f"{column}={cell.removesuffix('.0')}")
        elif _CALLS.fullmatch(column):
            calls.append(f"iters: {cell}")
        elif _is_time(column) and (_FIGURE.fullmatch(cell) or heading.rule in _MARKS):
            unit = _unit(column)
            label = re.sub(r"[\W_]+", " ", _UNIT.sub("", column)).strip()
            figure = cell if times.has_time(cell) or not unit else cell + unit[0]
            timed.append((label, figure if _FIGURE.fullmatch(cell) else "?"))
    shape, variant = ", ".join(keys), " ".join(name).strip()
    if not variant and all(names.dtype_in(label) or not times.LABEL.search(label) for label, _ in timed):
        return [f"{shape}  {label}: time:{time}" for label, time in timed]  # A column for each kernel.
    figures = [f"{label or 'time'}:{time}" for label, time in timed]
    return [f"{shape}  {variant}: {', '.join([*calls, *figures])}"] if timed else []


def unfolded(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    heading = None
    for number, line in lines:
        if found := _heading(line):
            heading = found
        rows = _rewritten(line, heading) if heading and not found and len(line) <= _WIDEST else []
        for row in rows or [line]:
            yield number, row
