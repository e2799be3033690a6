"""Lesson 4's model behind three sliders: the card, the width and the block size."""

import base64
import html
from dataclasses import dataclass
from typing import Any

import ipywidgets
from matplotlib.axes import Axes

from ..catalog import cards
from ..catalog.cards import Card
from ..catalog.provenance import Provenance, SourceKind
from ..catalog.registry import BLOCK, DTYPES, OPS, Variant, shape_name
from ..catalog.results import UNKNOWN_NOISE, compare
from ..compiler.parse.source import digest
from ..speed import model
from ..speed.bottlenecks import Bottleneck
from ..system.language import tr
from . import labels, style
from .style import Picture

WIDGET = "application/vnd.jupyter.widget-view+json"
_CARDS = ("T4", "RTX 2080 Ti", "RTX 4090", "RTX 5090", "A100 80GB SXM", "H100 SXM", "H200 SXM", "B200")
_WIDTHS = (1, 2, 4, 8)
_BLOCKS = (32, 64, 128, 192, 256, 512, 1024)
_SHAPE = (8192, 8192)
_PALE = "#BBBBBB"
_HATCHED: Any = {"hatch": "//", "edgecolor": "white", "linewidth": 0}  # So that it never looks like a measurement.


@dataclass(frozen=True)
class _PredictedBar:
    name: str
    gb_per_s: float
    bottleneck: Bottleneck


def _guess(card: Card, width: int, block: int) -> _PredictedBar:
    variant = Variant(f"f32x{width}" if width > 1 else "f32", "f32", width, min(16, 4 * width))
    predicted = model.predict(card, OPS["add"], variant, _SHAPE[0] * _SHAPE[1], block)
    return _PredictedBar(
        variant.name, OPS["add"].bytes_moved(DTYPES["f32"], _SHAPE) / predicted.us / 1000, predicted.bottleneck
    )


def _title(card: Card, scalar: _PredictedBar, wide: _PredictedBar) -> str:
    speedup = wide.gb_per_s / scalar.gb_per_s
    name = card.shown_name
    if wide == scalar:
        return tr("Predicted: on the {card}, f32 moves {rate:,.0f} GB/s", card=name, rate=scalar.gb_per_s)
    return tr(
        "Predicted: on the {card}, {variant} ties with f32"
        if compare(speedup, UNKNOWN_NOISE) == "tie"
        else "Predicted: on the {card}, {variant} runs at {speedup:.2f}× the speed of f32",
        card=name,
        variant=wide.name,
        speedup=speedup,
    )


def _draw_widths(axes: Axes, card: Card, guesses: list[_PredictedBar], colours: dict[str, str]) -> None:
    names = [f"{one.name}\n{one.bottleneck.table_name}" for one in guesses]
    own = [colours.get(one.name, _PALE) for one in guesses]
    bars = axes.bar(names, [one.gb_per_s for one in guesses], color=own, **_HATCHED)
    box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    axes.bar_label(bars, [f"{one.gb_per_s:,.0f}" for one in guesses], label_type="center", fontsize=8.5, bbox=box)
    ceiling = card.achievable * card.peak_gb_per_s
    axes.axhline(ceiling, color=style.INK, linestyle="--", linewidth=1)
    axes.text(0.02, ceiling * 1.02, tr("what DRAM can deliver"), transform=axes.get_yaxis_transform(), fontsize=9)
    axes.set(title=tr("Each width on the {card}", card=card.shown_name), ylim=(0, 1.12 * ceiling))
    axes.set(xlabel=tr("Variant, and its bottleneck"), ylabel=labels.of_axis("gb_per_s"))


