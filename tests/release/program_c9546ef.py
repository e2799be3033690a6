"""A user's program, written against what docs/api.md gained by commit c9546ef. It must keep running as it is."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

import bytes_in_flight as bif
from bytes_in_flight import grading

SCALE = """__global__ void scale(const float* x, const float* gain, float* out, int rows, int cols, float shift) {
  for (int c = threadIdx.x; c < cols; c += blockDim.x) {
    size_t at = size_t(blockIdx.x) * cols + c;
    out[at] = x[at] * gain[c] + shift;
  }
}
__global__ void unused(float* x) { *x = 0; }"""
TOTAL = """__global__ void total(const float* x, float* out, int64_t n) {
  __shared__ float part[256];
  int64_t i = int64_t(blockIdx.x) * 256 + threadIdx.x;
  part[threadIdx.x] = i < n ? x[i] : 0;
  __syncthreads();
  float sum = 0;
  if (threadIdx.x == 0) for (int k = 0; k < 256; ++k) sum += part[k];
  if (threadIdx.x == 0) atomicAdd(out, sum);
}
void launch(const float* x, float* out, int64_t n, cudaStream_t stream) {
  total<<<(n + 255) / 256, 256, 0, stream>>>(x, out, n);
}"""
PROGRAM = """#include <cstdio>
__global__ void greet(int times) { printf("%d\\n", times); }
int main(int count, char** arguments) { greet<<<1, 1>>>(count); return cudaDeviceSynchronize(); }"""


def refuses(call):
    try:
        call()
    except bif.CourseError:
        return True
    return False


def command(*arguments):
    run = subprocess.run([sys.executable, "-m", "bytes_in_flight", *arguments], capture_output=True, text=True)
    return run.returncode, run.stdout


# Setting up
assert "回放" in repr(bif.setup(replay="H100", language="zh")) and "replayed" in repr(bif.setup(language="en"))

# Ops of your own, and kernels on CPU tensors
scaled = bif.Op(
    "scaled",
    {"x": "rows cols", "gain": "cols"},
    lambda x, gain, shift: x * gain + shift,
    output="rows cols",
    scalars={"shift": 0.5},
    atol=1e-5,
    input_range={"x": (-4, 4), "gain": (0, 2)},
)
added = bif.Op("added", 1, lambda x: x.sum(keepdims=True), output="1", output_dtype="f32", starts_at_zero=True)
scale, total = bif.Kernel(SCALE, scaled, kernel="scale"), bif.Kernel(TOTAL, added, name="total")
x, gain = torch.linspace(-2, 2, 15).view(3, 5), torch.linspace(0, 1, 5)
torch.testing.assert_close(scale(x, gain), x * gain + 0.5)
assert total(torch.ones(1000)).item() == 1000 and bif.relu_bf16_tuned(x.bfloat16()).min() == 0
assert torch.equal(bif.softmax_f32_torch(x), x.softmax(-1)) and bif.kernel("copy", "f32")(x).equal(x)

# PyTorch ops
assert torch.equal(bif.ops.transpose(x), x.t()) and np.isclose(bif.ops.sum(x.abs()), x.abs().sum())
torch.testing.assert_close(bif.ops.softmax(x), x.softmax(-1))
torch.testing.assert_close(bif.ops.rms_norm(x, gain), torch.rms_norm(x, (5,), gain, 1e-6))

# Checking and reading
report = bif.check(scale, gpu=False)
assert report and not report.warnings and bif.check(total)
racing = total.edited("  __syncthreads();\n", "", name="racing")
assert bif.check(racing).faults[0].kind == "race" and refuses(lambda: racing(torch.ones(9)))
assert bif.plot_race(racing).figure.axes and bif.plot_accesses(scale, shape=(4, 64), block=1, warp=1).figure.axes
verdict = bif.check_answer(bif.relu_f32x4, exercise="wide_relu")
assert verdict and "torch" in verdict.attempts.attempt.tolist() and "wide_relu" in repr(bif.exercises())
grading.require(total, added, only="whole", goals={"elements_per_atomic": 256}, shape=(1024, 1024))
assert refuses(lambda: grading.require(total, added, only="whole", goals={"wide_share": 0.9}, shape=(1024, 1024)))

# Measuring and showing
found = bif.profile(total, shape=(1024, 1024), gpu="RTX 4060")
assert found.label == "estimate" and found.us > 0 and found.limit in found.limits and found.advice
assert found.counters["load_sectors"] == 2**17 and found.lines[0]["line"] and found.occupancy["blocks"]
assert found.warning == ""
assert bif.benchmark(total, (1024, 1024)).source[0].startswith("ESTIMATE")
assert bif.explain("S=4096, K=4096\nmine: 0.2ms", "add", "RTX 2080 Ti", dtype="f16").table.gb_per_s[0] > 500
assert bif.sliders(gpu="H200") is not None

# Commands
Path("total.cu").write_text(TOTAL)
Path("program.cu").write_text(PROGRAM)
status, said = command("check", "total.cu", "--op", "sum", "--kernel", "total", "--block", "256", "--json")
assert status == 0 and json.loads(said).keys() >= {"warnings", "note", "printed"}
status, said = command("profile", "total.cu", "--op", "sum", "--shape", "1024x1024", "--gpu", "H200", "--json")
assert status == 0 and json.loads(said).keys() >= {"label", "us", "limit", "limits", "counters", "lines", "warning"}
assert command("run", "program.cu", "one", "two") == (0, "3\n")
assert "wide_relu" in command("exercises")[1]
assert command("hosted", "git+file://localhost/course", "hosted", "--language", "zh")[0] == 0
print("Everything works.")
