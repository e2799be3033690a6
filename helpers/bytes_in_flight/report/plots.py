"""Plot a table of results, with the spread, the hardware's limit and the source drawn in."""

import contextlib
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes

from ..catalog.provenance import ESTIMATE
from ..catalog.results import MODEL_ERROR, SMALLEST_DIFFERENCE
from ..catalog.table import (
    captioned,
    estimated,
    format_value,
    require_columns,
    source_of,
    with_estimates_named,
    with_setting,
)
from ..compiler.parse.source import digest
from ..system.errors import InputError
from ..system.language import ENGLISH, current, listed, tr, translated
from . import bar_labels, colours, labels, style, verdicts, wrapping
from .bar_labels import BarLabel
from .colours import Look
from .style import Picture

_SHARES = ("of_ceiling", "of_peak", "error")
_TIMED = ("gb_per_s", "us", "speedup", "of_ceiling", "of_peak")


def _half_spread(rows: pd.DataFrame, y: str) -> pd.Series:
    measured = y in _TIMED and "spread" in rows
    return (rows[y] * rows["spread"] / 2).fillna(0).abs() if measured else rows[y] * 0


def _draw_lines(axes: Axes, rows: pd.DataFrame, x: str, y: str, by: str, looks: dict[str, Look]) -> None:
    for position, (name, look) in enumerate(looks.items()):
        own = rows[rows[by] == name].sort_values(x)
        if len(own):
            colour, marker = look.colour, look.marker
            line = "--" if own["is_estimate"].any() else "-"
            if own[x].duplicated().any():  # A line through several points at one x would zigzag.
                line = ""
            fill = "white" if own["is_estimate"].any() else colour
            size = 5 if position else 7  # The first still shows when another lies on top of it.
            axes.plot(own[x], own[y], color=colour, marker=marker, mfc=fill, ms=size, linestyle=line, label=name)
            error = _half_spread(own, y)
            axes.fill_between(own[x], own[y] - error, own[y] + error, color=colour, alpha=0.25, linewidth=0)
    if (rows[x] > 0).all():
        axes.set_xscale("log", base=10 if rows[x].max() > 2000 * rows[x].min() or x == "mb" else 2)
        axes.xaxis.set_major_formatter(ticker.FuncFormatter(lambda value, _: format_value(value)))
        axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    if x == "mb" and "l2_mb" in rows and rows["l2_mb"].nunique() == 1:
        l2_mb = rows["l2_mb"].dropna().iloc[0]
        label = tr("L2 size ({mb:.0f} MB)", mb=l2_mb)
        axes.axvline(l2_mb, color=style.INK, linestyle=":", linewidth=1, label=label)


def _bar_fill(look: Look, is_estimate: bool, is_in_legend: bool) -> dict[str, Any]:
    """An estimate is hollow. A bar that is named on the axis needs no pattern to tell it from another of its colour."""
    pattern = look.hatch if is_in_legend else ""
    if is_estimate:
        return {"color": "white", "edgecolor": look.colour, "hatch": "////" + pattern}
    return {"color": look.colour, "edgecolor": "white", "linewidth": 0, "hatch": pattern}


