// An elementwise op on inputs with any strides, broadcast ones included. Lesson 7's accessor
// finds every element by division. This finds each pack of the output once, by multiplying,
// and then loads 128 bits from each input that allows it.
#pragma once
#include "tuned/common.cuh"
#include "tuned/strides.h"

namespace tuned {

// Each input's element for one element of the output.
template <class T, int INPUTS> struct Place {
  const T* at[INPUTS];
  uint64_t column, row;  // Its position in the two innermost dimensions.

  __device__ Place(const Strides& s, uint64_t i) : column(i), row(0) {
    for (int j = 0; j < INPUTS; ++j) at[j] = static_cast<const T*>(s.inputs[j]);
#pragma unroll 1
    for (int d = 0; d < s.dims - 1; ++d) {
      uint64_t rest = __umul64hi(i, s.dim[d].reciprocal);  // i / size, or one less.
      uint64_t within = i - rest * s.dim[d].size;
      if (within >= s.dim[d].size) within -= s.dim[d].size, ++rest;
      move(s.dim[d], within);
      if (d == 0) column = within, row = rest;
      if (d == 1) row = within;
      i = rest;
    }
    move(s.dim[s.dims - 1], i);
  }
  __device__ void move(const Strides::Dim& along, int64_t steps) {
    for (int j = 0; j < INPUTS; ++j) at[j] += steps * along.stride[j];
  }
  // Go on to element `next`, as an odometer does. Only a second carry needs the arithmetic.
  __device__ void advance(const Strides& s, uint64_t next) {
    if (++column < s.dim[0].size) return move(s.dim[0], 1);
    if (++row < s.dim[1].size) {
      move(s.dim[0], 1 - s.dim[0].size), move(s.dim[1], 1), column = 0;
    } else {
      *this = Place(s, next);
    }
  }
};

template <class T> __device__ uint4 gather(const T* first, int64_t stride) {
  if (stride == 1 && is_aligned(first)) return *reinterpret_cast<const uint4*>(first);
  Pack<T, WIDE<T>> elements;
  for (int k = 0; k < WIDE<T>; ++k, first += stride) elements.v[k] = *first;
  return same_bits<uint4>(elements);
}

// An input that is transposed has its neighbours in the next row. A block then takes a patch
// of 32 rows by 128 bytes, so that it uses all of each sector that it brings into L1.
constexpr int PATCH_PACKS = 8, PATCH_ROWS = THREADS / PATCH_PACKS;

// RAGGED rows are not a whole number of packs. The code for them needs more registers, so the
// others get a kernel without it.
template <class Op, class T, int INPUTS, bool RAGGED>
__global__ void __launch_bounds__(THREADS)
    strided(const __grid_constant__ Strides s, T* out, int64_t n, bool in_patches) {
  constexpr int WIDTH = WIDE<T>;
  int64_t i = (int64_t(blockIdx.x) * THREADS + threadIdx.x) * WIDTH;
  if (!RAGGED && in_patches) {
    int64_t row = int64_t(blockIdx.x) * PATCH_ROWS + threadIdx.x / PATCH_PACKS;
    unsigned column = (blockIdx.y * PATCH_PACKS + threadIdx.x % PATCH_PACKS) * WIDTH;
    i = column < s.dim[0].size ? row * s.dim[0].size + column : n;
  }
  Place<T, INPUTS> place(s, i);
  wait_for_the_kernel_before();
  if (i >= n) return;

  uint4 held[INPUTS];
  int count = RAGGED ? min(n - i, int64_t(WIDTH)) : WIDTH;
  if (!RAGGED || place.column + WIDTH <= s.dim[0].size) {
    for (int j = 0; j < INPUTS; ++j) held[j] = gather(place.at[j], s.dim[0].stride[j]);
  } else {  // The pack runs on into another row, or past the last element.
    Pack<T, WIDTH> elements[INPUTS];
#pragma unroll
    for (int k = 0; k < WIDTH; ++k) {
      if (k > 0 && k < count) place.advance(s, i + k);
      for (int j = 0; j < INPUTS; ++j) elements[j].v[k] = *place.at[j];
    }
    for (int j = 0; j < INPUTS; ++j) held[j] = same_bits<uint4>(elements[j]);
  }

  auto values = unpack<T>(held[0]), b = unpack<T>(held[INPUTS > 1]);
  for (int k = 0; k < WIDTH; ++k)
    if constexpr (INPUTS == 3)
      values.v[k] = Op::template apply<T>(values.v[k], b.v[k], unpack<T>(held[2]).v[k]);
    else
      values.v[k] = Op::template apply<T>(values.v[k], b.v[k]);
  if (count == WIDTH) return __stwb(reinterpret_cast<uint4*>(out + i), pack<T>(values));
  for (int k = 0; k < WIDTH; ++k)
    if (k < count) out[i + k] = values.v[k];
}

// out starts on a 16-byte boundary.
template <class Op, int INPUTS, class T>
cudaError_t launch_strided(const Strides& s, T* out, int64_t n, cudaStream_t stream) {
  if (n == 0) return cudaSuccess;
  int64_t cols = s.dim[0].size, across = divide_up(cols, PATCH_PACKS * WIDE<T>);
  bool in_patches = false;
  if (s.dims > 1 && cols % WIDE<T> == 0 && cols >= PATCH_PACKS * WIDE<T> && across <= 65535 &&
      s.dim[1].size >= PATCH_ROWS)
    for (int j = 0; j < INPUTS; ++j)
      in_patches |= s.dim[0].stride[j] > 1 && s.dim[1].stride[j] == 1;
  dim3 blocks = in_patches ? dim3(divide_up(n / cols, PATCH_ROWS), across)
                           : dim3(divide_up(n, THREADS * WIDE<T>));
  Grid grid{blocks, dim3(THREADS)};
  if (cols % WIDE<T>)
    return start_early<strided<Op, T, INPUTS, true>>(grid, stream, s, out, n, false);
  return start_early<strided<Op, T, INPUTS, false>>(grid, stream, s, out, n, in_patches);
}

}  // namespace tuned
