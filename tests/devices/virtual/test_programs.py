"""`bif run`: whole programs, from a beginner's with its usual slips to one of several files."""

import json
from pathlib import Path

import pytest

from bytes_in_flight.compiler.parse.source import Source
from bytes_in_flight.devices.virtual import whole_program
from support import bif_command

pytestmark = pytest.mark.compiles
PROGRAM = r"""
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <vector>
#define CHECK(call) if (cudaError_t e = (call)) { printf("%s\n", cudaGetErrorString(e)); exit(3); }

__constant__ float factor;
__global__ void scale(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = factor * x[i];
  if (i == 2) printf("thread %d has %.1f\n", i, x[i]);
}

int main(int count, char** words) {
  int n = count > 1 ? atoi(words[1]) : 1000;
  std::vector<float> host(n);
  for (int i = 0; i < n; ++i) host[i] = i;
  float *x, *y, three = 3, ms;
  CHECK(cudaMalloc(&x, n * sizeof(float)));
  CHECK(cudaMalloc((void**)&y, n * sizeof(float)));
  cudaMemcpy(x, host.data(), n * sizeof(float), cudaMemcpyHostToDevice);
  cudaMemcpyToSymbol(factor, &three, sizeof three);
  cudaEvent_t start, stop;
  cudaEventCreate(&start), cudaEventCreate(&stop), cudaEventRecord(start);
  scale<<<(n + 255) / 256, 256>>>(x, y, n);
  CHECK(cudaGetLastError());
  cudaEventRecord(stop), cudaEventSynchronize(stop), cudaEventElapsedTime(&ms, start, stop);
  cudaMemcpy(host.data(), y, n * sizeof(float), cudaMemcpyDeviceToHost);
  std::cout << "last " << host.back() << std::endl;
  cudaFree(x), cudaFree(y);
}
"""
# What is replaced, by what, and what is then said.
SLIPS = {
    "no guard": ("if (i < n) y", "y", ["[out_of_bounds]", "line 11"]),
    "host pointer": (">>>(x,", ">>>(host.data(),", ["[out_of_bounds]", "host"]),
    "elements for bytes": ("(&x, n * sizeof(float))", "(&x, n)", ["[out_of_bounds]", "sizeof"]),
    "block too large": ("256>>>", "2048>>>", ["[launch]", "1,024"]),
    "one output for all": ("y[i] = factor", "y[0] += factor", ["[race]", "atomicAdd"]),
    "device pointer on the host": ("host.back()", "y[0]", ["[crash]", "line 30", "cudaMemcpy"]),
    "typo": ("blockDim.x", "blockdim.x", ["[compile]", "blockdim"]),
}


def run(folder, text, *arguments):
    (folder / "first program.cu").write_text(text)
    done = bif_command("run", "first program.cu", *arguments, cwd=folder)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.quick
def test_a_right_program_prints_what_it_would_on_a_gpu(tmp_path):
    status, printed, said = run(tmp_path, PROGRAM, "300")
    assert (status, printed) == (0, "thread 2 has 2.0\nlast 897\n"), said
    assert "meaningless" in said


@pytest.mark.parametrize("name", SLIPS)
def test_a_slip_is_named(tmp_path, name):
    old, new, words = SLIPS[name]
    status, _, said = run(tmp_path, PROGRAM.replace(old, new))
    assert status == 1 and all(word in said for word in words), said


def test_calls_get_the_statuses_that_a_card_gives():
    assert bif_command("run", Path(__file__).with_name("statuses.cu")).stdout == "done\n"


CALLS = r"""
#include <cublas_v2.h>
#include <cuda_profiler_api.h>
#include <cstring>
__global__ void set(float* x) { *x = 1; }
float* floats() { float* p; cudaMallocManaged(&p, 4); return p; }
int main(int, char** words) {
  auto is = [&](const char* name) { return !strcmp(words[1], name); };
  float *x, *in = floats(), *out = floats(), ms;
  cublasHandle_t handle;
  cudaEvent_t event;
  cudaStream_t stream;
  if (cublasCreate(&handle) || cublasSetMathMode(handle, CUBLAS_DEFAULT_MATH) || cudaProfilerStart()) return 2;
  cudaMalloc(&x, 4), cudaEventCreate(&event), cudaStreamCreate(&stream);
  if (is("cuBLAS")) cublasSasum(handle, 1, x, 1, &ms);
  if (is("reset")) cudaDeviceReset(), set<<<1, 1>>>(x);
  if (is("reset on the host")) cudaDeviceReset(), *in = 1;
  if (is("destroyed")) cudaStreamDestroy(stream), set<<<1, 1, 0, stream>>>(x);
  if (is("unfinished")) set<<<1, 1>>>(x), cudaEventRecord(event), cudaEventElapsedTime(&ms, event, event);
  if (is("one helper")) set<<<1, 1>>>(out), *in = 2;
  return cublasDestroy(handle);
}
"""


