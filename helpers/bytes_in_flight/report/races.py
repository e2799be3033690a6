"""Draw a race as two threads' accesses between barriers."""

from dataclasses import dataclass

from matplotlib.axes import Axes

from ..catalog.registry import WARP
from ..checker.race import Race
from ..compiler.parse.source import digest
from ..devices.execution import AccessKind, Action, Thread
from ..system.language import later, tr, translated
from . import style
from .style import Picture

_VERBS = {AccessKind.LOAD: later("reads"), AccessKind.STORE: later("writes"), AccessKind.ATOMIC: later("updates")}
_RACING, _QUIET = "#D55E00", "#E2E2E2"
_ELLIPSIS = "…"
_BESIDE = 2  # Accesses shown on each side of the racing one.


@dataclass(frozen=True)
class _Step:
    """One box in the picture: an access, or an ellipsis for those that are left out."""

    interval: int
    text: str
    is_racing: bool = False


def _text(line: int | None, touch: AccessKind, place: str) -> str:
    return "\n".join([tr("line {line}", line=line), translated(_VERBS[touch]), place])


def _name(thread: Thread) -> str:
    return tr("thread {thread}\nof block {block}", thread=thread.index, block=thread.block_index)


def _steps(race: Race, action: Action) -> list[_Step]:
    """All the accesses of one of the racing threads."""
    lane, place, steps = action.thread.number % WARP, race.place, []
    for access in race.accesses:
        if (access.block, access.warp) == (action.thread.block, action.thread.warp) and lane in access.offsets:
            offset, count = access.offsets[lane], access.width // access.element
            index = f"{offset // access.element}" + (f"…{offset // access.element + count - 1}" if count > 1 else "")
            hits = (
                access.site == action.site
                and access.array == place.array
                and offset <= place.offset < offset + access.width
            )
            steps.append(
                _Step(access.interval, _text(access.line, access.touch, f"{access.array.short_name}[{index}]"), hits)
            )
    return steps or [_Step(0, _text(action.line, action.touch, place.array.short_name), True)]


def _window(steps: list[_Step], interval: int | None) -> list[_Step]:
    """The racing access, in this interval between barriers if it has one there, with a few on each side."""
    racing = [at for at, step in enumerate(steps) if step.is_racing] or [len(steps) - 1]
    middle = next((at for at in racing if steps[at].interval == interval), racing[0])
    first, last = max(0, middle - _BESIDE), min(len(steps), middle + _BESIDE + 1)
    shown = [_Step(steps[at].interval, steps[at].text, at == middle) for at in range(first, last)]
    before = [_Step(shown[0].interval, _ELLIPSIS)] if first else []
    return [*before, *shown, *([_Step(shown[-1].interval, _ELLIPSIS)] if last < len(steps) else [])]


def _barrier(axes: Axes, x: float, low: float, high: float) -> None:
    axes.plot([x, x], [low, high], color=style.INK, linewidth=4, solid_capstyle="butt")
    axes.text(x, low - 0.03, tr("barrier"), ha="center", va="bottom", fontsize=8)


def _columns(rows: list[list[_Step]]) -> tuple[list[list[float]], list[float]]:
    """Where each step goes, and each barrier, so that the threads of one block pass it together."""
    places: list[list[float]] = [[] for _ in rows]
    barriers, start = [], 0.0
    for interval in sorted({step.interval for row in rows for step in row}):
        counts = [sum(step.interval == interval for step in row) for row in rows]
        for own, count in zip(places, counts, strict=True):
            own += [start + at for at in range(count)]
        start += max(counts) + 0.3
        barriers.append(start - 0.65)
    return places, barriers[:-1]


def draw(race: Race) -> Picture:
    first, second = race.actions
    every = [_steps(race, action) for action in race.actions]
    together = first.thread.block == second.thread.block
    shared_intervals = set.intersection(*({step.interval for step in steps if step.is_racing} for steps in every))
    rows = [_window(steps, min(shared_intervals, default=None) if together else None) for steps in every]
    element = f"{race.place.array.short_name}[{race.place.offset // race.place.element}]"
    title = tr(
        "In {name}, one thread {first} {element} and another {second} it, with no barrier between"
        if together
        else "In {name}, one thread {first} {element} and another {second} it, and no barrier can join two blocks",
        name=race.name,
        first=translated(_VERBS[first.touch]),
        element=element,
        second=translated(_VERBS[second.touch]),
    )
    source = tr(
        "From the virtual GPU, {setting}. Each thread's accesses run from left to right, at its own pace: "
        "only a barrier makes one wait for the other.",
        setting=race.case,
    )
    with style.canvas(title, source, 3.3) as figure:
        axes = figure.subplots()
        layouts = [_columns(rows)] if together else [_columns([row]) for row in rows]
        places = [own for columns, _ in layouts for own in columns]
        for at, (_, barriers) in enumerate(layouts):
            for x in barriers:
                _barrier(axes, x, at - 0.4, 1.4 if together else at + 0.4)
        ends = []
        for y, (row, columns) in enumerate(zip(rows, places, strict=True)):
            axes.axhline(y, color="#BBBBBB", linewidth=1, zorder=0)
            for x, step in zip(columns, row, strict=True):
                fill, ink = (_RACING, "white") if step.is_racing else (_QUIET, style.INK)
                box = {"boxstyle": "round,pad=0.35", "fc": "white" if step.text == _ELLIPSIS else fill, "ec": "none"}
                axes.text(x, y, step.text, ha="center", va="center", fontsize=8.5, color=ink, bbox=box)
                ends += [(x, 0.27 + 0.46 * y)] if step.is_racing else []
        axes.annotate("", ends[0], ends[1], arrowprops={"arrowstyle": "<->", "color": _RACING, "linewidth": 2})
        middle = (ends[0][0] + ends[1][0]) / 2
        axes.text(
            middle + 0.08 + abs(ends[0][0] - ends[1][0]) / 5,
            0.5,
            tr("either may come first"),
            color=_RACING,
            va="center",
            fontsize=9,
            backgroundcolor="white",
        )
        axes.set(xlim=(-0.6, max(3, *(max(own) for own in places)) + 0.6), ylim=(1.5, -0.6), xticks=[])
        axes.set_yticks([0, 1], [_name(action.thread) for action in race.actions])
        axes.spines[["left", "bottom"]].set_visible(False)
        axes.tick_params(length=0)
    return Picture(figure, tr("{title}. {source}", title=title, source=source), digest(rows))
