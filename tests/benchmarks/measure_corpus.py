"""On a GPU: run the microbenchmarks, and time and count the corpus.

python tests/benchmarks/measure_corpus.py docs/benchmarks/corpus [--counters]
"""

import itertools
import subprocess
import sys
from pathlib import Path

import corpus
import pandas as pd
import torch

import bytes_in_flight as bif
from bytes_in_flight.speed import nsight
from bytes_in_flight.speed.estimate.hardware import PROBES
from bytes_in_flight.speed.live import buffers
from bytes_in_flight.speed.live.timer import timer
from bytes_in_flight.speed.replay import recording
from bytes_in_flight.system import toolchain, workspace
from bytes_in_flight.system.progress import in_parallel

METRICS = {
    "load_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "store_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "load_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "store_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    "shared_load_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
    "shared_store_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum",
    "instructions": "smsp__inst_executed.sum",
    "l2_read_sectors": "lts__t_sectors_srcunit_tex_op_read.sum",
    "l2_write_sectors": "lts__t_sectors_srcunit_tex_op_write.sum",
    "dram_read_bytes": "dram__bytes_read.sum",
}


def probes():
    with workspace.scratch() as folder:
        source = Path(__file__).with_name("probes.cu")
        command = [*toolchain.nvcc_command(), "-O3", "-std=c++17", f"-arch=sm_{bif.gpu().arch}", source]
        subprocess.run([*command, "-o", folder / "probes"], check=True)
        return "probe,value\n" + subprocess.run(folder / "probes", capture_output=True, text=True, check=True).stdout


def _us(launches):
    """As `benchmark` times it, but for a launch so long that three of them are enough."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    lone = []
    for _ in range(3):
        start.record(), launches[0](), end.record(), end.synchronize()
        lone.append(1000 * start.elapsed_time(end))
    return min(lone) if min(lone) > 2000 else timer().on_gpu([launches], cold=True, graph=True)[0].us


def times(kernels):
    """Outputs are verified at one shape, since the float64 answers take far longer than the timing."""
    for kernel, shape in itertools.product(kernels, corpus.SHAPES):
        if shape == corpus.SHAPES[0]:
            us = bif.benchmark(kernel, shape).us.item()
        else:
            count = buffers.slot_count(kernel.op.bytes_moved(kernel.dtype, shape), bif.gpu().l2_bytes)
            slots = buffers.allocate(kernel.op, kernel.dtype, shape, count)
            us = _us([kernel.bind(slot.inputs, slot.out) for slot in slots])
        yield {"kernel": kernel.name, "shape": "×".join(map(str, shape)), "us": float(f"{us:.5g}")}


def counters(kernels, shapes):
    """Of the kernels that make one launch."""
    jobs = [(kernel.using(), shape) for kernel in kernels if kernel.body().count("<<<") == 1 for shape in shapes]
    for (kernel, shape), found in zip(jobs, nsight.profile(jobs, list(METRICS.values())), strict=True):
        figures = {name: int(found[metric]) for name, metric in METRICS.items()}
        yield {"kernel": kernel.name, "shape": "×".join(map(str, shape)), **figures}


if __name__ == "__main__":
    folder, name, kernels = Path(sys.argv[1]), recording.slug(bif.gpu().short_name), corpus.kernels()
    in_parallel("Compiling", [kernel.library for kernel in kernels], most=16)
    (PROBES / f"{name}.csv").write_text(probes())
    pd.DataFrame(times(kernels)).to_csv(folder / f"times-{name}.csv", index=False)
    if "--counters" in sys.argv:
        pd.DataFrame(counters(kernels, corpus.COUNTED_SHAPES)).to_csv(folder / f"counters-{name}.csv", index=False)
