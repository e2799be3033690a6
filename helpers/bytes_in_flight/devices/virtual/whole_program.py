"""Run a whole program, with its main, on the virtual GPU."""

import contextlib
import dataclasses
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...catalog.fault import Fault
from ...compiler.compiled import Compiled
from ...compiler.diagnostics import MissingLibrary, UndefinedSymbol
from ...compiler.parse import declarations, typos
from ...compiler.parse.source import Source
from ...compiler.ptx import Unreadable
from ...compiler.whole_program import compile_program
from ...system import progress
from ...system.child import Ended
from ...system.errors import BuildError, InputError
from ...system.language import later, listed, tr, translated
from . import wording
from .cuda_runtime import host, linking
from .cuda_runtime.runtime import MEANINGLESS, Runtime
from .device import PATIENCE, Device, Settings
from .execution import Incident

_HOST_SECONDS = 60
_SETTINGS = Settings(budget=20 * PATIENCE, prints=10_000)
_MOST_OF_A_KIND = 3
_SECONDS_BETWEEN_REPORTS = 5


@dataclass(frozen=True)
class Ending:
    status: int | None  # The program's own, or None if it was stopped.
    faults: tuple[Fault, ...]
    warnings: tuple[Fault, ...] = ()
    notes: tuple[str, ...] = ()


def read(paths: Sequence[Path], include_folders: Sequence[Path] = ()) -> list[Source]:
    """Where there are several files, every message names the one that it is about."""
    sources = [Source.read(path, include_folders) for path in paths]
    if len(sources) == 1:
        return sources
    top = os.path.commonpath([path.absolute().parent for path in paths])
    names = (os.path.relpath(path, top) for path in paths)
    return [dataclasses.replace(one, name=name, is_part=True) for one, name in zip(sources, names, strict=True)]


def _compiled(sources: Sequence[Source], per_thread_streams: bool) -> tuple[Compiled, bytes]:
    """The device code, and the host code as a program."""
    if not any(one.name == "main" for source in sources for one in declarations.read(source.flattened())):
        if error := next(filter(None, map(typos.find, sources)), None):
            raise error
        names = listed(source.name for source in sources)
        raise InputError(tr("{name} has no main. To try a kernel alone, use `bif check FILE.cu --op OP`.", name=names))
    with progress.in_background(linking.own_parts) as own_parts:
        compiled, objects = compile_program(sources, per_thread_streams)
        own_parts.result()
    return compiled, linking.link(objects, sources[0].name)


def _few(faults: Sequence[Fault]) -> tuple[Fault, ...]:
    """One for each kind and line."""
    kept: list[Fault] = []
    for fault in faults:
        alike = [(old.file, old.line) for old in kept if old.kind == fault.kind]
        if (fault.file, fault.line) not in alike and len(alike) < _MOST_OF_A_KIND:
            kept.append(fault)
    return tuple(kept)


def _distinct(incidents: Sequence[Incident]) -> list[Incident]:
    """Two lines race once, whichever of them ran first."""
    found: dict[object, Incident] = {}
    for one in incidents:
        found.setdefault((one.kind, frozenset(act.where for act in (one.act, one.other) if act)), one)
    return list(found.values())


def progress_of(device: Device, seconds: float) -> str:
    job, launches = device.job, device.execution.launches
    if job is None:
        template = later("Still running after {seconds:.0f} s: the host's code, with {count:,} launches run so far.")
        return tr(template, seconds=seconds, count=len(launches))
    return tr(
        "Still running after {seconds:.0f} s: launch {count:,}, of {kernel}, has done {done:,} of {blocks:,} blocks.",
        seconds=seconds,
        count=len(launches),
        kernel=launches[-1][0],
        done=int(job["blocks_done"]),
        blocks=int(job["block_count"]),
    )


@contextlib.contextmanager
def _reporting(device: Device, report: Callable[[str], None]) -> Iterator[None]:
    is_over, start = threading.Event(), time.monotonic()

    def keep_reporting() -> None:
        while not is_over.wait(_SECONDS_BETWEEN_REPORTS):
            report(progress_of(device, time.monotonic() - start))

    reporter = threading.Thread(target=keep_reporting, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        is_over.set()
        reporter.join()


def run(
    sources: Sequence[Source],
    arguments: Sequence[str],
    output: int | None = None,
    per_thread_streams: bool = False,
    report: Callable[[str], None] = lambda text: None,
) -> Ending:
    """The program has this process's folder and streams, except that its stdout goes to the descriptor `output`.

    `report` is told every few seconds how far it has got.
    """
    try:
        compiled, linked = _compiled(sources, per_thread_streams)
        device = Device(compiled)
    except UndefinedSymbol as error:
        return Ending(None, (Fault("unsupported" if error.is_in_a_library else "compile", str(error)),))
    except MissingLibrary as error:
        return Ending(None, (Fault("unsupported", str(error)),))
    except BuildError as error:
        return Ending(None, (Fault("compile", str(error), error.line if len(sources) == 1 else None),))
    except Unreadable as error:
        return Ending(None, (wording.unreadable(error),))
    execution, source = device.begin(_SETTINGS), sources[0]
    with host.started(compiled, linked, _HOST_SECONDS, arguments, output) as child, _reporting(device, report):
        runtime = Runtime(device, child, is_whole_program=True)
        child.handler = runtime.answer
        try:
            child.serve()
        except Ended as end:
            runtime.ended(end)
            status = None if execution.halted else end.status
    incidents, returns = wording.telling(execution, source)
    faults = _few([*(wording.fault_of(incident, source) for incident in _distinct(incidents)), *execution.faults])
    # What a fault left unwritten is no news.
    warnings = [warning for warning in execution.warnings if not (faults and warning.kind == "unwritten")]
    warnings += [wording.early_return(incident, source) for incident in returns]
    notes = [translated(MEANINGLESS)] if runtime.reads_times else []
    if execution.unprinted:
        notes.append(tr("Only the kernels' first {count:,} calls of printf are shown.", count=_SETTINGS.prints))
    return Ending(status, faults, _few([*warnings, *wording.unset_variables(device.compiled)]), tuple(notes))
