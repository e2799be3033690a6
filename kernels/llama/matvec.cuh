// A block's share of a matrix-vector product: ROWS whole rows, held in its registers.
//
// The weights never change, so a kernel loads them before it waits for the kernel that is
// still writing x. That keeps bytes in flight from one kernel to the next.
#pragma once
#include "llama/tuning.h"
#include "llama/weights.cuh"

// Adds up each of ROWS sums over ROWS neighbouring lanes. Lane t gets the total of row t % ROWS.
// In each step a lane keeps half of its rows, and its partner takes over the other half.
// For 16 rows that needs 15 shuffles, where a butterfly for each row would need 64.
template <int ROWS> __device__ float sum_rows_over_lanes(const float* sums) {
  if constexpr (ROWS == 1) {
    return sums[0];
  } else {
    constexpr int HALF = ROWS / 2;
    bool keeps_upper_half = threadIdx.x & HALF;
    float merged[HALF];
    for (int row = 0; row < HALF; ++row) {
      float kept = keeps_upper_half ? sums[HALF + row] : sums[row];
      float given = keeps_upper_half ? sums[row] : sums[HALF + row];
      merged[row] = kept + __shfl_xor_sync(0xffffffff, given, HALF);
    }
    return sum_rows_over_lanes<HALF>(merged);
  }
}

constexpr bool WITH_RMS_NORM = true, WITHOUT_RMS_NORM = false;

// With NORMALIZE, it multiplies by RMSNorm(x) = x * gain / sqrt(mean of x^2 + EPS). The
// divisor is the same for all of x, so it can be applied to the results instead.
template <int COLUMNS, int THREADS, int ROWS, bool NORMALIZE> struct BlockRows {
  static constexpr int PACKS = COLUMNS / PACK;
  static constexpr int STEPS = ceil_div(PACKS, THREADS);  // Packs of x for each thread.
  static constexpr int PIECES = ROWS / Piece::ROWS;       // Pieces above one another.
  static constexpr int WARPS = THREADS / 32;
  Piece pieces[STEPS][PIECES];
  uint4 gains[STEPS];

  __device__ static bool is_inside(int pack) { return PACKS % THREADS == 0 || pack < PACKS; }

  __device__ BlockRows(Matrix matrix, const bf16* gain = nullptr) {
    size_t first = size_t(blockIdx.x) * PIECES * PACKS;
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
      int pack = step * THREADS + threadIdx.x;
      if (!is_inside(pack)) break;
      if (NORMALIZE) gains[step] = load_pack(gain, pack);
      for (int p = 0; p < PIECES; ++p) pieces[step][p].load(matrix, first + p * PACKS + pack);
    }
  }

  // Every thread must call this. Thread t of the first warp gets the result of the block's row
  // t % ROWS.
  __device__ float times(const bf16* x) const {
    Floats values[STEPS];
    float squares = 0.0f, largest = 0.0f;
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
      int pack = step * THREADS + threadIdx.x;
      if (!is_inside(pack)) break;
      values[step] = unpack(load_pack(x, pack));
      if (NORMALIZE) {
        squares += dot(values[step], values[step]);
        Floats gain = unpack(gains[step]);
        for (int k = 0; k < PACK; ++k) values[step].v[k] *= gain.v[k];
      }
      for (float value : values[step].v) largest = fmaxf(largest, fabsf(value));
    }
    float sums[ROWS] = {};
    float unit = Piece::unit_for(largest);
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
      if (!is_inside(step * THREADS + threadIdx.x)) break;
      for (int p = 0; p < PIECES; ++p)
        pieces[step][p].multiply_add(values[step], unit, sums + p * Piece::ROWS);
    }
    for (float& sum : sums) sum *= unit;

    // Add up each warp's lanes with shuffles, and then the warps through shared memory.
    __shared__ float warp_sums[WARPS][ROWS], warp_squares[WARPS];
    int lane = threadIdx.x % 32;
    float sum = sum_rows_over_lanes<ROWS>(sums);
    for (int offset = ROWS; offset < 32; offset *= 2)
      sum += __shfl_xor_sync(0xffffffff, sum, offset);
    if (NORMALIZE) squares = warp_sum(squares);
    if (lane < ROWS) warp_sums[threadIdx.x / 32][lane] = sum;
    if (NORMALIZE && lane == 0) warp_squares[threadIdx.x / 32] = squares;
    __syncthreads();
    if (threadIdx.x >= 32) return 0.0f;
    float result = 0.0f, all_squares = 0.0f;
    for (int warp = 0; warp < WARPS; ++warp) {
      result += warp_sums[warp][threadIdx.x % ROWS];
      if (NORMALIZE) all_squares += warp_squares[warp];
    }
    return NORMALIZE ? result * rsqrtf(all_squares / COLUMNS + EPS) : result;
  }
};
