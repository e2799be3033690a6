"""Ask for timings and get a table, whether they are measured now or replayed."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..catalog.registry import Shape, as_shape, as_shapes, shape_name
from ..catalog.results import Gpu, Row
from ..catalog.table import Table, with_speedups
from ..devices import course_kernels
from ..devices.baselines import TorchKernel
from ..devices.kernel import Kernel
from ..system import progress
from ..system.errors import InputError, NeedsGPU, unknown
from ..system.language import later, tr
from . import backend
from .replay import substitutes

MODES = ("cold", "warm", "host", "stream", "single", "chain")
MEMORIES = ("dram", "pinned")
_MOST_PINNED_BYTES = 2**30
AnyKernel = Kernel | TorchKernel


def as_kernels(kernels: Any) -> list[AnyKernel]:
    listed = list(kernels) if isinstance(kernels, Iterable) and not isinstance(kernels, str) else [kernels]
    if not listed:
        raise InputError(tr("The list of kernels is empty. Give at least one, such as [bif.add_f32]."))
    for position, kernel in enumerate(listed):
        if isinstance(kernel, str):
            if kernel not in course_kernels.NAMES:
                raise unknown(later("kernel"), kernel, course_kernels.NAMES)
            listed[position] = course_kernels.kernel(*course_kernels.NAMES[kernel])
        elif not isinstance(kernel, AnyKernel):
            raise InputError(
                tr("{kernel!r} is not a kernel. Use one such as bif.add_f32, or make one with %%cuda.", kernel=kernel)
            )
    return listed


def _measure(kernels: Sequence[AnyKernel], shape: Shape, mode: str, memory: str) -> list[Row]:
    from .live import experiments

    rows = experiments.race(kernels, shape, mode, pinned=memory == "pinned")
    for kernel, row in zip(kernels, rows, strict=True):
        row["resident"] = kernel.resident_blocks() if isinstance(kernel, Kernel) else None
    return rows


def rates(moved: int, us: float, gpu: Gpu) -> Row:
    rate = moved / us / 1000
    return {"gb_per_s": rate, "of_ceiling": rate / gpu.ceiling_gb_per_s, "of_peak": rate / gpu.peak_gb_per_s}


def _describe(kernel: AnyKernel, timing: Row, request: Row, gpu: Gpu) -> Row:
    shape, mode = request["shape"], request["mode"]
    moved = kernel.op.bytes_moved(kernel.dtype, shape)
    row: Row = {"gpu": gpu.short_name, "op": kernel.op.name, "dtype": kernel.dtype.name, "shape": shape_name(shape)}
    row |= {"variant": kernel.variant, "mb": moved / 1e6, "mode": mode, "memory": request["memory"]}
    row |= {"block": None, "blocks_per_sm": None, "in_flight_kib": None}
    if isinstance(kernel, Kernel) and (resident := timing.get("resident")):
        per_thread = kernel.op.inputs * kernel.dtype.size * kernel.per_thread
        in_flight = resident * kernel.block * per_thread / 1024
        row |= {"block": kernel.block, "blocks_per_sm": resident, "in_flight_kib": in_flight}
    row |= {"us": timing["us"], "spread": timing["spread"], "l2_mb": gpu.l2_bytes / 1e6}
    # Host cost moves no bytes, and a chain's time includes the op that follows.
    return row if mode in ("host", "chain") else row | rates(moved, timing["us"], gpu)


def benchmark(
    kernels: Any, shapes: Any = None, mode: str = "cold", *, memory: str = "dram", replay: str | Path | None = None
) -> Table:
    """Time kernels on each shape (by default `bif.gpu().big_shape`), after verifying their output.

    Kernels of one op and dtype race each other, and speed-ups are against the first of them.
    `mode` is "cold" (data in DRAM), "warm" (the same arrays each time), "host" (Python's cost for a call),
    or one of the cold launch patterns "stream", "single" and "chain". `memory="pinned"` puts the arrays in
    host memory. `replay` reads the named recording, for this call alone.

    With no GPU the times are replayed. If any was not recorded, all are estimated, and the table says so.
    """
    contenders = as_kernels(kernels)
    for what, value, known in ((later("mode"), mode, MODES), (later("memory"), memory, MEMORIES)):
        if value not in known:
            raise unknown(what, value, known)
    if memory == "pinned" and (mode not in ("cold", "warm") or any(isinstance(k, TorchKernel) for k in contenders)):
        raise InputError(tr("Pinned memory works in cold or warm mode, and not with torch's own kernels."))
    source = backend.current(replay)
    shapes = as_shapes(source.gpu.big_shape if shapes is None else shapes)
    if memory == "pinned" and any(12 * rows * columns > _MOST_PINNED_BYTES for rows, columns in shapes):
        raise InputError(tr("That shape would lock over 1 GiB of host memory. Use 8192×8192 or less."))

    races: dict[object, list[AnyKernel]] = {}
    for kernel in contenders:
        races.setdefault((kernel.op, kernel.dtype), []).append(kernel)
    settings = {"experiment": "race", "mode": mode, "memory": memory}
    questions = [(race, {**settings, "shape": list(shape)}) for race in races.values() for shape in shapes]
    if isinstance(source, backend.Live):
        builds = {k.fingerprint: k.library for k in contenders if isinstance(k, Kernel)}
        progress.in_parallel(tr("Compiling"), list(builds.values()))
        answers, provenance = [], source.provenance
        with progress.bar(tr("Timing"), len(questions)) as bar:
            for race, request in questions:
                measure = functools.partial(_measure, race, as_shape(request["shape"]), mode, memory)
                answers.append(source.run(request, measure, race))
                bar.update()
    else:
        answers, provenance = substitutes.answer(source, questions)
    rows: list[Row] = []
    for (race, request), timings in zip(questions, answers, strict=True):
        timed = [(kernel, timing) for kernel, timing in zip(race, timings, strict=True) if timing]
        described = with_speedups([_describe(*one, request, source.gpu) for one in timed], provenance.is_estimate)
        rows += [
            row | {"source": own.get("source", provenance)} for row, (_, own) in zip(described, timed, strict=True)
        ]
    return Table.of_mixed(rows)


def measure(calls: Mapping[str, Callable[[], Any]], bytes_moved: int | None = None, mode: str = "warm") -> Table:
    """Time any GPU work, given as {name: function}, with the course's timer. `mode` is "warm" or "host".

    Nothing is verified or rotated, so check the results yourself and use arrays much larger than L2.
    Call it inside an `on_gpu` function to have it replayed.
    """
    if mode not in ("warm", "host"):
        raise unknown(later("mode"), mode, ("warm", "host"))
    if not isinstance(calls, Mapping) or not calls or not all(map(callable, calls.values())):
        raise InputError(tr('Give the work as names and functions: {{"mine": lambda: torch.relu(x)}}.'))
    source = backend.current()
    if not isinstance(source, backend.Live):
        raise NeedsGPU(tr("bif.measure times code on a GPU, and this notebook is replaying a recording."))
    from .live import experiments

    rows = [
        {"variant": name, **timing, **(rates(bytes_moved, timing["us"], source.gpu) if bytes_moved else {})}
        for name, timing in zip(calls, experiments.time_calls(list(calls.values()), mode), strict=True)
    ]
    return Table.of(with_speedups(rows), source.provenance)
