"""Worker processes that take turns on the GPU. While one of them compiles a peer, another times its own."""

import contextlib
import functools
import importlib
import multiprocessing
import os
import queue
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from ..speed.live import sharing
from ..speed.live.timer import timer
from ..system.gpu_turns import GpuTurns

T = TypeVar("T")
_WAITED_S = 0.01  # A lock that is free is taken far sooner.


def _note_any_wait(since: float) -> None:
    """If we had to wait, then another process has just used the GPU, and its clocks are up already."""
    if time.perf_counter() - since > _WAITED_S:
        timer().note_busy()


@contextlib.contextmanager
def _turn(locks: Sequence[GpuTurns]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        ready = time.perf_counter()
        for lock in locks:
            stack.enter_context(lock.turn())
        _note_any_wait(ready)
        yield


@contextlib.contextmanager
def _paused(locks: Sequence[GpuTurns]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for lock in reversed(locks):  # So they are taken again in their usual order.
            stack.enter_context(lock.pause())
        yield
        ready = time.perf_counter()
    _note_any_wait(ready)


@functools.cache
def _set_up(paths: tuple[Path, ...]) -> list[GpuTurns]:
    """Make this process give the GPU up whenever torch.compile or Triton compiles. Their autotuning keeps it."""
    for slow_to_import in ("torch._inductor.compile_fx", "triton"):  # Now, and not in a turn.
        importlib.import_module(slow_to_import)
    from torch._inductor.runtime import benchmarking

    locks = [GpuTurns(path, sharing.leave_the_gpu) for path in paths]
    sharing.pause_while_compiling(functools.partial(_paused, locks))
    sharing.autotune_with_our_timer(benchmarking)
    warnings.simplefilter("ignore", sharing.SharedGpuWarning)  # The other workers have the GPU open.
    with _turn(locks):
        timer()  # This makes the CUDA context too.
    return locks


def _in_a_turn(paths: tuple[Path, ...], job: Callable[[], T], builds: Sequence[Callable[[], Any]]) -> T:
    locks = _set_up(paths)
    for build in builds:
        build()
    with _turn(locks):
        return job()


def _end_with_the_parent() -> None:
    """Or a run that was killed would leave its workers on the GPU."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _start(paths: tuple[Path, ...]) -> None:
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    _set_up(paths)


class Workers:
    """A pool in which a failure costs only its own job. A CUDA error spoils its process, so that is replaced.

    A worker locks each of `paths` in order. The first is the pool's own, so only one worker at a time asks for a
    second, and another program that shares that one never waits behind the whole pool.
    """

    def __init__(self, count: int, paths: Sequence[Path]) -> None:
        self.count, self._paths = count, tuple(paths)
        self._idle: queue.LifoQueue[ProcessPoolExecutor] = queue.LifoQueue()
        for _ in range(count):
            self._idle.put(self._new())

    def _new(self) -> ProcessPoolExecutor:
        worker = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        worker.submit(_start, self._paths)  # If that fails, its first job fails in the same way.
        return worker

    def run(self, job: Callable[[], T], builds: Sequence[Callable[[], Any]] = ()) -> T:
        """Have the next free worker load the builds, and then do the job in its turn."""
        worker = self._idle.get()
        try:
            return worker.submit(_in_a_turn, self._paths, job, builds).result()
        except Exception:
            worker.shutdown()
            worker = self._new()
            raise
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get().shutdown(wait=False, cancel_futures=True)
