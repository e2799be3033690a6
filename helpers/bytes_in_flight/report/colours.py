"""Give each series of a figure a look of its own, and each name one colour in every figure."""

import collections
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ..catalog.results import ESTIMATE_SUFFIX

# Okabe and Ito's colour-blind-safe palette, and then colours from Paul Tol's.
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
    "torch.compile": "#117733",
    "bf16": "#44AA99",
    "int4": "#999933",
    "cold": "#6699CC",
    "warm": "#CC6677",
}
# What some lessons call a contender that has a colour under another name.
_SAME_AS = {"torch's elu": "torch", "eager PyTorch": "torch", "+ compiler": "torch.compile", "best int4": "int4"}
_SPARE = ("#44AA99", "#AA4499", "#999933", "#6699CC", "#661100", "#CC6677", "#117733", "#DDCC77", "#000000", "#EE8866")
_MARKERS = "osD^vP<X>p*hd"
_HATCHES = ("", "..", "xx", "--", "||", "oo", "++", "\\\\")
# The colours of other names, such as a learner's kernels. They are kept for as long as Python runs.
_given: dict[str, str] = {}


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str
    hatch: str  # For bars. It tells apart series that share a colour, such as f32_torch and f16_torch.


def _known_colour(name: str) -> str | None:
    """A course's variant keeps its colour behind a prefix, as in relu_f16x8_pack or f32_torch."""
    words = _SAME_AS.get(name, name).split("_")
    endings = ("_".join(words[start:]) for start in range(len(words)))
    return next((COLOURS[ending] for ending in endings if ending in COLOURS), _given.get(name))


def colours(names: Iterable[str]) -> dict[str, str]:
    """A name that is new takes a colour that this figure lacks, and that the fewest earlier names have."""
    plain = {name: name.removesuffix(ESTIMATE_SUFFIX) for name in names}
    in_figure = collections.Counter(map(_known_colour, plain.values()))
    for name in plain.values():
        if _known_colour(name) is None:
            earlier = collections.Counter(_given.values())
            _given[name] = min(_SPARE, key=lambda colour: (in_figure[colour], earlier[colour]))
            in_figure[_given[name]] += 1
    return {name: str(_known_colour(variant)) for name, variant in plain.items()}


def looks(variants: Mapping[str, str]) -> dict[str, Look]:
    """The look of each series, given the name that decides its colour. No two have the same colour and marker."""
    colour_of, found = colours(variants.values()), {}
    markers_taken: dict[str, list[str]] = collections.defaultdict(list)
    for position, (series, variant) in enumerate(variants.items()):
        taken = markers_taken[colour_of[variant]]
        choices = list(itertools.islice(itertools.cycle(_MARKERS), position, position + len(_MARKERS)))
        marker = min(choices, key=taken.count)
        found[series] = Look(colour_of[variant], marker, _HATCHES[len(taken) % len(_HATCHES)])
        taken.append(marker)
    return found
