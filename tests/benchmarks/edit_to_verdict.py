"""How long a learner waits after an edit: for the cell, then its verdict, then its listing. Needs no GPU."""

import os
import tempfile
import time

import pandas as pd
from IPython.core.interactiveshell import InteractiveShell

KERNEL = """%%cuda mine --op add
__global__ void add_{edit}(const float* a, const float* b, float* out, int64_t n) {{
  int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < n) out[i] = a[i] + b[i];
}}"""
LAUNCH = """
void launch(const float* a, const float* b, float* out, int64_t n, cudaStream_t stream) {{
  add_{edit}<<<(n + 255) / 256, 256, 0, stream>>>(a, b, out, n);
}}"""
EDITS = 5


def seconds(shell, cell):
    began = time.perf_counter()
    shell.run_cell(cell, silent=True).raise_error()
    return time.perf_counter() - began


def one_edit(shell, cell):
    steps = {"cell": cell, "check": "assert bif.check(mine)", "listing": "bif.sass(mine)"}
    times = {step: seconds(shell, code) for step, code in steps.items()}
    return {**times, "to the verdict": times["cell"] + times["check"]}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["BIF_CACHE"]:
        shell = InteractiveShell.instance()
        seconds(shell, "import bytes_in_flight as bif; bif.setup()")
        rows = {"the first on a machine": one_edit(shell, KERNEL.format(edit="first"))}
        for name, cell in (("a bare kernel", KERNEL), ("with its own launch", KERNEL + LAUNCH)):
            edits = [one_edit(shell, cell.format(edit=f"{len(rows)}_{edit}")) for edit in range(EDITS)]
            rows[f"{name}, median of {EDITS}"] = pd.DataFrame(edits).median()
    print(pd.DataFrame(rows).T.round(2))
