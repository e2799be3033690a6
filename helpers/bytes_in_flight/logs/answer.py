"""Answer the person who pasted a log."""

import collections
import dataclasses
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..catalog import cards
from ..catalog.cards import Card
from ..catalog.registry import COURSE_OPS, DTYPES, VARIANTS, Op, as_shape, find_dtype, find_op, shape_name
from ..catalog.results import UNKNOWN_NOISE, compare
from ..system.errors import InputError
from ..system.language import later, listed, sentences, tr, translated
from . import reader
from .limits import Evidence, Judged

_REASONS = {
    "dram": later("Both are at the limit of DRAM. They move the same bytes, so a wider load has nothing to gain"),
    "in_flight": later("The scalar kernel keeps too few bytes in flight to fill this memory, and wider loads add more"),
    "l2": later("These arrays are served from the L2 cache, so this says nothing about DRAM"),
    "launch": later("At this size the time is mostly the cost of a launch, so try larger arrays"),
    "blocks": later("The scalar kernel is held back by its blocks: how many must start, and how they fill an SM"),
    "compute": later("The maths sets the speed here, and not the memory"),
    "unknown": later("The log does not show what limits them"),
}
_MOST_LISTED = 10
_CRAWL_GB_PER_S = 5  # No card's memory is a tenth as slow.
_LONG_MS = 0.1  # A launch alone never takes this long.


@dataclass(frozen=True)
class Answer:
    op: Op
    card: Card | None
    rows: list[Judged]
    unread: list[reader.Unread]
    verdict: str

    def to_json(self) -> dict[str, Any]:
        rows = [
            {
                "shape": list(one.row.shape),
                "variant": "torch" if one.row.is_torch else one.row.variant,
                "dtype": one.row.dtype,
                "ms": one.row.ms,
                "gb_per_s": one.gb_per_s,
                "limit": one.limit,
            }
            for one in self.rows
        ]
        return {"rows": rows, "verdict": self.verdict, "unread": [dataclasses.asdict(u) for u in self.unread]}

    def to_text(self) -> str:
        shapes = max(12, *(len(shape_name(one.row.shape)) + 2 for one in self.rows))
        names = max(12, *(len(one.row.variant) + 2 for one in self.rows))
        lines = [f"{'shape':<{shapes}}{'variant':<{names}}{'ms':>10}{'GB/s':>9}  {'limit':<11}{tr('against scalar')}"]
        for one in self.rows:
            against = f"{one.speedup:.2f}× {one.versus_scalar}" if one.speedup else ""
            figures = f"{one.row.ms:>10.5f}{one.gb_per_s:>9,.0f}{'*' if one.beyond_dram else ' '}"
            case = f"{shape_name(one.row.shape):<{shapes}}{one.row.variant:<{names}}"
            lines.append(f"{case}{figures} {one.limit:<11}{against}".rstrip())
        legend = [tr("* faster than DRAM can deliver")] if any(one.beyond_dram for one in self.rows) else []
        return "\n".join([*lines, *legend, "", self.verdict])


def _rows(count: int) -> str:
    return tr("1 row" if count == 1 else "{count} rows", count=count)


def _is_own(one: Judged) -> bool:
    return one.row.variant not in VARIANTS and not one.row.is_torch


def _opening(one: Judged, card: Card | None) -> str:
    values = {"shape": shape_name(one.row.shape), "variant": one.row.variant, "rate": one.gb_per_s}
    if card is None:
        return tr("At {shape}, {variant} moves {rate:,.0f} GB/s", **values)
    values |= {"share": one.gb_per_s / card.peak_gb_per_s, "card": translated(card.name)}
    return tr("At {shape}, {variant} moves {rate:,.0f} GB/s ({share:.0%} of the {card}'s peak)", **values)


def _limit(one: Judged) -> str:
    if one.limit == "unknown":
        return tr("The log does not show its limit")
    return tr("Its limit: {limit}", limit=translated(one.limit))