def _draw_bars(
    axes: Axes, rows: pd.DataFrame, x: str, y: str, by: str, looks: dict[str, Look], groups: list[Any], room: int
) -> list[BarLabel]:
    if rows.duplicated(list({x, by})).any():
        raise InputError(
            tr("Several rows share one bar for {x} and {by}. Filter them, or add panels= or by=.", x=x, by=by)
        )
    written = []
    for position, group in enumerate(groups):
        own = rows[rows[x] == group]
        width = 0.8 / rows.groupby(x).size().max()
        places = position + width * (np.arange(len(own)) - (len(own) - 1) / 2)
        for place, (_, row), error in zip(places, own.iterrows(), _half_spread(own, y), strict=True):
            label = None if x == by else row[by]
            fill = _bar_fill(looks[row[by]], row["is_estimate"], is_in_legend=x != by)
            bar = axes.bar(place, row[y], width * 0.92, yerr=error or None, label=label, **fill)
            if len(rows) <= room // 6:
                written.append(bar_labels.write(axes, bar, format_value(row[y], y)))
    letters = max(6, room // len(groups))
    names = [labels.of_value(group, x) for group in groups]
    names = [name.replace("×", "×\n") if len(name) >= letters else name for name in names]
    names = [name if "\n" in name else wrapping.fill(name, letters, break_long_words=False) for name in names]
    axes.set_xticks(range(len(groups)), names, fontsize=9)
    return written


def _draw_own_ceilings(axes: Axes, rows: pd.DataFrame, groups: list[Any]) -> None:
    """Draw each GPU's ceiling over its bars, since each can reach a different share of its peak."""
    ceilings = (rows["of_peak"] / rows["of_ceiling"]).groupby(rows["gpu"]).median().dropna()
    places = np.array([groups.index(name) for name in ceilings.index])
    look: Any = {"color": style.INK, "linestyle": "--", "linewidth": 1, "label": tr("the card's own ceiling")}
    axes.hlines(ceilings, places - 0.47, places + 0.47, **look)


def _draw_limit(axes: Axes, rows: pd.DataFrame, y: str) -> None:
    def line(height: float, label: str, is_solid: bool = False) -> None:
        axes.axhline(height, color=style.INK, linestyle="-" if is_solid else "--", linewidth=1, label=label)

    if y == "speedup":
        if rows["is_estimate"].any():
            margin = rows["margin"].max() if "margin" in rows else MODEL_ERROR
            axes.axhspan(1 / (1 + margin), 1 + margin, color="#EEEEEE", zorder=0, label=tr("undecided"))
        else:
            axes.axhspan(1 - SMALLEST_DIFFERENCE, 1 + SMALLEST_DIFFERENCE, color="#DDDDDD", zorder=0)
        line(1, tr("a tie"))
    elif y == "error":
        line(0, tr("a perfect prediction"))
    for share, name in (("of_ceiling", tr("measured DRAM ceiling")), ("of_peak", tr("peak DRAM bandwidth"))):
        if y == share:
            line(1, name, share == "of_peak")
        elif y in ("gb_per_s", "tokens_per_s") and share in rows and "pinned" not in set(rows.get("memory", [])):
            for height in (rows[y] / rows[share]).dropna().round().unique():
                line(height, name, share == "of_peak")


def _default_title(frame: pd.DataFrame, x: str, y: str) -> str:
    if {"variant", "us"} <= set(frame.columns):
        names = [name for name in frame["variant"].unique() if "torch" not in name] or ["torch"]
        if "dtype" in frame:
            same = set(frame[frame["dtype"] == frame["dtype"].iloc[0]]["variant"])
            names = [name for name in names if name in same]
        if len(names) > 1:
            with contextlib.suppress(InputError):  # They never met on equal terms.
                return str(verdicts.headline(frame, names[-1], names[0]))
    return tr(
        "{y} by {x}", y=labels.of_column(y), x=x.replace("_", " ") if current() == ENGLISH else labels.of_column(x)
    )


def _flagged(title: str, is_estimate: pd.Series) -> str:
    """Mark the title of a figure with estimates, unless its author has, for example by quoting a verdict."""
    if not is_estimate.any() or title.startswith((ESTIMATE, translated(ESTIMATE))):
        return title
    return tr("ESTIMATE: {title}" if is_estimate.all() else "{title}, with some ESTIMATES", title=title)


def _footer(frame: pd.DataFrame, source: str, y: str, has_lines: bool) -> str:
    constant = (name for name in ("op", "shape", "mode") if name in frame and frame[name].nunique(dropna=False) == 1)
    setting = listed(labels.of_value(frame[name].iloc[0], name) for name in constant)
    text = str(with_setting(source, setting))
    if not _half_spread(frame, y).any():
        return text
    return tr(
        "{about}. Bands: the interquartile range of the timings."
        if has_lines
        else "{about}. Whiskers: the interquartile range of the timings.",
        about=text,
    )


def _description(title: str, x: str, y: str, source: str) -> str:
    across = labels.of_column(x)
    across = across[0].lower() + across[1:] if x in labels.AXES else across
    return tr(
        "{title}. {y} by {x}. {source}", title=title.rstrip(".。"), y=labels.of_column(y), x=across, source=source
    )


def _with_launches_named(frame: pd.DataFrame, x: str, by: str, panels: str | None) -> pd.DataFrame:
    """Make a series of each launch of one kernel, by adding its block size or its blocks per SM to its name."""
    keys = [name for name in dict.fromkeys((x, by, panels)) if name]
    for extra in ("block", "blocks_per_sm"):
        if by == "variant" and extra in frame and extra not in keys and frame.duplicated(keys).any():
            differs = frame.groupby(keys, dropna=False)[extra].transform("nunique") > 1
            pairs = zip(frame[by], frame[extra], strict=True)
            names = [
                tr("{name}, {launch}", name=labels.of_value(name, by), launch=captioned(value, extra))
                for name, value in pairs
            ]
            frame = frame.assign(**{by: frame[by].where(~differs, names)})
    return frame


def plot(
    results: pd.DataFrame,
    y: str = "gb_per_s",
    x: str | None = None,
    *,
    by: str = "variant",
    panels: str | None = None,
    title: str | None = None,
    log: bool = False,
) -> Picture:
    """Plot column `y` against column `x`, with one colour for each value of `by`.

    A numeric `x` gives lines and any other gives bars; by default it is the shape, or the variant when there
    is one shape. `panels` names a column to split by, and `log` makes the y axis logarithmic. With no
    `title`, the figure states how the last variant compares with the first.
    """
    if not isinstance(results, pd.DataFrame) or results.empty:
        raise InputError(tr("There is nothing to plot. Give a table with rows, as bif.benchmark returns."))
    x = x or ("shape" if "shape" in results and results["shape"].nunique() > 1 else by)
    require_columns(results, x, y, by, panels)
    frame = pd.DataFrame(with_estimates_named(results, by)).assign(is_estimate=estimated(results))
    frame = frame.dropna(subset=[x, y]).infer_objects().astype({by: str})
    if frame.empty or not pd.api.types.is_numeric_dtype(frame[y]):
        raise InputError(tr("Column {y!r} has no numbers to plot against {x!r}. Try y='us'.", x=x, y=y))
    if panels is None:
        split = (name for name in ("gpu", "op", "mode", "memory") if name in frame and name not in (x, by))
        panels = next((name for name in split if frame[name].nunique() > 1), None)
    variants = frame[by]
    frame = _with_launches_named(frame, x, by, panels)
    parts = list(frame.groupby(panels, sort=False)) if panels else [("", frame)]
    numeric = pd.api.types.is_numeric_dtype(frame[x])
    stacked = len(parts) > 1 and not numeric and frame[x].nunique() * len(parts) > 9
    title = _flagged(title or _default_title(frame, x, y), frame["is_estimate"])
    source = str(source_of(results))
    footer = _footer(frame, source, y, numeric)
    looks = colours.looks(dict(zip(frame[by], variants, strict=True)))

    with style.canvas(title, footer, 1.3 + 1.9 * len(parts) if stacked else 4.0) as figure:
        grid = figure.subplots(*((len(parts), 1) if stacked else (1, len(parts))), sharey=True, squeeze=False)
        if stacked:
            for axes in grid.flat[1:]:
                axes.sharex(grid.flat[0])
        legend, written = {}, []
        for axes, (name, rows) in zip(grid.flat, parts, strict=True):
            if numeric:
                _draw_lines(axes, rows, x, y, by, looks)
            else:
                # Stacked panels share the labels under the last, so each needs every group, in one order.
                groups = list((frame if stacked else rows)[x].unique())
                written += _draw_bars(axes, rows, x, y, by, looks, groups, 84 if stacked else 84 // len(parts))
                if (x, y) == ("gpu", "of_peak") and "of_ceiling" in rows:
                    _draw_own_ceilings(axes, rows, groups)
            _draw_limit(axes, rows, y)
            axes.set(
                title=labels.of_value(name, panels), xlabel=labels.of_axis(x), ylabel=labels.of_axis(y), ymargin=0.1
            )
            axes.set_yscale("log" if log else "linear")
            if log and frame[y].max() < 500 * frame[y].min():
                axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
            axes.yaxis.set_minor_formatter(ticker.NullFormatter())
            axes.yaxis.set_major_formatter(
                ticker.PercentFormatter(1, 0) if y in _SHARES else ticker.FuncFormatter(lambda v, _: f"{v:,.10g}")
            )
            axes.grid(axis="y")
            axes.label_outer()
            legend.update({label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)})
        if not log and y != "speedup" and (frame[y] >= 0).all():
            grid.flat[0].set_ylim(bottom=0)
        if legend:
            series = {labels.of_value(name, by): handle for name, handle in legend.items() if name in looks}
            style.add_legend(figure, series | {name: handle for name, handle in legend.items() if name not in looks})
        bar_labels.move_off_lines(figure, written)
    plotted = [[format_value(value) for value in frame[name]] for name in (x, y, by)]
    return Picture(figure, _description(title, x, y, source), digest(plotted))
