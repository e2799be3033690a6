"""A kernel's source with each line's costs beside it, its estimated time, and what to try."""

import dataclasses
import html
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import wcwidth

from ..catalog.cards import Card, caveat, find_card
from ..catalog.provenance import shown_source
from ..catalog.registry import SECTOR_BYTES, Shape, as_shape, shape_name
from ..catalog.results import ESTIMATE_FRAME, estimate_label
from ..compiler.recipe import Recipe
from ..speed.estimate import lines
from ..speed.estimate.estimator import Estimate, Estimator
from ..speed.estimate.lines import Costs
from ..system.errors import InputError
from ..system.language import later, listed, sentences, tr, translated
from . import wrapping

_LIMITS = {
    "DRAM bandwidth": later("moving the bytes to and from DRAM"),
    "latency": later("blocks waiting on their own loads, barriers and results"),
    "L2 requests": later("L2 serving lines and parts of lines"),
    "L1 and shared memory": later("passes through an SM's banks"),
    "instructions": later("an SM's schedulers and arithmetic"),
    "block launches": later("starting the blocks"),
    "atomics": later("atomics taking turns at one address"),
    "launch overhead": later("starting and ending a kernel"),
}
_HEADINGS = (
    later("instructions"),
    later("sectors loaded (used)"),
    later("stored (used)"),
    later("bank conflicts"),
    later("loads in flight"),
)
_WIDTH = 100
_INDENT = 11


def _short(count: float) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:.3g}{letter}"
    return f"{count:.0f}" if count else ""


def _cells(costs: Costs) -> list[str]:
    traffic = ((costs.load_sectors, costs.load_bytes_used), (costs.store_sectors, costs.store_bytes_used))
    sectors = (f"{_short(count)} ({used / count / SECTOR_BYTES:.0%})" if count else "" for count, used in traffic)
    uses_banks = costs.shared_load_wavefronts or costs.shared_store_wavefronts
    conflicts = _short(costs.bank_conflicts) or (tr("none") if uses_banks else "")
    return [_short(costs.instructions), *sectors, conflicts, _short(costs.loads_in_flight)]