def _against(one: Judged, first: Judged) -> str:
    speedup = first.row.ms / one.row.ms
    return tr(
        "{variant} moves {rate:,.0f} GB/s: a tie with {first}. {limit}."
        if compare(speedup, UNKNOWN_NOISE) == "tie"
        else "{variant} moves {rate:,.0f} GB/s: {speedup:.2f}× the speed of {first}. {limit}.",
        variant=one.row.variant,
        rate=one.gb_per_s,
        speedup=speedup,
        first=first.row.variant,
        limit=_limit(one),
    )


def _case_findings(case: Sequence[Judged], card: Card | None) -> Iterator[str]:
    """For the rows of one shape and dtype. A name of the learner's own says nothing sure about width."""
    scalar = next((one for one in case if one.row.variant == one.row.dtype), None)
    wide = min((one for one in case if one.speedup and not _is_own(one)), key=lambda one: one.row.ms, default=None)
    first = scalar or case[0]
    if scalar and wide:
        reason = translated(_REASONS[scalar.limit])
        if scalar.limit == "dram" and wide.versus_scalar != "tie":
            reason = tr("The scalar kernel is already near the limit of DRAM, so little is left to gain")
        yield tr(
            "{opening} and {variant} {rate:,.0f}: a tie. {reason}."
            if wide.versus_scalar == "tie"
            else "{opening} and {variant} {rate:,.0f}: {speedup:.2f}× the speed. {reason}.",
            opening=_opening(first, card),
            variant=wide.row.variant,
            rate=wide.gb_per_s,
            speedup=wide.speedup,
            reason=reason,
        )
    else:
        yield tr("{opening}. {limit}.", opening=_opening(first, card), limit=_limit(first))
    others = {one.row.variant: one for one in case if one.row.variant != first.row.variant}
    for one in [one for one in others.values() if _is_own(one) or not scalar][:_MOST_LISTED]:
        yield _against(one, first)


def _width_findings(rows: Sequence[Judged], card: Card | None) -> Iterator[str]:
    for dtype in DTYPES:
        typed = [one for one in rows if one.row.dtype == dtype]
        if own := [one for one in typed if not one.row.is_torch] or typed:
            top = max(reversed(own), key=lambda one: one.row.n).row.shape
            yield from _case_findings([one for one in own if one.row.shape == top], card)
    outcomes = collections.Counter(one.versus_scalar for one in rows if one.speedup and one.row.variant in VARIANTS)
    if outcomes.total() > 1:
        yield (
            tr(
                "Of {total} wider kernels' rows, {ties} tie with the scalar one, {faster} are faster and {slower} "
                "slower. A log has no spread, so anything within {noise:.0%} counts as a tie.",
                total=outcomes.total(),
                ties=outcomes["tie"],
                faster=outcomes["faster"],
                slower=outcomes["slower"],
                noise=UNKNOWN_NOISE,
            )
        )


def _with_one_input(fastest: Judged, evidence: Evidence) -> str:
    """The commonest cause of a rate a little over the peak is an op with too many arrays."""
    rate = fastest.gb_per_s * 2 / (evidence.op.inputs + 1)
    if evidence.card and rate <= evidence.card.peak_gb_per_s:
        return tr("An op with one input, such as relu, would make it {rate:,.0f} GB/s, which is possible.", rate=rate)
    return ""


