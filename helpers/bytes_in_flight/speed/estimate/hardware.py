"""The constants behind an estimate. docs/profiler.md gives the source of each."""

import csv
import functools
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...catalog.architectures import ARCHITECTURES
from ...catalog.cards import Card, find_card
from ...catalog.registry import SECTOR_BYTES, WARP
from ...compiler.build import VIRTUAL_ARCH
from ...system import toolchain

PROBES = Path(__file__).with_name("probes")  # What tests/benchmarks/probes.cu measured.
_REFERENCE = "H100"
DOUBLE_ARITHMETIC = ("DADD", "DMUL", "DFMA", "DSETP")
_INTEGER = (
    *("IADD3", "IADD", "LOP3", "ISETP", "FSETP", "SHF", "SEL", "FSEL", "FMNMX", "PRMT", "LEA", "F2FP"),
    *("VIMNMX", "IMNMX", "IABS"),
)
_INTEGER_LANES = 64
_GDDR_SHARPNESS = 1.35
_GEFORCE_BOOST = 1.07  # A GeForce card raises its SMs' clock above the listed one while it has power to spare.
_T4_BASE_MHZ = 585
_GDDR_ROW_BYTES = 128  # GDDR has few banks, so it opens rows no faster than it moves this many bytes from each.
_SMALL_BLOCK_WARPS = 8


@dataclass(frozen=True)
class Fitted:
    """What no microbenchmark isolates. `python tests/benchmarks/profiler_errors.py --fit` finds these."""

    launch_us: float = 1.653  # From one kernel's end to the next one's start, plus the last store's latency.
    turnover_cycles: float = 351  # Between one block's end and its successor's start.
    warp_turnover_cycles: float = 12.7  # And for each warp beyond a small block's, since they start and end in turn.
    slowest_load: float = 1.195  # The HBM latency that a warp meets among others, over that of a lone load.
    slowest_of: float = 1.59  # How many independent chances a request has to miss a cache.
    l1_fill_cycles: float = 1.68  # For a line that comes from L2.
    merging_bytes: float = 1530  # Of lines, within which an SM merges stores.
    atomic_retry: float = 1.05  # The share of a block's warps that a shared atomic contends with.
    # Two times that overlap in part combine as (a^p + b^p)^(1/p). With p = 1 they add, and with a large p one hides.
    sm_overlap: float = 1.95  # Waiting with the SM's own work.
    sm_growth: float = 0.077  # That grows as this power of the warps on an SM.
    memory_overlap: float = 3.01  # DRAM with L2.
    overlap: float = 1.59  # The SMs with memory.
    overlap_growth: float = 0.06  # That grows as this power of the blocks, or of the warps, that go their own way.
    queue_growth: float = 0.448  # Where DRAM is slower than the SMs or L2, its p grows as this power of their ratio.


def architecture_for(card: Card) -> int:
    """The architecture whose machine code is read for a card: its own, or the nearest that this nvcc knows."""
    if card.arch == VIRTUAL_ARCH:
        return VIRTUAL_ARCH
    return toolchain.nearest_architecture(max(card.arch, toolchain.architectures()[0]))


def is_probed(card: Card) -> bool:
    return card.name in ("H100", "H200") and card.basis == "measured"


@functools.cache
def _probed(name: str) -> dict[str, float]:
    with (PROBES / f"{name.lower()}.csv").open(encoding="utf-8") as file:
        return {row["probe"]: float(row["value"]) for row in csv.DictReader(file)}


@functools.cache
def _published() -> dict[int, dict[str, float]]:
    lines = (PROBES / "architectures.csv").read_text(encoding="utf-8").splitlines()
    rows = csv.DictReader(line for line in lines if not line.startswith("#"))
    return {int(row["arch"]): {name: float(value) for name, value in row.items()} for row in rows}


def _published_for(card: Card) -> dict[str, float]:
    return _published()[next(arch for arch, one in ARCHITECTURES.items() if one is card.architecture)]


def _chip_mhz(card: Card) -> float:
    """The chip's clock under load. Where only a range is known, this is the geometric mean of its ends."""
    if card.holds_clock:
        return card.clock_mhz
    if card.name in ("T4", "T4G"):  # It starts at its base clock, and its 70 W do not sustain its boost clock.
        return math.sqrt(_T4_BASE_MHZ * card.clock_mhz)
    if card.is_geforce:  # One generation's chips are alike, and a low listed clock stands for a low limit on power.
        return math.sqrt(card.clock_mhz * _published_for(card)["top_mhz"])
    return card.clock_mhz


def _running_mhz(card: Card) -> float:
    """The SMs' clock under load."""
    return _chip_mhz(card) * (_GEFORCE_BOOST if card.is_geforce and not card.holds_clock else 1)


def _l2_slice_cycles_in_a_us(card: Card) -> float:
    """L2 is made of slices, each of which takes a request in a cycle. Those of small Turing chips are half the size."""
    slices = card.l2_mib * 1024 / _published_for(card)["l2_slice_kib"]
    return slices * (2 if card.arch == 75 and card.l2_mib < 2 else 1) * _chip_mhz(card)


