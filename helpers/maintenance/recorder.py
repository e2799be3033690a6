"""The backend of a lesson that `maintenance.record` runs. It measures only what is missing, and only in its turn."""

import dataclasses
import datetime
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bytes_in_flight.catalog.results import Gpu, Row
from bytes_in_flight.compiler import torch_builder
from bytes_in_flight.speed import backend
from bytes_in_flight.speed.live import sharing
from bytes_in_flight.speed.replay import journal, keys
from bytes_in_flight.speed.replay.recording import Recording
from bytes_in_flight.system import driver
from bytes_in_flight.system.gpu_turns import GpuTurns
from bytes_in_flight.system.importing import when_imported

from . import recordings

_MOST_TRIES = 3


def _steadiest(measure: backend.Measure) -> list[Row]:
    """Repeat a race that another process has disturbed. The choice is by the spread alone, and never by the times."""
    tries = [measure()]
    while recordings.widest_spread(tries[-1]) > recordings.DISTURBED and len(tries) < _MOST_TRIES:
        tries.append(measure())
    return min(tries, key=recordings.widest_spread)


class Recorder(backend.Live):
    def __init__(self, card_name: str, turns: GpuTurns, reuses_runs: bool, reuses_facts: bool) -> None:
        self._card_name, self._turns = card_name, turns
        shipped = recordings.shipped_for(card_name)
        self._shipped_runs = shipped.runs if shipped and reuses_runs else []
        self._shipped_gpu = shipped.gpu if shipped and reuses_facts else None

    def _journalled(self) -> list[journal.Entry]:
        """What has been measured on this card, by any lesson of this run or by a run that was cut off."""
        entries = journal.entries(Path(os.environ[backend.JOURNAL]))
        return [(gpu, run) for gpu, run in entries if gpu.name == self._card_name]

    @functools.cached_property
    def gpu(self) -> Gpu:
        if self._shipped_gpu:
            return dataclasses.replace(self._shipped_gpu, date=datetime.date.today().isoformat())
        with self._turns.turn():
            entries = self._journalled()
            return entries[0][0] if entries else super().gpu

    def _known(self, request: Row, kernels: Sequence[keys.Code], function: keys.CodeKey | None) -> list[Row] | None:
        """The rows of this experiment, if it has been run with exactly today's code."""
        known = Recording(self.gpu, [*(run for _, run in self._journalled()), *self._shipped_runs])
        runs = known.runs_of({**request, "method": backend.METHOD})
        if function:
            return next(([dict(row) for row in run.rows] for run in runs if run.function == function), None)
        wanted = [keys.of_code(kernel) for kernel in kernels]
        return next(filter(None, (run.rows_for(wanted) for run in runs)), None)

    def will_measure(self, request: Row, kernels: Sequence[keys.Code]) -> bool:
        return not self._known(request, kernels, None)

    def run(
        self,
        request: Row,
        measure: backend.Measure,
        kernels: Sequence[keys.Code] = (),
        function: keys.CodeKey | None = None,
    ) -> list[Row]:
        if rows := self._known(request, kernels, function):
            return rows
        if not function:  # A function may depend on being called once, as lesson 2's first_calls does.
            measure = functools.partial(_steadiest, measure)
        with self._turns.turn():  # While this lesson waited, another may have measured the same thing.
            return self._known(request, kernels, function) or super().run(request, measure, kernels, function)


def _pause_while_ninja_builds(turns: GpuTurns) -> None:
    run_ninja = torch_builder._run_ninja

    def paused(*arguments: Any, **options: Any) -> Any:
        with turns.pause():
            return run_ninja(*arguments, **options)

    torch_builder._run_ninja = paused


def install(lock: str, reuses_runs: bool, reuses_facts: bool) -> None:
    """Make `bif.setup()` choose a Recorder in this process, or raise if it would choose a replay."""
    turns = GpuTurns(Path(lock), sharing.leave_the_gpu)
    _pause_while_ninja_builds(turns)
    sharing.pause_while_compiling(turns.pause)
    when_imported("torch._inductor.runtime.benchmarking", sharing.autotune_with_our_timer)
    choose = backend.choose

    def choose_the_recorder(replay: str | Path | None = None) -> backend.Backend:
        chosen = choose(replay)
        if isinstance(chosen, backend.Replay):
            raise RuntimeError(f"This lesson would replay, and record nothing. {chosen.reason}")
        backend._chosen = Recorder(driver.gpu_name(0), turns, reuses_runs, reuses_facts)
        return backend._chosen

    backend.choose = choose_the_recorder
