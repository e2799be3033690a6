"""Run the races on this GPU, and write their timings."""

import csv
import dataclasses
import functools
import importlib.metadata
import io
import json
import math
import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from ... import ops
from ...catalog import results
from ...catalog.registry import COURSE_OPS, DTYPES, FUSED_OPS, NINE_SHAPES, OPS
from ...catalog.results import Gpu
from ...devices.course_kernels import kernel
from ...speed.live import experiments
from ...speed.replay import recording
from ...system import files, progress
from . import before_hopper, elementwise, in_a_model, peers, shaped, summary
from .summary import LARGE

COLUMNS = ("op", "dtype", "rows", "cols", "mode", "impl", "us")
_ARRAYS_AT_MOST = 8  # Inputs, output, the chain's output and the copy's own.
_WARMING_WORKERS = 14


@dataclasses.dataclass
class Heat:
    race: Callable[[], Iterator[tuple[Any, ...]]]
    warm: Callable[[], None] | None = None  # Fills the compilers' caches, from another process.
    builds: Sequence[Callable[[], Any]] = ()


def _fits(gpu: Gpu, shape: Sequence[int]) -> bool:
    return results.usable_bytes(gpu.memory_bytes) >= _ARRAYS_AT_MOST * 4 * math.prod(shape)


def elementwise_heats(gpu: Gpu) -> Iterator[Heat]:
    large = LARGE if _fits(gpu, LARGE) else gpu.big_shape
    for name in (*COURSE_OPS, *FUSED_OPS):
        op, shapes = OPS[name], [large] if name in FUSED_OPS else list(dict.fromkeys([*NINE_SHAPES, large]))
        for dtype in elementwise.PRECISIONS:
            own: list[Any] = [kernel(name, f"{dtype.name}_tuned")]
            if name in COURSE_OPS:
                own.append(peers.Cub(op, dtype))
            warm = functools.partial(elementwise.warm, op, dtype, sorted({s * k for s, k in shapes}))
            yield Heat(functools.partial(elementwise.race, op, dtype, shapes), warm, [one.build for one in own])
    yield Heat(elementwise.host_costs)


def other_heats(gpu: Gpu) -> Iterator[Heat]:
    yield Heat(in_a_model.training_steps, builds=[ops._native, before_hopper.build])
    yield Heat(in_a_model.transformer_block, in_a_model.warm)
    yield Heat(in_a_model.broadcasts)
    shapes = [shape for shape in summary.SIX_SHAPES if _fits(gpu, shape)]
    for name in summary.SHAPED_OPS:
        for dtype in (DTYPES["f32"], DTYPES["bf16"]):
            race, warm = (functools.partial(step, name, dtype, shapes) for step in (shaped.race, shaped.warm))
            yield Heat(race, warm, [shaped.cub_sum(dtype).build] if name == "sum" else [])  # type: ignore[arg-type]


def prepare(heats: Sequence[Heat], gpu: Gpu) -> None:
    workers = max(1, min(_WARMING_WORKERS, (os.cpu_count() or 1) - 2, gpu.memory_bytes // (5 * 2**30)))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        warming = [pool.submit(heat.warm) for heat in heats if heat.warm]
        progress.in_parallel("Compiling", [build for heat in heats for build in heat.builds])
        for future in warming:
            future.result()


def run(folder: Path) -> Path:
    gpu = experiments.describe_gpu()
    heats = [*other_heats(gpu), *elementwise_heats(gpu)]
    prepare(heats, gpu)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    with progress.bar("Racing", len(heats)) as bar:
        for heat in heats:
            writer.writerows((*cell, float(f"{us:.5g}")) for *cell, us in heat.race())
            bar.update()
    path = folder / f"{recording.slug(gpu.short_name)}.csv"
    about = {
        "gpu": dataclasses.asdict(gpu),
        "triton": importlib.metadata.version("triton"),
        "liger": importlib.metadata.version("liger-kernel") if shaped.has_liger() else None,
        **summary.fingerprints(),
    }
    files.write_whole(path, text.getvalue())
    files.write_whole(path.with_suffix(".json"), json.dumps(about, indent=1) + "\n")
    return path
