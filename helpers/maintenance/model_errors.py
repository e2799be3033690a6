"""Hold the performance model against the recordings and the published logs."""

from typing import Any

import pandas as pd

from bytes_in_flight.catalog.registry import COURSE_OPS, NINE_SHAPES, SIX_VARIANTS, VARIANTS
from bytes_in_flight.devices.course_kernels import kernel
from bytes_in_flight.report.explanations import predict, published
from bytes_in_flight.speed import backend
from bytes_in_flight.speed.benchmarks import benchmark

WIDEST = {"f32": "f32x4", "f16": "f16x8_pack"}


def recorded_points(name: str) -> pd.DataFrame:
    """The lessons' cold runs of the teaching variants that move more data than L2 holds, with predictions."""
    gpu = backend.current(name).gpu
    pair: list[Any] = [kernel("add", "f32"), kernel("add", "f32x4")]
    halves = [kernel("add", variant) for variant in SIX_VARIANTS if VARIANTS[variant].dtype == "f16"]
    activations = [kernel(op, variant) for op in COURSE_OPS[1:] for variant in SIX_VARIANTS]
    starved = [k.using(blocks_per_sm=count) for k in pair for count in (1, 2, 3, 4, 6)]
    resized = [k.using(block=size) for k in pair for size in (32, 64, 128, 512, 1024)]
    experiments: dict[str, list[tuple[Any, Any]]] = {
        "ordinary launches": [(pair, gpu.sweep_shapes), (halves, None), (activations, NINE_SHAPES)],
        "few blocks per SM": [(starved, None)],
        "other block sizes": [(resized, None)],
    }
    points = pd.concat(
        predict(benchmark(kernels, shapes, replay=name)).assign(group=group)
        for group, runs in experiments.items()
        for kernels, shapes in runs
    )
    return pd.DataFrame(points[points["mb"] > points["l2_mb"]])


def time_errors(name: str) -> pd.DataFrame:
    points = recorded_points(name)
    groups = points["error"].abs().groupby(points["group"].to_numpy(), sort=False)
    return groups.agg(points="size", median="median", worst="max").rename_axis("group").reset_index()


def speedups(name: str) -> pd.DataFrame:
    """The widest variant over the scalar one, on the largest shape. `name` is a recording or "RTX 2080 Ti"."""
    if name == "RTX 2080 Ti":
        points = pd.DataFrame(published("add_rtx2080ti").table)
    else:
        points = recorded_points(name).query("group == 'ordinary launches'")
    rows = []
    for (op, dtype), own in points.groupby(["op", "dtype"], sort=False):
        wide = own[own["variant"] == WIDEST[dtype]].nlargest(1, "mb").iloc[0]
        guess = predict(name, op, [dtype, WIDEST[dtype]], wide["shape"])["speedup"].iloc[1]
        rows.append({"op": op, "dtype": dtype, "shape": wide["shape"], "measured": wide["speedup"], "predicted": guess})
    return pd.DataFrame(rows).eval("error = predicted / measured - 1")
