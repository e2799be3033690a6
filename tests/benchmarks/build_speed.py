"""How long an edited kernel takes to build, beside load_inline with its default headers. Needs no GPU."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import bytes_in_flight as bif

SOURCE = """__global__ void k(const float* x, float* y, int64_t n) {{
  int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i] + {};
}}"""
RESTART = f"""
import time, torch, bytes_in_flight as bif
began = time.perf_counter()
bif.Kernel({SOURCE.format(1)!r}, "copy").library()
print(time.perf_counter() - began)
"""


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["BIF_CACHE"]:
        folder = bif.build_folder()
        from torch.utils.cpp_extension import load_inline

        edited = statistics.median(seconds(bif.Kernel(SOURCE.format(edit), "copy").library) for edit in range(3))
        cached = float(subprocess.run([sys.executable, "-c", RESTART], capture_output=True, check=True).stdout)
        print(f"edited kernel {edited:.2f} s; unchanged, after a restart {cached:.3f} s", flush=True)
        default = seconds(
            lambda: load_inline("default", "void f() {}", SOURCE.format(0), functions=["f"], build_directory=folder)
        )
        print(f"default headers {default:.1f} s, which is {default / edited:.0f}× as long")