def _draw_cards(axes: Axes, chosen: Card, speedups: dict[Card, float], name: str, colour: str) -> None:
    own = [colour if card == chosen else _PALE for card in speedups]
    bars = axes.barh(range(len(speedups)), list(speedups.values()), color=own, **_HATCHED)
    words = [tr("tie") if compare(one, UNKNOWN_NOISE) == "tie" else f"{one:.2f}×" for one in speedups.values()]
    axes.bar_label(bars, words, padding=4, fontsize=8.5)
    axes.axvline(1, color=style.INK, linestyle="--", linewidth=1)
    axes.set_yticks(range(len(speedups)), [str(card.shown_name) for card in speedups], fontsize=9)
    axes.set(title=tr("Each card, slowest memory first"), xlabel=tr("Speed-up of {variant} over f32 (×)", variant=name))
    axes.set_xlim(0, max(2, 1.2 * max(speedups.values())))
    axes.invert_yaxis()


def _draw(every_card: list[Card], card: Card, width: int, block: int) -> Picture:
    guesses = [_guess(card, one, block) for one in _WIDTHS]
    scalar, wide = guesses[0], guesses[_WIDTHS.index(width)]
    speedups = {one: _guess(one, width, block).gb_per_s / _guess(one, 1, block).gb_per_s for one in every_card}
    colours = style.colours([scalar.name, wide.name])
    title = _title(card, scalar, wide)
    source = tr(
        "{source}. add, {shape}, {block} threads a block",
        source=Provenance(SourceKind.PREDICTED),
        shape=shape_name(_SHAPE),
        block=block,
    )
    with style.canvas(title, tr("{source}. {caveat}", source=source, caveat=cards.caveat(card)), 3.6) as figure:
        left, right = figure.subplots(1, 2)
        _draw_widths(left, card, guesses, colours)
        _draw_cards(right, card, speedups, wide.name, colours[wide.name])
    plotted = [f"{value:.4g}" for value in (*(one.gb_per_s for one in guesses), *speedups.values())]
    description = tr("{title}. Bandwidth by width, and speed-up by card. {source}", title=title, source=source)
    return Picture(figure, description, digest(plotted))


class Sliders:
    """`picture` is the figure for the sliders as they stand. It also shows where widgets do not."""

    def __init__(self, every_card: list[Card], card: Card) -> None:
        def slider(name: str, options: Any, value: Any) -> ipywidgets.SelectionSlider:
            look = {"style": {"description_width": "8em"}, "layout": {"width": "min(100%, 44em)"}}
            return ipywidgets.SelectionSlider(
                description=name, options=options, value=value, continuous_update=False, **look
            )

        self._every_card, self._image = every_card, ipywidgets.HTML()
        self.card = slider(tr("Card"), [(str(one.shown_name), one) for one in every_card], card)
        self.width = slider(tr("Floats a thread"), _WIDTHS, 4)
        self.block = slider(tr("Threads a block"), _BLOCKS, BLOCK)
        self._box = ipywidgets.VBox([self.card, self.width, self.block, self._image])
        for one in (self.card, self.width, self.block):
            one.observe(self._redraw, "value")
        self._redraw()

    def _redraw(self, _change: object = None) -> None:
        self.picture = _draw(self._every_card, self.card.value, self.width.value, self.block.value)
        self._png = base64.b64encode(self.picture._repr_png_()[0]).decode()
        alt = html.escape(self.picture.description)
        self._image.value = f'<img alt="{alt}" style="max-width:100%" src="data:image/png;base64,{self._png}">'

    def _repr_mimebundle_(self, **_options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        still = {"text/plain": repr(self.picture), "image/png": self._png}
        view = {"version_major": 2, "version_minor": 0, "model_id": self._box.model_id}
        return {WIDGET: view, **still}, {"image/png": {"alt": self.picture.description}}


def sliders(gpu: Any = "RTX 2080 Ti") -> Sliders:
    """Predict f32 add for the card, the width and the block size on three sliders, starting from `gpu`."""
    card = cards.find_card(gpu)
    others = [one for one in map(cards.find_card, _CARDS) if one.name != card.name]
    return Sliders(sorted([card, *others], key=lambda one: one.peak_gb_per_s), card)
