"""Results as a DataFrame that always says where its figures come from."""

import html
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd

from ..system.errors import unknown
from ..system.language import later, listed, tr, translated
from .provenance import shown_source
from .results import ESTIMATE, ESTIMATE_FRAME, ESTIMATE_SUFFIX, UNKNOWN_NOISE, Row, compare

# Columns that say what was run. One that holds a single value moves to the caption.
CONTEXT = ("gpu", "op", "dtype", "shape", "mb", "mode", "memory", "block", "blocks_per_sm")
_HIDDEN = ("source", "l2_mb")
_PERCENT = ("spread", "of_ceiling", "of_peak", "error", "median_error", "worst_error")
_CAPTIONS = {
    "mb": later("{value} MB moved"),
    "block": later("{value} threads a block"),
    "blocks_per_sm": later("{value} blocks per SM"),
}
# The other modes are known by their names in the code.
_SETTINGS = (later("cold"), later("warm"), later("host"), later("pinned"))
_UNSAID = ("gpu", "dtype")  # The source names the one and the variants name the other.
_MOST_ROWS = 40


def format_value(value: Any, column: object = "") -> str:
    if value is None or value is pd.NA:
        return ""
    if isinstance(value, bool | np.bool_) or not isinstance(value, int | float | np.number):
        return str(value)
    number = float(value)
    if np.isnan(number):
        return ""
    if column in _PERCENT:
        return f"{number:.1%}"
    if column == "speedup":
        return f"{number:.2f}×"
    if isinstance(value, int | np.integer) or abs(number) >= 100 or column in ("block", "blocks_per_sm"):
        return f"{number:,.0f}"
    return f"{number:.3g}" if abs(number) < 1 or number.is_integer() else f"{number:#.3g}"


def captioned(value: Any, column: str) -> str:
    """A value with its unit, as in "64 threads a block"."""
    text = format_value(value, column)
    if column in _CAPTIONS:
        return tr(_CAPTIONS[column], value=text)
    return translated(text) if column in ("mode", "memory") and text in _SETTINGS else text


def source_of(frame: pd.DataFrame) -> str:
    if "source" in frame.columns:
        labels = list(dict.fromkeys(frame["source"]))  # One that another repeats, with a note added, is left out.
        return "; ".join(one for one in labels if not any(other.startswith(f"{one} (") for other in labels))
    return str(frame.attrs.get("source", ""))


def estimated(frame: pd.DataFrame) -> pd.Series:
    """Which rows come from the model."""
    if "source" in frame.columns and frame.columns.nlevels == 1:
        return frame["source"].astype(str).str.startswith(ESTIMATE)
    return pd.Series(ESTIMATE in source_of(frame), frame.index, bool)


def told_apart(frame: pd.DataFrame, column: str) -> pd.DataFrame:
    """Where estimates stand among measurements, their names in this column say so."""
    marks = estimated(frame)
    if marks.nunique() < 2:
        return frame
    names = frame[column].astype(str)
    return frame.assign(**{column: names.where(~marks, names + ESTIMATE_SUFFIX)})


def require_columns(frame: pd.DataFrame, *names: str | None) -> None:
    for name in names:
        if name is not None and name not in frame.columns:
            raise unknown(later("column"), name, map(str, frame.columns))


def with_speedups(rows: list[Row], is_estimate: bool = False) -> list[Row]:
    """Compare each row of one race with the first."""
    first = rows[0]
    for row in rows:
        row["speedup"] = first["us"] / row["us"]
        noise = row["spread"] + first["spread"] if "spread" in row else UNKNOWN_NOISE
        row["verdict"] = later("baseline") if row is first else compare(row["speedup"], noise, is_estimate)
    return rows