@dataclass(frozen=True, repr=False)
class Profile:
    """Its public attributes are the keys of `to_json()`."""

    _kernel: Recipe
    _shape: Shape
    _card: Card
    _estimate: Estimate
    warning: str
    label = "estimate"

    @property
    def us(self) -> float:
        return float(f"{self._estimate.us:.4g}")

    @property
    def limit(self) -> str:
        return self._estimate.timings[self._estimate.slowest].limit

    @property
    def limits(self) -> dict[str, float]:
        own = [timing.limits for timing in self._estimate.timings]
        totals = {name: float(f"{sum(one[name] for one in own):.4g}") for name in _LIMITS}
        return dict(sorted(totals.items(), key=lambda pair: -pair[1]))

    @property
    def advice(self) -> str:
        return self._estimate.advice

    @property
    def occupancy(self) -> dict[str, Any]:
        return dataclasses.asdict(self._estimate.timings[self._estimate.slowest].occupancy)

    @property
    def counters(self) -> dict[str, int]:
        whole = lines.total(self._estimate.lines)
        return {name: getattr(whole, name) for name in (*lines.COUNTERS, "instructions")}

    @property
    def lines(self) -> list[dict[str, Any]]:
        text, costs = self._text, self._estimate.lines
        numbers = sorted(filter(None, costs))
        return [{"line": n, "text": text[n - 1].strip(), **dataclasses.asdict(costs[n])} for n in numbers]

    @property
    def _text(self) -> list[str]:
        own = self._kernel.source.text.expandtabs(4).splitlines()
        return own + [""] * (max(filter(None, self._estimate.lines), default=0) - len(own))

    def to_json(self) -> dict[str, Any]:
        about = {"kernel": self._kernel.name, "gpu": self._card.name, "shape": list(self._shape)}
        keys = ("label", "us", "limit", "limits", "advice", "occupancy", "counters", "lines", "warning")
        return about | {key: getattr(self, key) for key in keys}

    def _rows(self) -> Iterator[tuple[list[str], str]]:
        """The lines that cost something, and those between them, unless the gap is long."""
        text, costs = self._text, self._estimate.lines
        numbers = sorted(filter(None, costs))
        shown = {near for n in numbers for near in range(n - 2, n + 3) if numbers[0] <= near <= numbers[-1]}
        for number in sorted(shown & set(range(1, len(text) + 1))):
            if number - 1 not in shown and number != numbers[0]:
                yield [""] * (len(_HEADINGS) + 1), "..."
            yield [*_cells(costs.get(number, Costs())), str(number)], text[number - 1].rstrip()[:160]
        if None in costs and any(cells := _cells(costs[None])):
            yield [*cells, ""], tr("(in headers, or added by the compiler)")

    def _table(self) -> list[list[str]]:
        rows = [[*map(translated, _HEADINGS), tr("line"), ""], *([*cells, text] for cells, text in self._rows())]
        kept = [at for at in range(len(rows[0])) if any(row[at] for row in rows[1:])]
        return [[row[at] for at in kept] for row in rows]

    def _findings(self) -> Iterator[tuple[str, str]]:
        kernel, card, estimate = self._kernel, self._card, self._estimate
        rate = kernel.op.bytes_moved(kernel.dtype, self._shape) / estimate.us / 1e3
        if self.warning:
            yield tr("Warning:"), self.warning
        time = tr(
            "about {us:,.15g} µs, which is {rate:,.0f} GB/s and {share:.0%} of the {card}'s peak.",
            us=float(f"{estimate.us:.3g}"),
            rate=rate,
            share=rate / card.peak_gb_per_s,
            card=translated(card.name),
        )
        yield tr("Time:"), time
        others = [f"{translated(name)} {us:,.{int(us < 100)}f} µs" for name, us in self.limits.items()]
        is_behind_dram = next(iter(self.limits)) == "DRAM bandwidth" != self.limit
        why = tr("DRAM is the largest part, but this is what leaves it idle.") if is_behind_dram else ""
        if len(estimate.timings) > 1:
            why = tr(
                "That is in {name}, the slowest launch.", name=estimate.observation.launches[estimate.slowest].name
            )
        limit = tr("{limit}: {meaning}.", limit=translated(self.limit), meaning=translated(_LIMITS[self.limit]))
        yield tr("Limit:"), sentences(limit, why)
        parts = tr(
            "{parts}. They overlap, but not fully, so the time is more than the largest.", parts=listed(others[:3])
        )
        yield tr("Parts:"), parts
        launches = {
            (one.name, one.launch): own
            for one, own in zip(estimate.observation.launches, estimate.timings, strict=True)
        }
        for (name, launch), timing in launches.items():
            held = timing.occupancy
            occupancy = tr(
                "{share:.0%}, limited by {limit}. {launch} has {blocks} on an SM, with {registers} registers a thread "
                "and {shared:,} bytes of shared memory a block.",
                share=held.share,
                limit=translated(held.limit),
                launch=f"{name}{launch}",
                blocks=tr("1 block" if held.blocks == 1 else "{n} blocks", n=held.blocks),
                registers=held.registers,
                shared=held.shared_bytes,
            )
            yield tr("Occupancy:"), occupancy
        yield tr("Try:"), self.advice

    @property
    def _title(self) -> str:
        source = shown_source(estimate_label(translated(self._card.name)))
        return tr(
            "{source}. {name} at {shape}, cold.", source=source, name=self._kernel.name, shape=shape_name(self._shape)
        )

    @property
    def _footer(self) -> str:
        counts = tr("Counts are for the whole launch, from a sample of its blocks, compiled for sm_90.")
        return sentences(counts, caveat(self._card))

    def __repr__(self) -> str:
        table = self._table()
        widths = [max(map(wcwidth.width, column)) for column in zip(*table, strict=True)]
        listing = [
            "  ".join(
                [*(wcwidth.rjust(cell, width) for cell, width in zip(cells, widths, strict=False)), text]
            ).rstrip()
            for *cells, text in table
        ]
        findings = [
            wrapping.fill(wcwidth.ljust(name, _INDENT) + text, _WIDTH, _INDENT) for name, text in self._findings()
        ]
        return "\n".join([self._title, "", *listing, "", *findings, "", wrapping.fill(self._footer, _WIDTH)])

    def _repr_html_(self) -> str:
        head, *rows = self._table()
        code = "text-align:left;white-space:pre;font-family:monospace"
        body = "".join(f"<th>{name}</th>" for name in head)
        for *cells, text in rows:
            numbers = "".join(f'<td style="white-space:nowrap;padding:1px 8px">{cell}</td>' for cell in cells)
            body += f'</tr><tr>{numbers}<td style="{code};padding:1px 8px">{html.escape(text)}</td>'
        findings = "".join(f"<p><b>{name}</b> {html.escape(text)}</p>" for name, text in self._findings())
        return (
            f'<div class="tex2jax_ignore" style="{ESTIMATE_FRAME};text-align:left">'
            f'<b>{html.escape(self._title)}</b><div style="overflow-x:auto"><table><tr>{body}</tr></table></div>'
            f"{findings}<small>{html.escape(self._footer)}</small></div>"
        )


def profile(kernel: Any, shape: Any = (4096, 4096), gpu: Any = "H100") -> Profile:
    """Estimate a kernel's time on a card, with each line's costs, its limit and the change most worth trying.

    It needs no GPU, and never uses one. `gpu` is a card's name, its facts as for `predict`, or `bif.gpu()`.
    A kernel that is wrong at this shape gets no time: the error that is raised gives its faults.
    """
    if not isinstance(kernel, Recipe):
        raise InputError(
            tr("{kernel!r} has no CUDA source to profile. Give a kernel such as bif.add_f32.", kernel=kernel)
        )
    sides, card, estimator = as_shape(shape), find_card(gpu), Estimator(kernel)
    warning = estimator.verify(sides, card)
    return Profile(kernel, sides, card, estimator.estimate(sides, card), warning)
