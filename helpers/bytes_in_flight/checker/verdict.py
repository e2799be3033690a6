"""The checker's verdict."""

import dataclasses
import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..catalog.fault import Fault
from ..catalog.op import Sizes
from ..system.language import listed, sentences, tr
from .edges import spelled


class Verdict:
    """True if it passed, and shown as its repr beside a green or a red line."""

    @property
    def passed(self) -> bool:
        raise NotImplementedError

    def __bool__(self) -> bool:
        return self.passed

    def _repr_html_(self) -> str:
        return self._framed(repr(self))

    def _framed(self, text: str) -> str:
        style = f"border-left:4px solid {'#009E73' if self else '#D55E00'};padding:2px 10px;white-space:pre-wrap"
        return f'<pre style="{style};word-break:normal;margin:0">{html.escape(text)}</pre>'


@dataclass(frozen=True)
class Coverage:
    """The sizes that a verdict rests on."""

    ranges: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # The least and the most of each size.
    sampled: tuple[Sizes, ...] = ()  # At these, only some of the blocks ran.
    shapes: tuple[Sizes, ...] = ()  # Every one, where they were asked for by name.

    @classmethod
    def of(cls, whole: Sequence[Sizes], sampled: Sequence[Sizes], is_listed: bool = False) -> "Coverage":
        tried = list({tuple(sizes.values()): sizes for sizes in (*whole, *sampled)}.values())
        lengths = {size: [sizes[size] for sizes in tried] for size in (tried[0] if tried else ())}
        ranges = {size: (min(own), max(own)) for size, own in lengths.items()}
        return cls(ranges, tuple(sampled), tuple(tried) if is_listed else ())

    def to_json(self) -> dict[str, Any]:
        return {
            "ranges": {size: list(bounds) for size, bounds in self.ranges.items()},
            "sampled": [dict(sizes) for sizes in self.sampled],
        }

    def __str__(self) -> str:
        if not self.ranges:
            return ""
        parts = [spelled(sizes) for sizes in self.shapes] or [
            tr("{size} = {low:,}" if low == high else "{size} from {low:,} to {high:,}", size=size, low=low, high=high)
            for size, (low, high) in self.ranges.items()
        ]
        text = tr("Sizes tried: {sizes}.", sizes=listed(parts))
        if not self.sampled:
            return text
        sampling = tr(
            "At {first}, only a sample of the blocks ran."
            if len(self.sampled) == 1
            else "At {count} large sizes, from {first} up, only a sample of the blocks ran.",
            first=spelled(self.sampled[0]),
            count=len(self.sampled),
        )
        return sentences(text, sampling)


@dataclass(frozen=True)
class Report(Verdict):
    name: str
    faults: tuple[Fault, ...]
    load_bits: int = 0  # The widest global load in the machine code.
    ran_on: tuple[str, ...] = ()
    tried: str = ""
    note: str = ""
    warnings: tuple[Fault, ...] = ()  # Legal, but unwise.
    printed: str = ""  # By the kernel's printf, in one case.
    covered: Coverage = Coverage()

    @property
    def passed(self) -> bool:
        return not self.faults

    @property
    def places(self) -> str:
        return tr("CPU and the GPU") if len(self.ran_on) > 1 else "".join(self.ran_on).upper()

    def demanding(self, kinds: Sequence[str]) -> "Report":
        """The verdict where these kinds of warning are faults."""
        faults = tuple(warning for warning in self.warnings if warning.kind in kinds)
        warnings = tuple(warning for warning in self.warnings if warning not in faults)
        return dataclasses.replace(self, faults=self.faults + faults, warnings=warnings)

    def to_json(self) -> dict[str, Any]:
        return {
            "passed": self.passed,
            "faults": [dataclasses.asdict(fault) for fault in self.faults],
            "warnings": [dataclasses.asdict(warning) for warning in self.warnings],
            "load_bits": self.load_bits,
            "ran_on": list(self.ran_on),
            "note": self.note,
            "printed": self.printed,
            "covered": self.covered.to_json(),
        }

    def __repr__(self) -> str:
        if self.passed:
            verdict = "✓ " + tr(
                "{name} passes on the {places}: {tried}. Widest load: {bits} bits.",
                name=self.name,
                places=self.places,
                tried=self.tried,
                bits=self.load_bits,
            )
        elif all(fault.kind == "unsupported" for fault in self.faults):
            verdict = "? " + tr("{name} could not be checked here.", name=self.name)
        else:
            verdict = "✗ " + tr("{name} is not right yet.", name=self.name)
        lines = [verdict, *map(str, self.faults), *(tr("Warning: {warning}", warning=one) for one in self.warnings)]
        return "\n".join(filter(None, [*lines, str(self.covered), self.note, self.printed.rstrip()]))


@dataclass(frozen=True)
class Reports(Verdict):
    """The verdicts on several kernels. Those that pass with no warning are summed up in a line."""

    reports: tuple[Report, ...]

    @property
    def passed(self) -> bool:
        return all(self.reports)

    def __repr__(self) -> str:
        passing: dict[tuple[str, str], list[str]] = {}
        for report in self.reports:
            if report and not report.warnings:
                passing.setdefault((report.places, str(report.covered)), []).append(report.name)
        lines = [
            "✓ " + sentences(tr("Passed on the {places}: {names}.", places=places, names=listed(names)), covered)
            for (places, covered), names in passing.items()
        ]
        return "\n".join([*lines, *(repr(report) for report in self.reports if report.warnings or not report)])
