"""Turn the race's CSV files into ratios, and hold them against the project's targets."""

import json
from pathlib import Path
from statistics import geometric_mean

import pandas as pd

from ...catalog.registry import COURSE_OPS, DTYPES, FUSED_OPS, OPS, shape_name
from ...catalog.results import Gpu
from ...compiler.parse.source import Source
from ...speed.replay.keys import digest_of_cuda
from ...system import files

PEERS = ["torch", "compile", "triton", "cub", "liger"]  # A copy computes nothing, so it is not a peer.
LARGE = (16384, 16384)
SHAPED_OPS = ("sum", "transpose", "softmax", "rms_norm")
SIX_SHAPES = [(1024, 1024), (4096, 4096), (16384, 8192), (262144, 128), (1024, 131072), (4096, 50257)]
BROADCASTS = ("bias_add", "column_add", "chunk_add")
BROADCAST_SHAPE, SMALL_STEP, LARGE_STEP, BLOCK_SHAPE = (8192, 4096), (1024, 1024), (8192, 8192), (4096, 1024)
_LONG_ROW = 50257
Targets = dict[tuple[str, str], str]  # (case, what it must reach) -> what it reached


def fingerprints() -> dict[str, str]:
    """A digest of the source of all the tuned kernels, by which a test can tell that the timings are stale."""
    return {"kernels": digest_of_cuda(Source.read(files.KERNELS / "bindings" / "launch.cu").flattened())}


def read(path: Path) -> tuple[Gpu, pd.DataFrame]:
    """One row for each cell, with each implementation's time and the tuned kernel's ratio to the fastest peer."""
    gpu = Gpu(**json.loads(path.with_suffix(".json").read_text())["gpu"])
    index = ["op", "dtype", "rows", "cols", "mode"]
    times = pd.read_csv(path).pivot_table("us", index, "impl", sort=False)
    cells = times.reindex(columns=["tuned", *PEERS, "copy", "before_hopper"]).reset_index()
    cells["shape"] = [shape_name(shape) for shape in zip(cells["rows"], cells["cols"], strict=True)]
    cells["best"] = cells[PEERS].min(axis=1)
    cells["ratio"] = cells["best"] / cells["tuned"]
    moved = [
        OPS[c.op].bytes_moved(DTYPES[c.dtype], (c.rows, c.cols)) if c.op in OPS else float("nan")
        for c in cells.itertuples()
    ]
    cells["gb_per_s"] = moved / cells["tuned"] / 1000
    cells["of_peak"] = cells["gb_per_s"] / gpu.peak_gb_per_s
    return gpu, cells


