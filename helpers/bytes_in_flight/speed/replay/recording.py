"""A recording: every experiment of the lessons, as one real GPU answered it."""

import dataclasses
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType
from typing import Any, Self

from ...catalog.results import Gpu, Row
from ...system import files
from ...system.errors import RecordingError, unknown
from ...system.language import later, tr
from . import format_1, keys
from .keys import CodeKey

FORMAT = 2
DEFAULT = "H100"


@dataclass(frozen=True)
class RecordedRun:
    """One experiment: kernels that were timed side by side, their counters, or a call of an `on_gpu` function."""

    request: Row  # The experiment's kind and settings.
    kernels: list[CodeKey]  # The kernel behind each row. It is empty for a function.
    function: CodeKey | None
    rows: list[Row]

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Self:
        function = CodeKey(*entry["function"]) if entry["function"] else None
        return cls(entry["request"], [CodeKey(*key) for key in entry["kernels"]], function, entry["rows"])

    def rows_for(self, kernels: Sequence[CodeKey]) -> list[Row] | None:
        """The rows of these kernels, if exactly this code ran in this race. Each row is used once."""
        unused = [(key.whole, row) for key, row in zip(self.kernels, self.rows, strict=True)]
        picked = []
        for kernel in kernels:
            found = next((pair for pair in unused if pair[0] == kernel.whole), None)
            if found is None:
                return None
            unused.remove(found)
            picked.append(dict(found[1]))
        return picked


@dataclass(frozen=True)
class Recording:
    gpu: Gpu
    runs: list[RecordedRun]
    format: int = FORMAT

    def key_of(self, kernel: keys.Code) -> CodeKey:
        """The key that this kernel has in a recording of this format."""
        return format_1.of_code(kernel) if self.format == 1 else keys.of_code(kernel)

    def key_of_call(self, function: FunctionType, given: object) -> CodeKey:
        return format_1.of_call(function, given) if self.format == 1 else keys.of_call(function, given)

    def runs_of(self, request: Row) -> list[RecordedRun]:
        """The runs with these settings. Those with the fewest kernels come first."""
        return sorted((run for run in self.runs if run.request == request), key=lambda run: len(run.kernels))

    def save(self, path: Path) -> None:
        """Write one run to a line, so that two recordings can be compared with diff."""
        head = f'"format": {FORMAT}, "gpu": {json.dumps(dataclasses.asdict(self.gpu))}'
        lines = ",\n".join(json.dumps(dataclasses.asdict(run)) for run in self.runs)
        files.write_whole(path, f'{{{head}, "entries": [\n{lines}\n]}}\n')


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _parse(data: Any) -> Recording:
    entries = map(format_1.upgraded, data["entries"]) if data["format"] == 1 else data["entries"]
    recording = Recording(Gpu(**data["gpu"]), [RecordedRun.from_json(entry) for entry in entries], data["format"])
    for field in dataclasses.fields(Gpu):
        value = getattr(recording.gpu, field.name)
        if not (isinstance(value, str) if field.type is str else _is_number(value) and value > 0):
            raise ValueError(tr("the GPU's {field} is {value!r}", field=field.name, value=value))
    for run in recording.runs:
        if not run.rows or not all(isinstance(row, dict) for row in run.rows):
            raise ValueError(tr("an experiment has no rows"))
        if not run.function and len(run.kernels) != len(run.rows):
            raise ValueError(tr("a race has lost rows"))
        if run.request["experiment"] == "race":
            for row in run.rows:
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
