// An elementwise op on inputs with any strides, broadcast ones included. Lesson 7's accessor
// finds every element by division. This finds each pack of the output once, by multiplying,
// and then loads 128 bits from each input that allows it.
#pragma once
#include "tuned/launcher.cuh"
#include "tuned/packs.cuh"
#include "tuned/strides.h"
#include "tuned/tuning.h"

namespace tuned {

// Points at the element of each input that belongs to element i of the output.
template <class T, int INPUTS> struct Cursor {
  const T* input[INPUTS];
  uint64_t col, row;  // The position in the two innermost dimensions.

  __device__ Cursor(const Strides& s, uint64_t i) : col(i), row(0) {
    for (int j = 0; j < INPUTS; ++j) input[j] = static_cast<const T*>(s.inputs[j]);
#pragma unroll 1
    for (int d = 0; d < s.dims - 1; ++d) {
      // Divide i by the size. Multiplying by the reciprocal can give one too few.
      uint64_t quotient = __umul64hi(i, s.dim[d].reciprocal);
      uint64_t remainder = i - quotient * s.dim[d].size;
      if (remainder >= s.dim[d].size) {
        remainder -= s.dim[d].size;
        ++quotient;
      }
      move(s.dim[d], remainder);
      if (d == 0) {
        col = remainder;
        row = quotient;
      }
      if (d == 1) row = remainder;
      i = quotient;
    }
    move(s.dim[s.dims - 1], i);
  }
  __device__ void move(const Strides::Dim& along, int64_t steps) {
    for (int j = 0; j < INPUTS; ++j) input[j] += steps * along.stride[j];
  }
  // Steps to the following element, whose index is `next`. It divides again only when the
  // step leaves both of the innermost dimensions.
  __device__ void advance(const Strides& s, uint64_t next) {
    ++col;
    if (col < s.dim[0].size) {
      move(s.dim[0], 1);
      return;
    }
    ++row;
    if (row < s.dim[1].size) {
      move(s.dim[0], 1 - s.dim[0].size);
      move(s.dim[1], 1);
      col = 0;
    } else {
      *this = Cursor(s, next);
    }
  }
};

// Loads a pack whose elements are `stride` apart, with one vectorized load if it can.
template <class T> __device__ uint4 gather(const T* first, int64_t stride) {
  if (stride == 1 && is_aligned(first)) return *reinterpret_cast<const uint4*>(first);
  Pack<T, PACK_WIDTH<T>> elements;
  for (int k = 0; k < PACK_WIDTH<T>; ++k, first += stride) elements.v[k] = *first;
  return bit_cast<uint4>(elements);
}

// Each thread computes one pack of the output.
// RAGGED rows are not a whole number of packs. The code for them needs more registers, so
// other rows get a kernel without it.
// `tiled` is for a transposed input, whose neighbours in memory are in the next row. A block
// then takes a tile of several rows, so that it uses all of each sector that it loads.
template <class Op, class T, int INPUTS, bool RAGGED>
__global__ void __launch_bounds__(StridedTuning::THREADS)
    strided(const __grid_constant__ Strides s, T* out, int64_t n, bool tiled) {
  constexpr int WIDTH = PACK_WIDTH<T>, TILE_PACKS = StridedTuning::TILE_PACKS;
  int64_t i = (int64_t(blockIdx.x) * StridedTuning::THREADS + threadIdx.x) * WIDTH;
  if (!RAGGED && tiled) {
    int64_t row = int64_t(blockIdx.x) * StridedTuning::TILE_ROWS + threadIdx.x / TILE_PACKS;
    unsigned col = (blockIdx.y * TILE_PACKS + threadIdx.x % TILE_PACKS) * WIDTH;
    i = col < s.dim[0].size ? row * s.dim[0].size + col : n;
  }
  Cursor<T, INPUTS> cursor(s, i);
  wait_for_previous_kernel();
  if (i >= n) return;

  uint4 loaded[INPUTS];
  int count = RAGGED ? min(n - i, int64_t(WIDTH)) : WIDTH;
  if (!RAGGED || cursor.col + WIDTH <= s.dim[0].size) {
    for (int j = 0; j < INPUTS; ++j) loaded[j] = gather(cursor.input[j], s.dim[0].stride[j]);
  } else {  // The pack runs on into another row, or past the last element.
    Pack<T, WIDTH> elements[INPUTS];
#pragma unroll
    for (int k = 0; k < WIDTH; ++k) {
      if (k > 0 && k < count) cursor.advance(s, i + k);
      for (int j = 0; j < INPUTS; ++j) elements[j].v[k] = *cursor.input[j];
    }
    for (int j = 0; j < INPUTS; ++j) loaded[j] = bit_cast<uint4>(elements[j]);
  }

  constexpr int SECOND = INPUTS > 1 ? 1 : 0;  // An op with one input ignores its b.
  auto values = unpack<T>(loaded[0]);
  auto b = unpack<T>(loaded[SECOND]);
  for (int k = 0; k < WIDTH; ++k)
    if constexpr (INPUTS == 3)
      values.v[k] = Op::template apply<T>(values.v[k], b.v[k], unpack<T>(loaded[2]).v[k]);
    else
      values.v[k] = Op::template apply<T>(values.v[k], b.v[k]);
  if (count == WIDTH) {
    __stwb(reinterpret_cast<uint4*>(out + i), pack<T>(values));
    return;
  }
  for (int k = 0; k < WIDTH; ++k)
    if (k < count) out[i + k] = values.v[k];
}

inline bool has_transposed_input(const Strides& s, int inputs) {
  for (int j = 0; j < inputs; ++j)
    if (s.dims > 1 && s.dim[0].stride[j] > 1 && s.dim[1].stride[j] == 1) return true;
  return false;
}

// out is dense, and starts on a 16-byte boundary.
template <class Op, int INPUTS, class T>
cudaError_t launch_strided(const Strides& s, T* out, int64_t n, cudaStream_t stream) {
  using Tuning = StridedTuning;
  constexpr int WIDTH = PACK_WIDTH<T>, COLS_PER_TILE = Tuning::TILE_PACKS * WIDTH;
  if (n == 0) return cudaSuccess;
  int64_t cols = s.dim[0].size;
  LaunchShape shape{dim3(ceil_div(n, Tuning::THREADS * WIDTH)), dim3(Tuning::THREADS)};
  if (cols % WIDTH != 0)
    return launch_with_pdl<strided<Op, T, INPUTS, true>>(shape, stream, s, out, n, false);

  int64_t tiles_per_row = ceil_div(cols, COLS_PER_TILE);
  bool tiled = has_transposed_input(s, INPUTS) && cols >= COLS_PER_TILE &&
               s.dim[1].size >= Tuning::TILE_ROWS && tiles_per_row <= MAX_GRID_YZ;
  if (tiled) shape.grid = dim3(ceil_div(n / cols, Tuning::TILE_ROWS), tiles_per_row);
  return launch_with_pdl<strided<Op, T, INPUTS, false>>(shape, stream, s, out, n, tiled);
}

}  // namespace tuned