def _cautions(rows: Sequence[Judged], evidence: Evidence) -> Iterator[str]:
    card = evidence.card
    if cached := [one for one in rows if one.beyond_dram and not one.impossible]:
        best = max(cached, key=lambda one: one.gb_per_s)
        bound = (
            tr("the {card}'s DRAM peaks at {peak:,.0f}", card=translated(card.name), peak=card.peak_gb_per_s)
            if card
            else tr("the largest arrays are far slower")
        )
        cause = tr("The benchmark reuses its arrays, so they stay in L2")
        if best.row.is_cold:
            cause = tr("Stores can still be in L2 when so short a kernel ends")
        yield (
            tr(
                "{rows} cannot be DRAM traffic: the fastest reaches {rate:,.0f} GB/s, and {bound}. {cause}.",
                rows=_rows(len(cached)),
                rate=best.gb_per_s,
                bound=bound,
                cause=cause,
            )
        )
    if impossible := [one for one in rows if one.impossible]:
        fastest = max(impossible, key=lambda one: one.gb_per_s)
        yield sentences(
            tr(
                "{rows} cannot be DRAM traffic, nor L2's (up to {rate:,.0f} GB/s). Check the op, the shape and the "
                "GPU, and that the timer synchronises before it reads the clock.",
                rows=_rows(len(impossible)),
                rate=fastest.gb_per_s,
            ),
            _with_one_input(fastest, evidence),
        )
    if all(one.gb_per_s < _CRAWL_GB_PER_S and one.row.ms > _LONG_MS for one in rows):
        yield (
            tr(
                "Every row is far slower than any GPU's memory. Check that the times are of one call, without copies, "
                "and that the shape counts every element: if N is the side of a square, give --shape NxN."
            )
        )
    if any(one.row.is_cold for one in rows):
        yield tr("By default Nsight Compute empties the caches and fixes the clocks, so a script's times may differ.")
    if any(one.limit == "blocks" for one in rows):
        yield tr("Rows marked blocks are held back by the block size, which LeetCUDA picks from S, K and the width.")
    largest = max(one.row.n for one in rows)
    for one in rows:
        best_ms = min(evidence.by_size[one.bytes_moved, one.row.dtype].values())
        if one.row.is_torch and one.row.n == largest and one.row.ms > 1.5 * best_ms:
            yield (
                tr(
                    "torch takes {times:.1f}× as long in {dtype}. One torch kernel is about as fast as these, so "
                    "check whether that row times several kernels or an extra copy.",
                    times=one.row.ms / best_ms,
                    dtype=one.row.dtype,
                )
            )
            break
    if repeats := len(rows) - len({(one.row.shape, one.row.dtype, one.row.variant) for one in rows}):
        yield tr(
            "A shape and variant come again in {rows}. If that is no rerun, a shape line is missing.",
            rows=_rows(repeats),
        )


def explain(text: str, op: str | None, gpu: Any = None, shape: Any = None, dtype: str | None = None) -> Answer:
    if not op:
        raise InputError(
            tr(
                "The op is missing: a log does not name it, and it decides how many bytes move. Give --op (in Python, "
                "op=) as one of {ops}.",
                ops=listed(COURSE_OPS),
            )
        )
    found, card = find_op(op), None if gpu is None else cards.find_card(gpu)
    if isinstance(shape, str) and re.fullmatch(r"\d{1,15}", shape.strip()):
        shape = int(shape)
    given = None if shape is None else as_shape(shape)
    log = reader.read(text, found.name, given, None if dtype is None else find_dtype(dtype).name)
    evidence = Evidence(log.rows, found, card)
    rows = [evidence.judge(row) for row in log.rows]
    findings = [*_width_findings(rows, card), *_cautions(rows, evidence), *log.notes[:_MOST_LISTED]]
    if card and card.assumption:
        findings.append(card.assumption)
    if given and all(row.shape != given for row in log.rows):
        findings.append(
            tr("The log's own shape lines were used, and not the {shape} that was given.", shape=shape_name(given))
        )
    if card is None:
        named = cards.mentioned_in(text[:5000])
        hint = (
            tr('the text mentions one, so try --gpu "{card}"', card=named.name) if named else tr("name it with --gpu")
        )
        findings.append(
            tr("No GPU was named, so this rests on the log alone. To compare with the card's peak, {hint}.", hint=hint)
        )
    if count := len(log.unread):
        head = tr("1 line not understood:" if count == 1 else "{count} lines not understood:", count=count)
        unread = [tr("line {line}: {text} ({reason})", **dataclasses.asdict(u)) for u in log.unread[:_MOST_LISTED]]
        more = [tr("...and more, which --json lists.")] * (count > _MOST_LISTED)
        findings.append("\n  ".join([head, *unread, *more]))
    return Answer(found, card, rows, log.unread, "\n".join(findings))
