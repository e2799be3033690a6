"""Read the kernels' durations from Nsight Compute's report, as text or as CSV."""

import csv
import dataclasses
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from ...system.language import Message
from . import names, pasted, times
from .entries import TimedLine

_METRIC = r"Duration|gpu__time_duration\.(?:sum|avg)"
_DURATION = re.compile(
    rf"(?:{_METRIC})[ |]{{1,200}}\[?(?P<unit>{times.UNIT})\]?[ |]{{1,200}}(?P<value>\S.{{0,30}}?)[ |]*$"
)
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[, ]\d{3})+|[1-9]\d{0,2}(?:\.\d{3}){2,}")
_GEOMETRY = r"\(\d{1,10}, \d{1,5}, \d{1,5}\)"
_HEADER = re.compile(rf" ?(?P<launch>{_GEOMETRY}x{_GEOMETRY})|, (?:\d{{4}}-\w{{3}}-\d\d [\d:]{{8}}, )?Context \d")
_IN_TORCH = re.compile(r"\b(?:at|native)::|^(?:void )?(?:vectorized_|unrolled_)elementwise_kernel")
_TORCH_FUNCTORS = {"relu": "clamp|threshold|relu"}
_CSV_COLUMNS = ("Kernel Name", "Metric Name", "Metric Unit", "Metric Value")


@dataclass(frozen=True)
class _ProfiledLaunch:
    signature: str = "kernel"
    threads: int = 0


def _threads(geometry: str) -> int:
    sides = re.findall(r"\d{1,10}", geometry)
    return math.prod(map(int, sides)) if sides else 0


def _timing(number: int, launch: _ProfiledLaunch, value: str, unit: str, op: str) -> TimedLine:
    signature = launch.signature.removeprefix("void ").replace("<unnamed>::", "")
    label = re.split("[(<]", signature)[0].rpartition("::")[2].strip()
    # It prints two decimals or none, so a mark before the last three digits groups thousands.
    plain = re.sub(r"\D", "", value) if _GROUPED.fullmatch(value) else value
    arrays = re.sub(r"(?<=bfloat16)2|^[^(<]*", "", signature)
    text = f"{label}: Duration {unit} {value}"
    timing = TimedLine(number, text, label, f"time:{plain}{unit}", names.dtype_in(arrays), is_sure=True, is_cold=True)
    if not _IN_TORCH.search(signature):
        return timing
    if re.search(_TORCH_FUNCTORS.get(op, op), signature, re.I):
        return dataclasses.replace(timing, label="torch")
    return dataclasses.replace(
        timing, doubt=Message("it is one of torch's kernels, and its name does not show it to be {op}", op=op)
    )


def _cells(line: str) -> list[str]:
    try:
        return next(csv.reader([line.strip()]))
    except csv.Error:
        return []


def split(lines: Iterable[tuple[int, str]], op: str) -> tuple[list[TimedLine], list[tuple[int, str]]]:
    """The report's durations, and the lines that are no part of a report."""
    found: list[tuple[_ProfiledLaunch, TimedLine]] = []
    others: list[tuple[int, str]] = []
    launch, taken, columns = _ProfiledLaunch(), "", list[str]()
    in_section = False  # Its other metrics and its advice are full of sizes and times.
    for number, line in lines:
        plain = pasted.without_prefix(line)
        if all(column in line for column in _CSV_COLUMNS):
            columns = _cells(line)
        elif columns and len(cells := _cells(line)) >= columns.index("Metric Value") + 1 > 1 and line[0] == '"':
            row = dict(zip(columns, cells, strict=False))
            kernel, metric, unit, value = (row.get(column, "") for column in _CSV_COLUMNS)
            if re.fullmatch(_METRIC, metric):
                launch = _ProfiledLaunch(kernel, _threads(row.get("Grid Size", "") + row.get("Block Size", "")))
                found.append((launch, _timing(number, launch, value, unit, op)))
        elif header := _HEADER.search(plain):
            launch, taken = _ProfiledLaunch(plain[: header.start()][:2000], _threads(header["launch"] or "")), ""
        elif duration := _DURATION.match(plain):
            if taken != duration["value"]:  # One launch may give its duration under both names.
                owner = _ProfiledLaunch() if taken else launch
                found.append((owner, _timing(number, owner, duration["value"], duration["unit"], op)))
            taken = duration["value"]
        elif plain.startswith("Section: "):
            in_section = True
        elif not (in_section and line.lstrip(">").startswith("    ") and not re.search("out_|=", line)):
            in_section = False
            others.append((number, line))
    first_threads: dict[str, int] = {}
    timings = []
    for launch, timing in found:
        first = first_threads.setdefault(launch.signature, launch.threads)
        doubt = Message(
            "it ran {threads:,} threads, not {first:,} as at first, so its size may differ; explain it alone",
            threads=launch.threads,
            first=first,
        )
        timings.append(timing if launch.threads == first else dataclasses.replace(timing, doubt=doubt))
    return timings, others
