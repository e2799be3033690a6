"""The time and memory that `bif check` and `bif profile` take on kernels that they have not seen. Needs no GPU."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import corpus
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))
from support import TEACHING, environment
from support.planted import unary

PROFILE = ("profile", "--shape", "16384x16384", "--gpu", "H100")


def cost(cache, source, op, dtype, per_thread, action=("check",)):
    path = Path(cache) / "kernel.cu"
    path.write_text(source)
    options = ["--op", op, "--dtype", dtype, "--per-thread", str(per_thread)]
    began, variables = time.perf_counter(), environment(BIF_CACHE=cache, CUDA_VISIBLE_DEVICES="")
    command = [sys.executable, "-m", "bytes_in_flight", *action, path, *options]
    child = subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    return {"seconds": time.perf_counter() - began, "mb": usage.ru_maxrss / 1e3, "passed": status == 0}


if __name__ == "__main__":
    groups = {
        "add's variants": [(k.body(), "add", k.dtype.name, k.per_thread) for k in TEACHING if k.op.name == "add"],
        "with their own launch": [(k.body(), k.op.name, k.dtype.name, 1) for k in corpus.kernels()[::4]],
        "profiled": [(k.body(), k.op.name, k.dtype.name, 1, PROFILE) for k in corpus.kernels()[1::4]],
        "endless": [(unary("for (int64_t i = t; i < n; i += 0) ((volatile float*)y)[i] = x[i];"), "copy", "f32", 1)],
    }
    with tempfile.TemporaryDirectory() as cache:
        print("The first, which builds the engine:", cost(cache, unary("if (t < n) y[t] = x[t];"), "copy", "f32", 1))
        table = pd.DataFrame({"group": name, **cost(cache, *job)} for name, jobs in groups.items() for job in jobs)
    summary = {"seconds": ["count", "median", "max"], "mb": "max", "passed": "sum"}
    print(table.groupby("group").agg(summary).round(1))
