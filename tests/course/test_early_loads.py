"""Lesson 19's goal that the weights are loaded before the wait, on right answers of many forms."""

import pytest

import bytes_in_flight as bif
from bytes_in_flight.cli import magic

pytestmark = pytest.mark.compiles

HEAD = """
#include <cuda_pipeline.h>
#include "lessons/reduce.cuh"
#include "tuned/launcher.cuh"
struct alignas(16) Pack { bf16 v[8]; };
constexpr int PACKS = MLP_WIDTH / 8;
constexpr int STEPS = (PACKS + LANES - 1) / LANES;
using tuned::wait_for_previous_kernel;

__device__ float dot(Pack a, Pack b) {
  float sum = 0.0f;
  for (int k = 0; k < 8; ++k) sum += float(a.v[k]) * float(b.v[k]);
  return sum;
}

__global__ void down(const Pack* RESTRICT w, const Pack* x, bf16* hidden) {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
  int t = threadIdx.x % LANES;
  int row = blockIdx.x * ROWS + threadIdx.x / LANES;
  w += row * PACKS;
  float sum = 0.0f;
"""
STORE = """
  sum = LANES == 32 ? warp_sum(sum) : block_sum(sum);
  if (t == 0) hidden[row] = float(hidden[row]) + sum;
"""
LAUNCH = """
}
int launch_mlp_down(const Pack* weights, const Pack* activations, bf16* hidden, cudaStream_t stream) {
  return tuned::launch_with_pdl<down>({WIDTH / ROWS, THREADS}, stream, weights, activations, hidden);
}
"""
IN_REGISTERS = """
  Pack mine[STEPS];
#pragma unroll
  for (int s = 0; s < STEPS; ++s)
    if (s * LANES + t < PACKS && (EARLY)) mine[s] = w[s * LANES + t];
  wait_for_previous_kernel();
#pragma unroll
  for (int s = 0; s < STEPS; ++s) {
    int p = s * LANES + t;
    if (p < PACKS && !(EARLY)) mine[s] = w[p];
    if (p < PACKS) sum += dot(mine[s], x[p]);
  }
"""
IN_SHARED = """
  __shared__ Pack copy[PACKS];
#pragma unroll 1
  for (int p = t; p < PACKS; p += LANES) copy[p] = w[p];
  wait_for_previous_kernel();
  for (int p = t; p < PACKS; p += LANES) sum += dot(copy[p], x[p]);
"""
ASYNC = IN_SHARED.replace("copy[p] = w[p];", "__pipeline_memcpy_async(copy + p, w + p, 16);\n__pipeline_commit();")
ASYNC = ASYNC.replace("kernel();", "kernel();\n__pipeline_wait_prior(0);")
ONE_WARP_COPIES = """
  __shared__ Pack copy[PACKS];
  if (t / 32 == 3)
    for (int p = t % 32; p < PACKS; p += 32) copy[p] = w[p];
  __syncthreads();
  wait_for_previous_kernel();
  for (int p = t; p < PACKS; p += LANES) sum += dot(copy[p], x[p]);
"""
SEVERAL_ROWS = """
  Pack mine[ROWS][STEPS];
  for (int r = 0; r < ROWS; ++r)
    for (int s = 0; s < STEPS; ++s)
      if (s * LANES + t < PACKS) mine[r][s] = w[r * PACKS + s * LANES + t];
  wait_for_previous_kernel();
  float sums[ROWS] = {};
  for (int s = 0; s < STEPS; ++s)
    if (s * LANES + t < PACKS) {
      Pack xs = x[s * LANES + t];
      for (int r = 0; r < ROWS; ++r) sums[r] += dot(mine[r][s], xs);
    }
  for (int r = 0; r < ROWS; ++r) {
    sum = block_sum(sums[r]);
    if (t == 0) hidden[row + r] = float(hidden[row + r]) + sum;
  }
"""
WAIT_IN_THE_LOOP = """
#pragma unroll 1
  for (int p = t; p < STEPS * LANES; p += LANES) {
    Pack mine = w[min(p, PACKS - 1)];
    wait_for_previous_kernel();
    if (p < PACKS) sum += dot(mine, x[p]);
  }
"""


def answer(body, threads=256, lanes=None, rows=1, early="true", restrict=""):
    constants = f"constexpr int THREADS = {threads}, LANES = {lanes or threads}, ROWS = {rows};"
    source = constants + HEAD + body + ("" if body == SEVERAL_ROWS else STORE) + LAUNCH
    names = {}
    magic.run_cell("my_mlp_down --llama", source.replace("EARLY", early).replace("RESTRICT", restrict), names)
    return names["my_mlp_down"]


@pytest.fixture(autouse=True)
def new_learner(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))


RIGHT = {
    "96 threads": lambda: answer(IN_REGISTERS, threads=96),
    "a warp for each row": lambda: answer(IN_REGISTERS, threads=128, lanes=32, rows=4),
    "31 of 32 packs": lambda: answer(IN_REGISTERS, threads=32, early="s < 31"),
    "four rows": lambda: answer(SEVERAL_ROWS, rows=4),
    "shared memory, __restrict__": lambda: answer(IN_SHARED, restrict="__restrict__"),
    "cp.async": lambda: answer(ASYNC),
    "one warp copies": lambda: answer(ONE_WARP_COPIES),
}
LATE = {
    "one pack": (lambda: answer(IN_REGISTERS, early="s == 0"), "only 25% of them"),
    "three packs": (lambda: answer(IN_REGISTERS, early="s < 3"), "only 75% of them"),
    "a wait in the loop": (lambda: answer(WAIT_IN_THE_LOOP), "only 25% of them"),
    "__restrict__": (lambda: answer(IN_REGISTERS, restrict="__restrict__"), "the compiler has moved the loads"),
}


@pytest.mark.parametrize("form", RIGHT)
def test_an_answer_that_loads_its_weights_early_passes_in_any_form(form):
    verdict = bif.check_answer(RIGHT[form]())
    assert verdict, verdict


@pytest.mark.parametrize("form", LATE)
def test_an_answer_that_loads_many_weights_late_is_told_what_is_missing(form):
    make, tip = LATE[form]
    verdict = bif.check_answer(make())
    assert not verdict and "meets 2 of 3 goals" in repr(verdict) and tip in repr(verdict), verdict
