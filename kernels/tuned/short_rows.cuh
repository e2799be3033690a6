// A short row waits in registers while its total is found.
#pragma once
#include "tuned/common.cuh"
#include "tuned/reduce.cuh"
#include "tuned/row_ops.cuh"

namespace tuned {

// With more threads than this on one row, too few rows share an SM to hide each other's
// barriers.
constexpr int MOST_THREADS_ON_A_ROW = 512;

template <class T, int WIDTH> __device__ Word<T, WIDTH> filled(float value) {
  Pack<float, WIDTH> all;
  for (float& v : all.v) v = value;
  return pack<T>(all);
}

// blockDim.x threads share a row, and each holds up to PACKS packs of WIDTH elements.
template <class Op, class T, int WIDTH, int PACKS>
__global__ void __launch_bounds__(MOST_THREADS_ON_A_ROW) short_rows(Op op, Rows<T> job) {
  using W = Word<T, WIDTH>;
  int64_t row = int64_t(blockIdx.x) * blockDim.y + threadIdx.y;
  unsigned in_a_row = unsigned(job.cols) / WIDTH, packs = row < job.rows ? in_a_row : 0;
  auto x = reinterpret_cast<const W*>(job.x) + row * in_a_row;
  auto out = reinterpret_cast<W*>(job.out) + row * in_a_row;
  auto for_each_pack = [&](auto step) {
#pragma unroll
    for (unsigned p = 0, at = threadIdx.x; p < PACKS; ++p, at += blockDim.x)
      if (at < packs) step(p, at);
  };
  wait_for_the_kernel_before();

  // Past the row's end a thread holds padding, so the maths needs no guards.
  W held[PACKS], w[PACKS];
  for (int p = 0; p < PACKS; ++p)
    held[p] = filled<T, WIDTH>(Op::PADDING), w[p] = filled<T, WIDTH>(1.0f);
  for_each_pack([&](int p, unsigned at) { held[p] = x[at]; });
  if (Op::HAS_WEIGHT && job.w)
    for_each_pack([&](int p, unsigned at) { w[p] = reinterpret_cast<const W*>(job.w)[at]; });

  float max = Larger::NOTHING, total = 0.0f;
  if (Op::NEEDS_MAX) {
    for (W word : held)
      for (float v : unpack<T>(word).v) max = fmaxf(max, v);
    max = across_threads<Larger>(max);
  }
  Pack<float, WIDTH> values[PACKS];
  for (int p = 0; p < PACKS; ++p)
    for (int k = 0; k < WIDTH; ++k) {
      float value = Op::template value<T>(unpack<T>(held[p]).v[k], max);
      total += Op::term(value);
      values[p].v[k] = value * unpack<T>(w[p]).v[k];
    }
  float scale = op.scale(across_threads<Plus>(total));

  for_each_pack([&](int p, unsigned at) {
    for (float& v : values[p].v) v *= scale;
    out[at] = pack<T>(values[p]);
  });
  if (Op::HAS_WEIGHT && job.scales && packs && threadIdx.x == 0) job.scales[row] = scale;
}

template <int WIDTH, int PACKS, class Op, class T>
cudaError_t start_short_rows(Op op, Rows<T> job, cudaStream_t stream) {
  // Whole warps on a row, or a power of two within one. Two packs side by side fill a sector.
  int64_t packs = job.cols / WIDTH;
  int64_t fewest = WIDTH > 1 && packs > 1 ? 2 : 1;
  unsigned needed = std::max(divide_up(packs, PACKS), fewest);
  unsigned threads = needed > 32 ? divide_up(needed, 32) * 32 : std::bit_ceil(needed);
  unsigned rows = threads > 32 ? 1 : THREADS / threads;
  return start_early<short_rows<Op, T, WIDTH, PACKS>>(
      {dim3(divide_up(job.rows, rows)), dim3(threads, rows)}, stream, op, job);
}

}  // namespace tuned