def _inferred_probes(card: Card) -> dict[str, float]:
    """What the probes would give on a card: an H100's results, scaled by what is published of the two."""
    reference, probes = find_card(_REFERENCE), dict(_probed(_REFERENCE))
    own, theirs = _published_for(card), _published_for(reference)
    dram = probes["dram_add_gb_per_s"] / (card.peak_gb_per_s * card.achievable)
    l2 = _l2_slice_cycles_in_a_us(reference) / _l2_slice_cycles_in_a_us(card)
    for name in probes:
        if name.endswith("_gb_per_s"):
            probes[name] /= dram
        elif name.endswith("_ps"):
            probes[name] *= dram if name.startswith("dram") else l2
        elif name.endswith("_ns") and name != "empty_launch_ns":
            probes[name] *= reference.clock_mhz / _running_mhz(card)
    for way in ("read", "write"):
        probes[f"l2_{way}_line_ps"] *= theirs[f"l2_{way}_bytes"] / own[f"l2_{way}_bytes"]
    probes["atomic_cycles"] += own["l2_cycles"] - probes["l2_cycles"]
    probes["l2_cycles"] = own["l2_cycles"]
    # The way to L2 and back takes as many cycles at any clock, and the rest of the way as many ns.
    beyond_l2_us = card.architecture.dram_latency_ns / 1e3 - own["l2_cycles"] / own["top_mhz"]
    probes["dram_cycles"] = own["l2_cycles"] + beyond_l2_us * _running_mhz(card)
    return probes


class Hardware:
    """A card's latencies and rates. They were probed on an H100 and an H200, and are inferred for any other."""

    def __init__(self, card: Card, fitted: Fitted | None = None) -> None:
        self.card, self.fitted, published = card, fitted or Fitted(), _published_for(card)
        self.probe: Mapping[str, float] = _probed(card.name) if is_probed(card) else _inferred_probes(card)
        self.request_cycles, self.wavefront_cycles = published["request_cycles"], published["wavefront_cycles"]
        # Bandwidth rises with the bytes in flight until it meets GDDR's limit at a sharper corner than HBM's.
        self.slowest_load = self.fitted.slowest_load if card.has_hbm else 1
        self.overlap = self.fitted.overlap * (1 if card.has_hbm else _GDDR_SHARPNESS)
        self.clock_mhz = _running_mhz(card)
        self._turnover = published["turnover"]

    def turnover_cycles(self, threads: int) -> float:
        """From the end of a block of this size to the start of its successor."""
        further_warps = max(0, threads / WARP - _SMALL_BLOCK_WARPS)
        return self.fitted.turnover_cycles * self._turnover + self.fitted.warp_turnover_cycles * further_warps

    def us(self, cycles: float) -> float:
        return cycles / self.clock_mhz

    def serial_us(self, probe: str) -> float:
        """The time of a step that the whole card takes one at a time, such as starting a block."""
        return self.probe[f"{probe}_ns"] / 1e3

    def l2_us(self, lines: float, sectors: float, lone: str, four: str) -> float:
        """L2's time for these requests. Probes of one sector and of four separate a request's cost from a sector's."""
        sector = (self.probe[four] - self.probe[lone]) / 3
        return (lines * (self.probe[lone] - sector) + sectors * sector) / 1e6

    def l2_atomics_us(self, lines: float) -> float:
        return lines * self.probe["atomic_on_own_line_ps"] / 1e6

    def dram_us(self, read: float, written: float, lone_reads: float = 0, part_writes: float = 0) -> float:
        """DRAM's time for these bytes. It is slowest when it switches often between reading and writing.

        `lone_reads` and `part_writes` count the sectors among them that are read alone or written in part.
        """
        rates = [self.probe[f"dram_{mix}_gb_per_s"] for mix in ("read", "add", "copy", "write")]
        rate = np.interp(written / max(1, read + written), [0, 1 / 3, 1 / 2, 1], rates)
        streamed = read + written - SECTOR_BYTES * (lone_reads + part_writes)
        scattered = lone_reads * self.probe["dram_read_lone_sector_ps"]
        scattered += part_writes * self.probe["dram_write_lone_part_sector_ps"]
        return float(streamed / rate / 1e3 + scattered / 1e6)

    def opening_rows_us(self, sectors: np.ndarray, rows_opened: np.ndarray) -> float:
        """What DRAM takes beyond its usual time to read these sectors, if each opens so many rows.

        HBM has enough banks to hide it: the corpus's times on an H100 and an H200 show no such cost.
        """
        if self.card.has_hbm:
            return 0
        return self.dram_us(float(sectors @ np.maximum(0, rows_opened * _GDDR_ROW_BYTES - SECTOR_BYTES)), 0)

    def lanes(self, opcode: str) -> dict[str, float]:
        """The arithmetic units that an instruction needs, and how many threads an SM passes through each in a cycle.

        The figures are from the table of instruction throughput in CUDA's best practices guide.
        """
        name, chip = opcode.partition(".")[0], self.card.architecture
        if name in DOUBLE_ARITHMETIC:
            return {"double precision": chip.fp64_lanes}
        if name in ("F2F", "F2I", "I2F", "FRND") and "F64" in opcode:
            return {"special functions": 16} if chip.fp64_lanes >= 16 else {"double precision": 2}
        if name in ("MUFU", "F2F", "F2I", "I2F", "FRND", "POPC", "FLO", "BREV", "FCHK"):
            return {"special functions": 16}
        if name in _INTEGER:
            return {"integer": _INTEGER_LANES}
        if name in ("IMAD", "IDP"):
            # They need the half of the float lanes that can multiply integers, twice for 64 bits.
            turns = 2 if opcode.startswith(("IMAD.WIDE", "IMAD.HI")) else 1
            return {"float": chip.fp32_lanes / turns, "multiplier": _INTEGER_LANES / turns}
        if name in ("HADD2", "HMUL2", "HFMA2"):
            return {"half precision": chip.fp16_lanes / 2}
        if name == "HMMA" and (tile := re.match(r"HMMA\.(16|8)8(\d+)", opcode)):
            slower = 2 if "TF32" in opcode else 1
            return {"tensor cores": WARP * self.card.tensor_lanes / (int(tile[1]) * 8 * int(tile[2]) * slower)}
        return {"float": chip.fp32_lanes} if name in ("FADD", "FMUL", "FFMA") else {}
