"""A recording: every experiment of the lessons, as one real GPU answered it."""

import dataclasses
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...catalog.results import Gpu, Row
from ...system import files
from ...system.errors import RecordingError, unknown
from ...system.language import later, tr

FORMAT = 1
DEFAULT = "H100"


@dataclass(frozen=True)
class Entry:
    request: Row  # What was asked, with the fingerprint of any code involved.
    kernels: list[str]  # For a race, the identity of the kernel behind each row.
    rows: list[Row]

    def rows_for(self, kernels: Sequence[str]) -> list[Row] | None:
        """The rows of these kernels, if all of them ran in this race. Each row is used once."""
        if not self.kernels:
            return None if kernels else [dict(row) for row in self.rows]
        unused: list[str | None] = list(self.kernels)
        picked = []
        for kernel in kernels:
            if kernel not in unused:
                return None
            position = unused.index(kernel)
            unused[position] = None
            picked.append(dict(self.rows[position]))
        return picked


@dataclass(frozen=True)
class Recording:
    gpu: Gpu
    entries: list[Entry]

    def runs_of(self, request: Row) -> list[Entry]:
        """Those with the fewest kernels come first."""
        return sorted((e for e in self.entries if e.request == request), key=lambda e: len(e.kernels))

    def find(self, request: Row, kernels: Sequence[str] = ()) -> list[Row] | None:
        """Rows always come from a single run, so whatever is compared was interleaved."""
        return next((rows for entry in self.runs_of(request) if (rows := entry.rows_for(kernels)) is not None), None)

    def save(self, path: Path) -> None:
        head = json.dumps({"format": FORMAT, "gpu": dataclasses.asdict(self.gpu)})[:-1]
        lines = ",\n".join(json.dumps(dataclasses.asdict(entry)) for entry in self.entries)
        files.write_whole(path, f'{head}, "entries": [\n{lines}\n]}}\n')


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _parse(data: Any) -> Recording:
    recording = Recording(Gpu(**data["gpu"]), [Entry(**entry) for entry in data["entries"]])
    for field in dataclasses.fields(Gpu):
        value = getattr(recording.gpu, field.name)
        if not (isinstance(value, str) if field.type is str else _is_number(value) and value > 0):
            raise ValueError(tr("the GPU's {field} is {value!r}", field=field.name, value=value))
    for entry in recording.entries:
        if not entry.rows or not all(isinstance(row, dict) for row in entry.rows):
            raise ValueError(tr("an experiment has no rows"))
        if entry.kernels and len(entry.kernels) != len(entry.rows):
            raise ValueError(tr("a race has lost rows"))
        if entry.request["experiment"] == "race":
            for row in entry.rows:
                if not (_is_number(row["us"]) and row["us"] > 0 and _is_number(row["spread"])):
                    raise ValueError(tr("a timing reads {us!r}", us=row["us"]))
    return recording


def load(path: Path) -> Recording:
    try:
        data = json.loads(files.read_text(path, limit_mb=50))
        if data["format"] > FORMAT:
            raise RecordingError(
                tr(
                    "{path} has format {format}, and this release reads up to format {newest}. Upgrade Bytes in "
                    "Flight to open it.",
                    path=path,
                    format=data["format"],
                    newest=FORMAT,
                )
            )
        return _parse(data)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        cause = tr("{error} is missing", error=error) if isinstance(error, KeyError) else str(error)
        raise RecordingError(
            tr(
                "{path} is damaged or is not a recording ({cause}). Restore it, or make it again with `bif record`.",
                path=path,
                cause=cause,
            )
        ) from None


def slug(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")


def available() -> dict[str, Path]:
    """The course's recordings, then the learner's. One of theirs never hides one of ours."""
    found = {path.stem: path for path in sorted(files.SHIPPED_RECORDINGS.glob("*.json"))}
    for path in sorted(files.own_recordings().glob("*.json")):
        name = slug(path.stem)
        found[f"my-{name}" if name in found else name] = path
    return found


def locate(name: str | Path) -> Path:
    if isinstance(name, Path) or str(name).endswith(".json"):
        path = Path(name).expanduser()
        if not path.is_file():
            raise RecordingError(tr("There is no recording at {path}. `bif record` makes one.", path=path))
        return path
    known = available()
    if slug(str(name)) not in known:
        raise unknown(later("recording"), name, known)
    return known[slug(str(name))]
