"""A kernel's source with each line's costs beside it, its estimated time, and what to try."""

import dataclasses
import html
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..building.recipe import Recipe
from ..errors import InputError, NeedsGPU
from ..estimating import lines
from ..estimating.estimator import Estimate, Estimator
from ..estimating.lines import Costs
from ..spec.cards import Card, caveat, find_card
from ..spec.catalog import SECTOR_BYTES, Shape, as_shape, shape_name
from ..spec.results import ESTIMATE_FRAME, estimate_label

_LIMITS = {
    "DRAM bandwidth": "moving the bytes to and from DRAM",
    "latency": "blocks waiting on their own loads, barriers and results",
    "L2 requests": "L2 serving lines and parts of lines",
    "L1 and shared memory": "passes through an SM's banks",
    "instructions": "an SM's schedulers and arithmetic",
    "block launches": "starting the blocks",
    "atomics": "atomics taking turns at one address",
    "launch overhead": "starting and ending a kernel",
}
_HEADINGS = ("instructions", "sectors loaded (used)", "stored (used)", "bank conflicts", "loads in flight")
_WIDTH = 100


def _short(count: float) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:.3g}{letter}"
    return f"{count:.0f}" if count else ""


def _cells(costs: Costs) -> list[str]:
    traffic = ((costs.load_sectors, costs.load_bytes_used), (costs.store_sectors, costs.store_bytes_used))
    sectors = (f"{_short(count)} ({used / count / SECTOR_BYTES:.0%})" if count else "" for count, used in traffic)
    uses_banks = costs.shared_load_wavefronts or costs.shared_store_wavefronts
    conflicts = _short(costs.bank_conflicts) or ("none" if uses_banks else "")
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
            yield [*cells, ""], "(in headers, or added by the compiler)"

    def _table(self) -> list[list[str]]:
        rows = [[*_HEADINGS, "line", ""], *([*cells, text] for cells, text in self._rows())]
        kept = [at for at in range(len(rows[0])) if any(row[at] for row in rows[1:])]
        return [[row[at] for at in kept] for row in rows]

    def _findings(self) -> Iterator[tuple[str, str]]:
        kernel, card, estimate = self._kernel, self._card, self._estimate
        rate = kernel.op.bytes_moved(kernel.dtype, self._shape) / estimate.us / 1e3
        if self.warning:
            yield "Warning", self.warning
        peak = f"{rate / card.peak_gb_per_s:.0%} of the {card.name}'s peak"
        yield "Time", f"about {float(f'{estimate.us:.3g}'):,.15g} µs, which is {rate:,.0f} GB/s and {peak}."
        others = [f"{name} {us:,.{int(us < 100)}f} µs" for name, us in self.limits.items()]
        is_behind_dram = next(iter(self.limits)) == "DRAM bandwidth" != self.limit
        why = " DRAM is the largest part, but this is what leaves it idle." if is_behind_dram else ""
        if len(estimate.timings) > 1:
            why = f" That is in {estimate.observation.launches[estimate.slowest].name}, the slowest launch."
        yield "Limit", f"{self.limit}: {_LIMITS[self.limit]}.{why}"
        yield "Parts", f"{', '.join(others[:3])}. They overlap, but not fully, so the time is more than the largest."
        launches = {
            (one.name, one.launch): own
            for one, own in zip(estimate.observation.launches, estimate.timings, strict=True)
        }
        for (name, launch), timing in launches.items():
            held = timing.occupancy
            yield (
                "Occupancy",
                f"{held.share:.0%}, limited by {held.limit}. {name}{launch} has {held.blocks} "
                f"{'block' if held.blocks == 1 else 'blocks'} on an SM, with {held.registers} registers a thread and "
                f"{held.shared_bytes:,} bytes of shared memory a block.",
            )
        yield "Try", self.advice

    @property
    def _title(self) -> str:
        return f"{estimate_label(self._card.name)}. {self._kernel.name} at {shape_name(self._shape)}, cold."

    @property
    def _footer(self) -> str:
        return f"Counts are for the whole launch, from a sample of its blocks, compiled for sm_90. {caveat(self._card)}"

    def __repr__(self) -> str:
        table = self._table()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        listing = ["  ".join([*map(str.rjust, row[:-1], widths), row[-1]]).rstrip() for row in table]
        findings = [
            textwrap.fill(f"{name + ':':11}{text}", _WIDTH, subsequent_indent=" " * 11)
            for name, text in self._findings()
        ]
        return "\n".join([self._title, "", *listing, "", *findings, "", textwrap.fill(self._footer, _WIDTH)])

    def _repr_html_(self) -> str:
        head, *rows = self._table()
        code = "text-align:left;white-space:pre;font-family:monospace"
        body = "".join(f"<th>{name}</th>" for name in head)
        for *cells, text in rows:
            numbers = "".join(f'<td style="white-space:nowrap;padding:1px 8px">{cell}</td>' for cell in cells)
            body += f'</tr><tr>{numbers}<td style="{code};padding:1px 8px">{html.escape(text)}</td>'
        findings = "".join(f"<p><b>{name}:</b> {html.escape(text)}</p>" for name, text in self._findings())
        return (
            f'<div class="tex2jax_ignore" style="{ESTIMATE_FRAME};text-align:left">'
            f'<b>{html.escape(self._title)}</b><div style="overflow-x:auto"><table><tr>{body}</tr></table></div>'
            f"{findings}<small>{html.escape(self._footer)}</small></div>"
        )


def profile(kernel: Any, shape: Any = (4096, 4096), gpu: Any = "H100") -> Profile:
    """Estimate a kernel's time on a card, with each line's costs, its limit and the change most worth trying.

    It needs no GPU, and never uses one. `gpu` is a card's name, its facts as for `predict`, or `bif.gpu()`.
    """
    if not isinstance(kernel, Recipe):
        raise InputError(f"{kernel!r} has no CUDA source to profile. Give a kernel such as bif.add_f32.")
    sides, card, estimator = as_shape(shape), find_card(gpu), Estimator(kernel)
    doubt = estimator.doubt(sides)
    try:
        estimate = estimator.estimate(sides, card)
    except NeedsGPU as error:
        raise doubt or error from None
    return Profile(kernel, sides, card, estimate, str(doubt or ""))
