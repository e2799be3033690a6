// Transpose through a tile in shared memory, so that loads and stores are both coalesced.
#pragma once
#include "tuned/common.cuh"

namespace tuned {

// A tile is 64 rows of 256 bytes. DRAM is slower on shorter runs, and a larger tile leaves
// too few blocks on an SM to hide each other's barrier.
constexpr int TALL = 64;
template <class T> constexpr int BROAD = 256 / sizeof(T);

// The block's threads walk a tile of ROWS × COLS, WIDTH at a time. Neighbours go along a
// row, for 32 elements or 128 bytes. `visit` gets the thread's step, its row and its column.
template <int ROWS, int COLS, int WIDTH, int BLOCK, class Visit>
__device__ void walk(Visit visit) {
  constexpr int LANES = WIDTH == 1 ? 32 : 8, ACROSS = COLS / WIDTH / LANES;
#pragma unroll
  for (int step = 0; step < ROWS * COLS / WIDTH / BLOCK; ++step)
    visit(step, int(threadIdx.x / LANES) + step / ACROSS * (BLOCK / LANES),
          (int(threadIdx.x % LANES) + step % ACROSS * LANES) * WIDTH);
}

// T is an unsigned integer of the element's size. Loads are IN elements wide, and stores OUT.
// Consecutive blocks go down x, so that together they write whole rows of out.
template <class T, int IN, int OUT, int BLOCK>
__global__ void __launch_bounds__(BLOCK) transpose_tiles(
    const T* x, T* out, int64_t rows, int64_t cols, int64_t first_col) {
  // Each row starts one bank further on, so a warp reads down a column with no conflicts.
  // Lanes that go down in packs of 8 would meet again after 32 rows, hence 4 more there.
  constexpr int WORDS = BROAD<T> * sizeof(T) / 4, IN_A_WORD = 4 / sizeof(T);
  __shared__ unsigned tile[TALL * (WORDS + 1) + 4];
  auto row_of_tile = [&](int r) { return tile + r * (WORDS + 1) + (r >= 32 ? 4 : 0); };

  int64_t top = int64_t(blockIdx.x) * TALL, left = first_col + blockIdx.y * BROAD<T>;
  int tall = min(rows - top, int64_t(TALL)), broad = min(cols - left, int64_t(BROAD<T>));
  x += (blockIdx.z * rows + top) * cols + left;
  out += (blockIdx.z * cols + left) * rows + top;
  wait_for_the_kernel_before();

  Word<T, IN> held[TALL * BROAD<T> / IN / BLOCK] = {};
  walk<TALL, BROAD<T>, IN, BLOCK>([&](int step, int r, int c) {
    if (r < tall && c < broad)
      held[step] = *reinterpret_cast<const Word<T, IN>*>(x + r * cols + c);
  });
  walk<TALL, BROAD<T>, IN, BLOCK>([&](int step, int r, int c) {
    // The padding leaves rows aligned to 4 bytes only, so a pack goes in as four parts.
    using Part = std::conditional_t<IN == 1, T, unsigned>;
    auto to = reinterpret_cast<Part*>(reinterpret_cast<T*>(row_of_tile(r)) + c);
    for (Part part : same_bits<Pack<Part, IN == 1 ? 1 : 4>>(held[step]).v) *to++ = part;
  });
  __syncthreads();

  // A word of two 16-bit elements serves two rows of out.
  walk<WORDS, TALL, OUT, BLOCK>([&](int, int word, int r) {
    Pack<T, OUT> columns[IN_A_WORD];
    for (int k = 0; k < OUT; ++k) {
      auto elements = same_bits<Pack<T, IN_A_WORD>>(row_of_tile(r)[k * (WORDS + 1) + word]);
      for (int e = 0; e < IN_A_WORD; ++e) columns[e].v[k] = elements.v[e];
    }
    // __stwb is an ordinary store, in a form that the compiler cannot split into four.
    for (int e = 0, c = word * IN_A_WORD; e < IN_A_WORD; ++e, ++c)
      if (r < tall && c < broad)
        __stwb(reinterpret_cast<Word<T, OUT>*>(out + c * rows + r),
               same_bits<Word<T, OUT>>(columns[e]));
  });
}

template <int IN, int OUT, class T>
cudaError_t start_tiles(const T* x, T* out, int64_t matrices, int64_t rows, int64_t cols,
                        cudaStream_t stream) {
  // Two packs a thread. Narrow loads take more steps, over which to spread a thread's set-up.
  constexpr int BLOCK = IN * sizeof(T) == 2 ? 256 : 512;
  constexpr int64_t MOST = 65535;  // Blocks along a grid's y and z.
  cudaError_t status = cudaSuccess;
  for (int64_t m = 0; m < matrices; m += MOST)
    for (int64_t left = 0; left < cols && !status; left += MOST * BROAD<T>) {
      dim3 blocks(divide_up(rows, TALL), std::min(divide_up(cols - left, BROAD<T>), MOST),
                  std::min(matrices - m, MOST));
      status = start_early<transpose_tiles<T, IN, OUT, BLOCK>>(
          {blocks, dim3(BLOCK)}, stream, x + m * rows * cols, out + m * rows * cols, rows,
          cols, left);
    }
  return status;
}

// Each of `matrices` matrices, which lie one after another.
template <class Element>
cudaError_t transpose(const Element* x, Element* out, int64_t matrices, int64_t rows,
                      int64_t cols, cudaStream_t stream) {
  using T = std::conditional_t<sizeof(Element) == 4, uint32_t, uint16_t>;
  constexpr int W = WIDE<T>;
  if (rows == 0) return cudaSuccess;
  bool wide_in = is_aligned(x) && cols % W == 0, wide_out = is_aligned(out) && rows % W == 0;
  auto start = wide_in ? (wide_out ? start_tiles<W, W, T> : start_tiles<W, 1, T>)
                       : (wide_out ? start_tiles<1, W, T> : start_tiles<1, 1, T>);
  return start((const T*)x, (T*)out, matrices, rows, cols, stream);
}

}  // namespace tuned
