// Transpose through a tile in shared memory, so that loads and stores are both coalesced.
#pragma once
#include <algorithm>

#include "tuned/launcher.cuh"
#include "tuned/packs.cuh"
#include "tuned/tuning.h"

namespace tuned {

template <class T> constexpr int TILE_COLS = TransposeTuning::TILE_ROW_BYTES / sizeof(T);

// Spreads a tile of ROWS × COLS over the block's threads, WIDTH elements at a time, and
// calls visit(step, row, col) for each of this thread's steps. Neighbouring lanes go along
// a row, for 32 elements or 8 packs.
template <int ROWS, int COLS, int WIDTH, int THREADS, class Visit>
__device__ void for_each_in_tile(Visit visit) {
  constexpr int LANES = WIDTH == 1 ? 32 : 8;
  constexpr int STEPS_PER_ROW = COLS / WIDTH / LANES;
#pragma unroll
  for (int step = 0; step < ROWS * COLS / WIDTH / THREADS; ++step) {
    int row = int(threadIdx.x / LANES) + step / STEPS_PER_ROW * (THREADS / LANES);
    int col = (int(threadIdx.x % LANES) + step % STEPS_PER_ROW * LANES) * WIDTH;
    visit(step, row, col);
  }
}

// T is an unsigned integer of the element's size. Loads are IN elements wide, and stores OUT.
// Consecutive blocks go down x, so that together they write whole rows of out.
template <class T, int IN, int OUT, int THREADS>
__global__ void __launch_bounds__(THREADS)
    transpose_tiles(const T* x, T* out, int64_t rows, int64_t cols, int64_t grid_col) {
  constexpr int ROWS = TransposeTuning::TILE_ROWS, COLS = TILE_COLS<T>;
  constexpr int WORDS = COLS * sizeof(T) / 4;  // The 32-bit words in a row of the tile.
  constexpr int PER_WORD = 4 / sizeof(T);
  // Each row is padded by one word, so a warp reads down a column with no bank conflicts.
  // Lanes that each read 8 rows would collide again after 32 rows, hence 4 more words there.
  __shared__ unsigned tile[ROWS * (WORDS + 1) + 4];
  auto tile_row = [&](int r) { return tile + r * (WORDS + 1) + (r >= 32 ? 4 : 0); };

  int64_t first_row = int64_t(blockIdx.x) * ROWS;
  int64_t first_col = grid_col + blockIdx.y * COLS;
  int height = min(rows - first_row, int64_t(ROWS));
  int width = min(cols - first_col, int64_t(COLS));
  x += (blockIdx.z * rows + first_row) * cols + first_col;
  out += (blockIdx.z * cols + first_col) * rows + first_row;
  wait_for_previous_kernel();

  // Load into registers first, so that all of a thread's loads are in flight together.
  Bits<T, IN> loaded[ROWS * COLS / IN / THREADS] = {};
  for_each_in_tile<ROWS, COLS, IN, THREADS>([&](int step, int r, int c) {
    if (r < height && c < width)
      loaded[step] = *reinterpret_cast<const Bits<T, IN>*>(x + r * cols + c);
  });
  for_each_in_tile<ROWS, COLS, IN, THREADS>([&](int step, int r, int c) {
    // The padding leaves rows aligned to 4 bytes only, so a pack goes in as four words.
    using Part = std::conditional_t<IN == 1, T, unsigned>;
    constexpr int PARTS = IN == 1 ? 1 : 4;
    auto to = reinterpret_cast<Part*>(reinterpret_cast<T*>(tile_row(r)) + c);
    for (Part part : bit_cast<Pack<Part, PARTS>>(loaded[step]).v) *to++ = part;
  });
  __syncthreads();

  // Read down the tile's columns. A word of two 16-bit elements serves two rows of out.
  for_each_in_tile<WORDS, ROWS, OUT, THREADS>([&](int, int word, int r) {
    Pack<T, OUT> columns[PER_WORD];
    for (int k = 0; k < OUT; ++k) {
      auto elements = bit_cast<Pack<T, PER_WORD>>(tile_row(r)[k * (WORDS + 1) + word]);
      for (int e = 0; e < PER_WORD; ++e) columns[e].v[k] = elements.v[e];
    }
    // __stwb is an ordinary store, in a form that the compiler cannot split into four.
    for (int e = 0, c = word * PER_WORD; e < PER_WORD; ++e, ++c)
      if (r < height && c < width)
        __stwb(reinterpret_cast<Bits<T, OUT>*>(out + c * rows + r),
               bit_cast<Bits<T, OUT>>(columns[e]));
  });
}

// A grid's y and z are limited, so a very wide matrix or a long batch takes several launches.
template <int IN, int OUT, class T>
cudaError_t launch_transpose(const T* x, T* out, int64_t matrices, int64_t rows,
                             int64_t cols, cudaStream_t stream) {
  using Tuning = TransposeTuning;
  constexpr bool LOADS_2_BYTES = IN * sizeof(T) == 2;
  constexpr int THREADS = LOADS_2_BYTES ? Tuning::THREADS_FOR_2_BYTE_LOADS : Tuning::THREADS;
  for (int64_t m = 0; m < matrices; m += MAX_GRID_YZ)
    for (int64_t col = 0; col < cols; col += MAX_GRID_YZ * TILE_COLS<T>) {
      dim3 grid(ceil_div(rows, Tuning::TILE_ROWS),
                std::min(ceil_div(cols - col, TILE_COLS<T>), MAX_GRID_YZ),
                std::min(matrices - m, MAX_GRID_YZ));
      int64_t offset = m * rows * cols;
      cudaError_t status = launch_with_pdl<transpose_tiles<T, IN, OUT, THREADS>>(
          {grid, dim3(THREADS)}, stream, x + offset, out + offset, rows, cols, col);
      if (status != cudaSuccess) return status;
    }
  return cudaSuccess;
}

// Transposes each of `matrices` matrices, which lie one after another.
template <class Element>
cudaError_t transpose(const Element* x, Element* out, int64_t matrices, int64_t rows,
                      int64_t cols, cudaStream_t stream) {
  using T = std::conditional_t<sizeof(Element) == 4, uint32_t, uint16_t>;
  constexpr int WIDTH = PACK_WIDTH<T>;
  if (rows == 0) return cudaSuccess;
  bool vector_loads = is_aligned(x) && cols % WIDTH == 0;
  bool vector_stores = is_aligned(out) && rows % WIDTH == 0;
  auto launcher = launch_transpose<1, 1, T>;
  if (vector_loads && vector_stores) launcher = launch_transpose<WIDTH, WIDTH, T>;
  else if (vector_loads) launcher = launch_transpose<WIDTH, 1, T>;
  else if (vector_stores) launcher = launch_transpose<1, WIDTH, T>;
  return launcher((const T*)x, (T*)out, matrices, rows, cols, stream);
}

}  // namespace tuned