class Table(pd.DataFrame):
    """A pandas DataFrame whose display carries its source."""

    @property
    def _constructor(self) -> type[Self]:
        return type(self)

    def __finalize__(self, other: Any, method: str | None = None, **options: Any) -> Self:
        super().__finalize__(other, method, **options)
        if "source" in self.columns and self.columns.nlevels == 1:  # So it outlives the column.
            self.attrs["source"] = "; ".join(dict.fromkeys(map(str, self["source"].to_numpy().ravel())))
        return self

    @classmethod
    def of(cls, rows: Iterable[Row], source: str) -> Self:
        table = cls([{**row, "source": source} for row in rows])
        table.attrs["source"] = source
        return table

    @classmethod
    def of_mixed(cls, rows: Iterable[Row]) -> Self:
        """Each row names its own source."""
        table = cls(list(rows))
        table.attrs["source"] = source_of(table)
        return table

    def wide(self, values: str = "speedup", rows: str = "shape", columns: str = "variant") -> "Table":
        """One value for each row and column, in the order in which they were run."""
        require_columns(self, values, rows, columns)
        varying = [name for name in ("gpu", "op", "mode") if name in self and self[name].nunique() > 1]
        index = [name for name in varying if name not in (rows, columns)] + [rows]
        table = Table(
            told_apart(self, columns).pivot_table(values, index, columns, aggfunc="median", sort=False).reset_index()
        )
        table.columns.name = None
        table.attrs = {"source": source_of(self), "values": values, "about": [values, *self._constants()[1]]}
        return table

    def _constants(self) -> tuple[list[str], list[str]]:
        names = [name for name in CONTEXT if name in self.columns and self[name].nunique(dropna=False) == 1]
        said = {name: self[name].iloc[0] for name in names if name not in _UNSAID}
        return names, [captioned(value, n) for n, value in said.items() if format_value(value) not in ("", "dram")]

    def _display(self) -> tuple[pd.DataFrame, str]:
        constant, about = self._constants() if self.columns.nlevels == 1 else ([], [])
        frame = pd.DataFrame(self)
        if (marks := estimated(self)).nunique() > 1:
            frame = frame.assign(basis=np.where(marks, translated(ESTIMATE), tr("measured")))
        elif marks.any():
            frame = frame.drop(columns="spread", errors="ignore")
        if frame.index.name or frame.index.nlevels > 1 or not pd.api.types.is_integer_dtype(frame.index):
            frame = frame.reset_index(allow_duplicates=True)
        names = [name for name in frame.columns.unique() if name not in (*constant, *_HIDDEN)] or constant
        frame = frame[names].astype(object)
        for position, name in enumerate(frame.columns):
            style = name if name in CONTEXT else self.attrs.get("values", name)
            frame.isetitem(position, [format_value(value, style) for value in frame.iloc[:, position]])
        source, setting = shown_source(source_of(self)), listed([*self.attrs.get("about", []), *about])
        if source and setting:
            return frame, tr("{source}. {setting}", source=source, setting=setting)
        return frame, source or setting

    def _banner(self) -> str:
        if ESTIMATE not in source_of(self):
            return ""
        is_mixed = not all(part.startswith(ESTIMATE) for part in source_of(self).split("; "))
        return tr(
            "Some of these figures are ESTIMATES, and were not measured."
            if is_mixed
            else "These figures are ESTIMATES, and were not measured."
        )

    def __repr__(self) -> str:
        frame, caption = self._display()
        with pd.option_context("display.unicode.east_asian_width", True):
            body = frame.to_string(index=False, max_rows=_MOST_ROWS)
        return "\n".join(filter(None, [self._banner(), body, caption]))

    def _repr_html_(self) -> str:
        frame, caption = self._display()
        body = frame.to_html(index=False, border=0, max_rows=_MOST_ROWS)
        if banner := self._banner():
            body = f'<div style="{ESTIMATE_FRAME}"><b>{banner}</b>{body}</div>'
        return f'<div style="overflow-x:auto">{body}<small>{html.escape(caption)}</small></div>'
