"""Write each bar's value beside its end, or as near to that as the lines of the figure allow."""

from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.path import Path
from matplotlib.text import Annotation

_GAP_POINTS = 3  # Between a label and the end of its bar.
_CLEARANCE_PIXELS = 3  # Between a label and a line.


@dataclass(frozen=True)
class BarLabel:
    axes: Axes
    bar: Rectangle
    text: Annotation


def write(axes: Axes, bar: BarContainer, text: str) -> BarLabel:
    box = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}
    (written,) = axes.bar_label(bar, [text], padding=_GAP_POINTS, fontsize=8.5, bbox=box, zorder=5)
    return BarLabel(axes, bar[0], written)


def _lines(axes: Axes) -> list[Path]:
    """The lines that the legend names, such as the ceiling, in pixels."""
    found: list[Path] = []
    for handle in axes.get_legend_handles_labels()[0]:
        if isinstance(handle, Line2D | LineCollection):
            paths = [handle.get_path()] if isinstance(handle, Line2D) else handle.get_paths()
            found += map(handle.get_transform().transform_path, paths)
    return found


def _shifts(label: BarLabel, pixels_per_point: float) -> list[int]:
    """The pixels by which a label may rise, best first: none, then into its bar, then further out."""
    axes, box, bar = label.axes, label.text.get_window_extent(), label.bar.get_window_extent()
    low, high = max(bar.ymin, axes.bbox.ymin), bar.ymax
    gap = _GAP_POINTS * pixels_per_point
    if label.bar.get_height() >= 0:
        margin = max(gap, box.y0 - high)  # It is the same on both sides of the bar's end, and so clears the whisker.
        inside = range(int(high - margin - box.y1), int(low + gap - box.y0), -1)
        return [0, *inside, *range(int(axes.bbox.ymax - box.y0))]
    margin = max(gap, low - box.y1)
    inside = range(int(low + margin - box.y0), int(high - gap - box.y1))
    return [0, *inside, *range(0, int(axes.bbox.ymin - box.y1), -1)]


def move_off_lines(figure: Figure, labels: list[BarLabel]) -> None:
    """Call it last, since where a line passes depends on the whole layout."""
    if not any(_lines(label.axes) for label in labels):
        return
    figure.draw_without_rendering()
    lines, pixels_per_point = {axes: _lines(axes) for axes in figure.axes}, figure.dpi / 72
    for label in labels:
        box = label.text.get_window_extent().padded(_CLEARANCE_PIXELS)
        for shift in _shifts(label, pixels_per_point):
            if not any(line.intersects_bbox(box.translated(0, shift), filled=False) for line in lines[label.axes]):
                label.text.set_y(label.text.get_position()[1] + shift / pixels_per_point)
                break
