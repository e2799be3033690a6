"""Build the engine, once for each machine, and call it."""

import ctypes
import functools
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from ....compiler import tools
from ....system.errors import MachineError
from ....system.language import tr
from ..layout import SPAN

SOURCES = Path(__file__).parent
# The arithmetic must be done as written: no fused multiply-adds, and no folding across a change of rounding mode.
_FLAGS = ["-O2", "-shared", "-fwrapv", "-ffp-contract=off", "-frounding-math", "-fno-math-errno"]
_building = threading.Lock()


def built() -> Path:
    return tools.build_part(SOURCES / "engine.cpp", _FLAGS, "engine.so")


@functools.cache
def _loaded() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(str(built()))
    except OSError as error:
        raise MachineError(tr("The virtual GPU does not load: {error}. Run `bif doctor`.", error=error)) from None
    loaded.bif_operation.restype = ctypes.c_char_p
    return loaded


def library() -> ctypes.CDLL:
    with _building:
        return _loaded()


@functools.cache
def operations() -> dict[str, int]:
    names = itertools.takewhile(bool, map(library().bif_operation, itertools.count()))
    return {name.decode(): row for row, name in enumerate(names)}


def take_spans(job: np.ndarray) -> np.ndarray:
    """A copy of the spans that the engine has listed. Its own are freed."""
    spans = np.frombuffer(ctypes.string_at(int(job["spans"]), int(job["span_count"]) * SPAN.itemsize), SPAN)
    library().bif_free(ctypes.c_void_p(int(job["spans"])))
    return spans


def execute(job: np.ndarray) -> None:
    """Run a job in another thread, so that this one can still hear Ctrl+C and stop it."""
    with ThreadPoolExecutor(1) as pool:
        try:
            running = pool.submit(library().bif_execute, ctypes.c_void_p(job.ctypes.data))
        except RuntimeError as error:
            text = tr("The virtual GPU {error}. Close other programs, or raise `ulimit -u`.", error=error)
            raise MachineError(text) from None
        try:
            running.result()
        finally:
            job["stop"] = 1