@pytest.mark.parametrize(
    ("argument", "faults", "warnings"),
    [
        ("nothing", [], []),
        ("one helper", [], []),
        ("cuBLAS", ["unsupported"], []),
        ("reset", ["out_of_bounds"], []),
        ("reset on the host", ["crash"], []),
        ("destroyed", ["crash"], []),
        ("unfinished", [], ["refused_call"]),
    ],
)
def test_what_a_call_leads_to(argument, faults, warnings):
    ending = whole_program.run([Source(CALLS)], [argument])
    assert ([one.kind for one in ending.faults], [one.kind for one in ending.warnings]) == (faults, warnings), ending
    assert faults or ending.status == 0


FILES = {
    "main.cpp": r"""#include <cstdio>
#include <cuda_runtime.h>
#include <steps/api.h>
int main(int count, char** words) {
  int *x, result;
  cudaMalloc(&x, 4), cudaMemset(x, 0, 4);
  add_one(x), add_ten(x, count > 2 ? 64 : 1);
  cudaMemcpy(&result, x, 4, cudaMemcpyDeviceToHost);
  printf("%d %s\n", twice(result), words[1]);
}""",
    "one.cu": """#include <steps/api.h>
static __device__ int amount = 1;
static __global__ void add(int* x) { *x += amount; }
__device__ int same(int value) { return value; }
void add_one(int* x) { add<<<1, 1>>>(x); }""",
    "ten.cu": """#ifdef NOT_DEFINED
#include "steps/add.cuh"
#endif
#include "steps/add.cuh"
void add_ten(int* x, int threads) { add<<<1, threads>>>(x); }""",
    "twice.c": "int twice(int class) { return 2 * class; }",
    "include/steps/api.h": '#pragma once\nvoid add_one(int*), add_ten(int*, int);\nextern "C" int twice(int);',
    "include/steps/add.cuh": """#pragma once
#include "api.h"
static __device__ int amount = 10; __device__ int same(int);
static __global__ void add(int* x) { *x += same(amount); }""",
}


def test_a_program_of_several_files_and_a_fault_in_its_header(tmp_path):
    (tmp_path / "include/steps").mkdir(parents=True)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    command = ["run", "main.cpp", "one.cu", "-I", "include", "ten.cu", "twice.c"]
    right = bif_command(*command, "--", "data.c", cwd=tmp_path)
    assert (right.returncode, right.stdout) == (0, "22 data.c\n"), right.stderr
    fault = json.loads(bif_command(*command, "--json", "many", "threads", cwd=tmp_path).stdout)["faults"][0]
    assert [fault[key] for key in ("kind", "file", "line", "kernel")] == ["race", "steps/add.cuh", 4, "add"]
    assert "line 4 of steps/add.cuh" in fault["message"]


def test_a_missing_header_is_named(tmp_path):
    status, _, said = run(tmp_path, "#include <checks.h>\nint main() { CHECK(cudaFree(0)); }")
    assert status == 1 and "checks.h" in said and "-I" in said


def test_a_checked_kernel_may_be_in_a_header(tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "include/body.cuh").write_text(
        "__global__ void body(const float* x, float* out, int n) {\n"
        "  int i = blockIdx.x * blockDim.x + threadIdx.x;\n  out[i] = x[i];\n}"
    )
    (tmp_path / "copy.cu").write_text("#include <body.cuh>")
    done = bif_command("check", "copy.cu", "--op", "copy", "-Iinclude", "--json", cwd=tmp_path)
    fault = json.loads(done.stdout)["faults"][0]
    assert [fault[key] for key in ("kind", "file", "line", "kernel")] == ["out_of_bounds", "body.cuh", 3, "body"]


def test_a_long_run_says_how_far_it_has_got(monkeypatch, tmp_path):
    """The program goes on only once it has been reported on."""
    monkeypatch.setattr(whole_program, "_SECONDS_BETWEEN_REPORTS", 0.01)
    text = "#include <unistd.h>\nint main(int, char** words) { while (access(words[1], F_OK)); }"
    said = tmp_path / "said"
    ending = whole_program.run(
        [Source(text)], [str(said)], report=lambda line: "host" in line and said.write_text(line)
    )
    assert ending.status == 0 and "Still running" in said.read_text()
