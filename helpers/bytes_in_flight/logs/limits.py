"""Infer the bottleneck of each row of a log. A log reuses its arrays, so small ones are served from L2."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass

from ..catalog.cards import HIGHEST_PEAK, LARGEST_L2_BYTES, Card
from ..catalog.registry import DTYPES, VARIANTS, Op
from ..catalog.results import UNKNOWN_NOISE, compare
from ..speed import model
from ..speed.bottlenecks import Bottleneck
from .reader import LogRow

_DRAM_SHARE = 0.68  # Of peak. A saturated GDDR card gives 70 to 90%.
_NEAR = 0.88  # Of the best rate on the same arrays.
_CLEARLY = 1.25
_CLIFF = 0.6  # A variant that falls to this share of its rate on smaller arrays has left the cache.
_LAUNCH_MS = 0.02  # Python launches kernels faster than this on any ordinary machine.
_L2_REACH = 2  # Arrays over this many times L2's size have left it before the next call comes back to them.
_L2_OVER_DRAM = 12  # No L2 is this many times faster than its DRAM.


@dataclass(frozen=True)
class JudgedRow:
    row: LogRow
    bytes_moved: int
    gb_per_s: float
    bottleneck: Bottleneck
    beyond_dram: bool  # Faster than DRAM could have delivered it.
    impossible: bool  # And L2 cannot explain it either.
    versus_scalar: str  # "faster", "tie" or "slower" than f32 or f16 on the same shape, if that is in the log.
    speedup: float | None

    @property
    def limit(self) -> str:
        return self.bottleneck.in_table


class Evidence:
    """What the log as a whole shows, gathered in one pass."""

    def __init__(self, rows: Sequence[LogRow], op: Op, card: Card | None) -> None:
        self.op, self.card = op, card
        self.fastest_ms = min(row.ms for row in rows)
        self.scalar_ms: dict[object, float] = {}
        self.by_size: dict[tuple[int, str], dict[str, float]] = collections.defaultdict(dict)  # The best ms.
        self.by_shape: dict[object, float] = {}  # The best ms.
        for row in rows:
            case = row.shape, row.dtype, row.variant
            self.by_shape[case] = min(row.ms, self.by_shape.get(case, row.ms))
            times = self.by_size[self.moved(row), row.dtype]
            times[row.variant] = min(row.ms, times.get(row.variant, row.ms))
            if row.variant == row.dtype:
                self.scalar_ms.setdefault((row.shape, row.dtype), row.ms)
        self.best_rate = {key: key[0] / min(times.values()) / 1e6 for key, times in self.by_size.items()}
        self.cached_bytes = card.l2_bytes if card else 0.0  # Arrays up to this size fit in L2.
        self.dram_rate = None if card else self._dram_rate_from_the_log()

    def moved(self, row: LogRow) -> int:
        return self.op.bytes_moved(DTYPES[row.dtype], row.shape)

    def _dram_rate_from_the_log(self) -> float | None:
        """DRAM's rate, taken from the largest arrays if the log shows that those left the cache.

        It does if smaller arrays were much faster, or if several kernels tie on arrays too large for any L2.
        """
        largest = max(self.best_rate)
        rate, times = self.best_rate[largest], self.by_size[largest].values()
        faster = [size for (size, _), other in self.best_rate.items() if rate < _CLIFF * other]
        tied = sum(compare(ms / min(times), UNKNOWN_NOISE) == "tie" for ms in times) > 1
        if min(times) < _LAUNCH_MS or rate > HIGHEST_PEAK or not (faster or (tied and largest[0] > LARGEST_L2_BYTES)):
            return None
        self.cached_bytes = max(faster, default=0)
        return rate

    def _bottleneck(self, row: LogRow, rate: float, beyond_dram: bool) -> Bottleneck:
        moved, card = self.moved(row), self.card
        times = self.by_size[moved, row.dtype]
        twice = self.by_size.get((2 * moved, row.dtype), {}).get(row.variant)
        behind = row.ms / min(times.values())
        if not row.is_torch and self.by_shape[row.shape, row.dtype, row.variant] > _CLEARLY * times[row.variant]:
            return Bottleneck.BLOCK_LAUNCHES  # The same kernel moved as many bytes sooner in another shape.
        if row.ms < _LAUNCH_MS and twice and twice < 1.45 * times[row.variant]:
            return Bottleneck.LAUNCH_OVERHEAD  # Twice the data takes nowhere near twice as long.
        if beyond_dram:
            return Bottleneck.L2
        if row.is_torch and behind > _CLEARLY:
            return Bottleneck.UNKNOWN
        floor = _DRAM_SHARE * card.peak_gb_per_s if card else _NEAR * (self.dram_rate or float("inf"))
        # Arrays that fit may or may not have come from L2. With half of it to spare, DRAM is not to be assumed either.
        may_be_cached = not row.is_cold and moved <= self.cached_bytes / (2 if card else 1)
        if may_be_cached or (rate < floor and behind < _CLEARLY and row.ms < _LAUNCH_MS):
            if row.ms < min(_LAUNCH_MS, 1.5 * self.fastest_ms) and rate < floor:
                return Bottleneck.LAUNCH_OVERHEAD
            return Bottleneck.UNKNOWN
        variant = VARIANTS.get(row.variant)
        predicted = (
            model.predict(card, self.op, variant, row.n).bottleneck
            if card and variant and self.op.elementwise
            else None
        )
        wider_wins = variant is not None and variant.access_bytes < 16 and behind > model.NOTICEABLE
        if predicted in (Bottleneck.BLOCK_LAUNCHES, Bottleneck.INSTRUCTIONS, Bottleneck.LATENCY) and (
            wider_wins or rate < floor
        ):
            return predicted
        if wider_wins and variant and variant.per_thread < 8 and self.best_rate[moved, row.dtype] >= floor:
            return Bottleneck.LATENCY
        return Bottleneck.DRAM if rate >= floor else Bottleneck.UNKNOWN

    def _fastest_dram_rate(self) -> float:
        if self.card:
            return self.card.peak_gb_per_s
        return _CLEARLY * self.dram_rate if self.dram_rate else HIGHEST_PEAK

    def judge(self, row: LogRow) -> JudgedRow:
        moved, card = self.moved(row), self.card
        rate = moved / row.ms / 1e6
        most = self._fastest_dram_rate()
        l2_bytes = card.l2_bytes if card else LARGEST_L2_BYTES
        # At best, a full L2 spares DRAM that many bytes.
        uncached = 1 if moved > _L2_REACH * l2_bytes else 1 - l2_bytes / moved
        impossible = rate * uncached > (most if card else HIGHEST_PEAK) or rate > _L2_OVER_DRAM * most
        bottleneck = Bottleneck.UNKNOWN if impossible else self._bottleneck(row, rate, rate > most)
        scalar = self.scalar_ms.get((row.shape, row.dtype)) if row.variant != row.dtype else None
        speedup = scalar / row.ms if scalar else None
        return JudgedRow(
            row,
            moved,
            rate,
            bottleneck,
            rate > most,
            impossible,
            compare(speedup, UNKNOWN_NOISE) if speedup else "",
            speedup,
        )