def _on_the_gpu(cells: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    return cells[cells["op"].isin(names) & cells["mode"].isin(["stream", "single", "chain"])]


def plain_cells(cells: pd.DataFrame) -> pd.DataFrame:
    return _on_the_gpu(cells, COURSE_OPS)


def shaped_cells(cells: pd.DataFrame) -> pd.DataFrame:
    return _on_the_gpu(cells, SHAPED_OPS)


def by_shape(cells: pd.DataFrame) -> pd.DataFrame:
    """The elementwise ratio for each shape and mode, as a geometric mean over ops and dtypes."""
    return plain_cells(cells).groupby(["shape", "mode"], sort=False)["ratio"].agg(geometric_mean).reset_index()


def _where(cells: pd.DataFrame, **wanted: str) -> pd.DataFrame:
    for column, value in wanted.items():
        cells = cells[cells[column] == value]
    return cells


def _worst(values: pd.Series, form: str = "{:.3f}×") -> str:
    return "not run" if values.dropna().empty else form.format(values.min())


def _mean(values: pd.Series, form: str = "{:.3f}×") -> str:
    return "not run" if values.dropna().empty else form.format(geometric_mean(values))


def elementwise_targets(cells: pd.DataFrame) -> Targets:
    plain, shapes = plain_cells(cells), by_shape(cells)
    stream = _where(plain, mode="stream")
    top = _where(cells, shape=shape_name(LARGE), mode="stream")
    fused, elu = top[top["op"].isin(FUSED_OPS)], _where(top, op="elu", dtype="f16")
    return {
        ("1024², stream", "1.30×"): _mean(_where(stream, shape="1024×1024")["ratio"]),
        ("4096², stream", "1.04×"): _mean(_where(stream, shape="4096×4096")["ratio"]),
        ("16384², stream", "1.00×"): _mean(plain_cells(top)["ratio"]),
        ("16384², stream, share of peak", "90% on the H100"): _mean(plain_cells(top)["of_peak"], "{:.1%}"),
        ("Worst cell, stream", "0.98×"): _worst(stream["ratio"]),
        ("Worst cell, chain", "0.98×"): _worst(_where(plain, mode="chain")["ratio"]),
        ("Worst shape, single", "0.98×"): _worst(_where(shapes, mode="single")["ratio"]),
        ("f16 elu at 16384², against torch", "1.5× on the H200"): _worst(elu["torch"] / elu["tuned"]),
        ("f16 elu at 16384², against a copy", "none"): _worst(elu["copy"] / elu["tuned"]),
        ("Worst fused op at 16384², against eager", "1.6×"): _worst(fused["torch"] / fused["tuned"]),
        ("Worst fused op at 16384², against `torch.compile`", "0.98×"): _worst(fused["compile"] / fused["tuned"]),
        ("Host cost of a call, worst op, against torch", "1.00×"): _worst(_where(cells, mode="host")["ratio"]),
    }


def shaped_targets(cells: pd.DataFrame) -> Targets:
    shaped = shaped_cells(cells)
    stream, single = _where(shaped, mode="stream"), _where(shaped, mode="single")
    is_long = shaped["op"].isin(["softmax", "rms_norm"]) & (shaped["cols"] >= _LONG_ROW)
    long, long_single = (_where(shaped[is_long], mode=mode) for mode in ("stream", "single"))
    large_sum = _where(stream, op="sum", dtype="f32", shape="16384×8192")
    old = stream["best"] / stream["before_hopper"]
    return {
        ("softmax and rms_norm on long rows, stream", "1.35×"): _mean(long["ratio"]),
        ("The same, single", "1.35×"): _mean(long_single["ratio"]),
        ("The same, stream, share of a copy", "none"): _mean(long["copy"] / long["tuned"], "{:.1%}"),
        **{(f"{op}, stream", "1.05×"): _mean(_where(stream, op=op)["ratio"]) for op in SHAPED_OPS},
        **{(f"{op}, single", "none"): _mean(_where(single, op=op)["ratio"]) for op in SHAPED_OPS},
        ("Worst cell, stream", "0.95×"): _worst(stream["ratio"]),
        ("Worst cell, single", "0.95×"): _worst(single["ratio"]),
        ("f32 sum at 16384×8192, stream, share of peak", "91% on the H100"): _mean(large_sum["of_peak"], "{:.1%}"),
        ("The path before Hopper, stream", "none"): _mean(old),
        ("The path before Hopper, long rows", "none"): _mean(old[long.index]),
        ("The path before Hopper, worst cell", "none"): _worst(old),
    }


def model_targets(cells: pd.DataFrame) -> Targets:
    broadcasts = _where(_on_the_gpu(cells, BROADCASTS), mode="stream")
    small, large = (_where(cells, mode="train", shape=shape_name(shape)) for shape in (SMALL_STEP, LARGE_STEP))
    reached = {(f"`{op}`, stream", "1.3×"): _mean(_where(broadcasts, op=op)["ratio"]) for op in BROADCASTS}
    reached["The worst of those, single", "1.3×"] = _worst(
        _where(_on_the_gpu(cells, BROADCASTS), mode="single")["ratio"]
    )
    reached["The worst of those, share of a copy", "none"] = _worst(broadcasts["copy"] / broadcasts["tuned"], "{:.1%}")
    reached["Forward and backward at 1024², all 11 ops", "0.9×"] = _mean(small["ratio"])
    reached["The worst of those", "0.9×"] = _worst(small["ratio"])
    for op in FUSED_OPS:
        target = "1.2×" if op == "add_relu" else "none"
        reached[f"{op}, forward and backward at 8192²", target] = _mean(_where(large, op=op)["ratio"])
    queued = _where(cells, op="add_relu", mode="train_gpu")
    reached["add_relu at 8192², the GPU's time alone", "1.2×"] = _mean(queued["ratio"])
    for mode, words in (("infer", "forward"), ("train", "forward and backward")):
        block = _where(cells, op="block", mode=mode)
        for peer, name in (("torch", "eager"), ("compile", "compiled")):
            reached[f"Transformer block, {words}, against {name}", "none"] = _mean(block[peer] / block["tuned"])
    return reached


TABLES = {"elementwise ops": elementwise_targets, "shaped ops": shaped_targets, "in a model": model_targets}
