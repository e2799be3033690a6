"""Live or replayed is decided here, and nowhere else."""

import dataclasses
import functools
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from ..catalog.provenance import MEASURED_LIVE, REPLAYED
from ..catalog.results import Gpu, Row
from ..compiler import inline
from ..system import card, driver, files
from ..system.errors import MachineError, NeedsGPU
from ..system.language import sentences, tr
from .replay import recording

# Raise this when a change to the timer would alter its figures: every recorded timing then goes stale.
METHOD = 1
JOURNAL = "BIF_JOURNAL"  # `bif record` sets this to a file, to which each live result is appended.
Measure = Callable[[], list[Row]]


class Live:
    @functools.cached_property
    def gpu(self) -> Gpu:
        from .live import experiments

        return experiments.describe_gpu()

    @property
    def peak_is_estimated(self) -> bool:
        from .live import experiments

        return self.gpu.peak_gb_per_s != experiments.stated_peak()

    @property
    def needs_fingerprints(self) -> bool:
        return bool(os.environ.get(JOURNAL))

    @property
    def label(self) -> str:
        return MEASURED_LIVE.format(gpu=self.gpu.name)

    def obtain(self, what: str, request: Row, measure: Measure, kernels: Sequence[str] = ()) -> list[Row]:
        gpu = self.gpu
        rows: list[Row] = json.loads(json.dumps(measure()))  # Exactly what a replay would give.
        if journal := os.environ.get(JOURNAL):
            entry = recording.Entry({**request, "method": METHOD}, list(kernels), rows)
            with Path(journal).open("a") as file:
                print(json.dumps([dataclasses.asdict(gpu), dataclasses.asdict(entry)]), file=file)
        return rows


class Replay:
    needs_fingerprints = True

    def __init__(self, name: str | Path, reason: str = "") -> None:
        self.reason = reason  # Why nothing can be timed live, unless a replay was asked for.
        path = recording.locate(name)
        self.recording = recording.load(path)
        self.gpu = self.recording.gpu
        ours = files.SHIPPED_RECORDINGS / f"{recording.slug(self.gpu.short_name)}.json"
        if ours.exists() and not ours.samefile(path):
            self.gpu = dataclasses.replace(self.gpu, name=f"{self.gpu.name} (yours)")  # Or the two would share a bar.
        self.label = REPLAYED.format(gpu=self.gpu.name, date=self.gpu.date)

    def find(self, request: Row, kernels: Sequence[str]) -> list[Row] | None:
        return self.recording.find({**request, "method": METHOD}, kernels)

    def has(self, experiment: str) -> bool:
        return any(entry.request["experiment"] == experiment for entry in self.recording.entries)

    def obtain(self, what: str, request: Row, measure: Measure, kernels: Sequence[str] = ()) -> list[Row]:
        rows = self.find(request, kernels)
        if rows is None:
            raise NeedsGPU(
                tr(
                    "{what} needs a GPU: the {gpu} recording has no run of this exact code and these settings. Undo "
                    "the edit to see the recorded result, or run this on a GPU. To time a kernel with no GPU, use "
                    "bif.benchmark or bif.profile. (A recording of your own is renewed with `bif record`.)",
                    what=what,
                    gpu=self.gpu.short_name,
                )
            )
        return rows


Backend = Live | Replay
_chosen: Backend | None = None


def obstacle() -> str | None:
    """Why kernels cannot be timed on this machine, or None if they can. It leaves the card unopened."""
    device = card.current()
    if reason := card.obstacle(device) or card.torch_obstacle(device):
        return reason
    try:
        inline.require_working(driver.architecture(device))
    except MachineError as error:
        return sentences(tr("There is a GPU, but kernels cannot be built for it."), str(error))
    return None


def choose(replay: str | Path | None = None) -> Backend:
    global _chosen
    if replay := replay or os.environ.get("BIF_REPLAY"):
        _chosen = Replay(replay)
    elif reason := obstacle() or card.failed_launch(card.current()):
        _chosen = Replay(recording.DEFAULT, reason)
    else:
        _chosen = Live()
    return _chosen


def current(replay: str | Path | None = None) -> Backend:
    """The backend in use, or the named recording for one call."""
    return Replay(replay) if replay else _chosen or choose()
