"""One look for every figure: a fixed colour for each variant, a title, and the source underneath."""

import contextlib
import io
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.style
import wcwidth
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from ..catalog.results import ESTIMATE_SUFFIX
from . import font, wrapping

# Okabe and Ito's colour-blind-safe palette, with indigo, wine and olive from Paul Tol's muted one.
COLOURS = {
    "f32": "#E69F00",
    "f32x4": "#0072B2",
    "f32_unrolled": "#009E73",
    "f16": "#D55E00",
    "f16x2": "#CC79A7",
    "f16x8": "#56B4E9",
    "f16x8_pack": "#332288",
    "tuned": "#882255",
    "torch": "#888888",
}
_SPARE = ["#44AA99", "#AA4499", "#999933", "#117733", "#CC6677", "#6699CC", "#661100", "#DDCC77"]
MARKERS = "osD^vP<X"
INK = "#222222"
WIDTH_INCHES = 8.4
_DPI = 100
# An opaque white card reads the same in the light and dark themes.
_RC: Any = {
    "figure.facecolor": "white",
    "font.family": ["sans-serif", font.FAMILY],
    "font.size": 10,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "grid.color": "#E4E4E4",
    "legend.frameon": False,
    "legend.fontsize": 9,
}


def colours(names: Iterable[str]) -> dict[str, str]:
    spare = itertools.cycle(_SPARE)
    return {
        name: COLOURS.get(name.removesuffix(ESTIMATE_SUFFIX)) or COLOURS.get(name.rpartition("_")[2]) or next(spare)
        for name in names
    }


@contextlib.contextmanager
def canvas(title: str, source: str, height: float) -> Iterator[Figure]:
    title, source = wrapping.fill(title, 76), wrapping.fill(source, 125)
    with matplotlib.style.context(["default", _RC]):
        footer = 0.1 + 0.15 * (source.count("\n") + 1)
        figure = Figure(figsize=(WIDTH_INCHES, height + footer), dpi=_DPI)
        FigureCanvasAgg(figure)
        share = footer / (height + footer)
        figure.set_layout_engine("constrained", rect=(0, share, 1, 1 - share))
        figure.suptitle(title, x=0.012, ha="left", fontsize=12, fontweight="bold", color=INK)
        figure.text(0.012, 0.06 / (height + footer), source, fontsize=8, color="#555555", va="bottom")
        yield figure


def add_legend(figure: Figure, entries: dict[str, Any]) -> None:
    """Between the axes and the source line."""
    layout: Any = figure.get_layout_engine()
    bottom = layout.get()["rect"][1]
    columns = 5 if sum(map(wcwidth.width, entries)) < 75 else 4
    place: Any = {"loc": "lower center", "bbox_to_anchor": (0.5, bottom), "borderaxespad": 0}
    legend = figure.legend(entries.values(), entries, ncols=columns, **place)
    bottom += legend.get_window_extent().height / figure.bbox.height
    layout.set(rect=(0, bottom, 1, 1 - bottom))


@dataclass(frozen=True)
class Picture:
    """A finished figure. `figure` is the matplotlib Figure, for those who want to change it."""

    figure: Figure
    description: str  # The alt text.
    data_digest: str  # nbval skips images, so this stands in for the plotted numbers.

    def __repr__(self) -> str:
        return f"{self.description} [data {self.data_digest[:8]}]"

    def _repr_png_(self) -> tuple[bytes, dict[str, str]]:
        buffer = io.BytesIO()
        self.figure.savefig(buffer, format="png", dpi=_DPI, facecolor="white", metadata={"Software": None})
        return buffer.getvalue(), {"alt": self.description}

    def save(self, path: str | Path) -> None:
        self.figure.savefig(path, dpi=150, facecolor="white")
