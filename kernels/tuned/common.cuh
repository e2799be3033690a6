// What the kernels in this folder share: 128-bit packs, and lesson 8's early start. Their
// constants come from sweeps on an H100 and an H200.
#pragma once
#include <algorithm>
#include <bit>
#include <cstring>
#include <type_traits>

#include "tuned.cuh"

namespace tuned {

template <class T> constexpr int WIDE = 16 / sizeof(T);  // Elements in 128 bits.

// What one load or store moves: one element, or 128 bits of them. A pack travels as plain
// bits, or the compiler would take it apart on arrival, and so wait for each load in turn.
template <class T, int WIDTH> using Word = std::conditional_t<WIDTH == 1, T, uint4>;

template <class To, class From> __device__ To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T, class W> __device__ auto unpack(W word) {
  constexpr int WIDTH = sizeof(W) / sizeof(T);
  auto elements = same_bits<Pack<T, WIDTH>>(word);
  Pack<float, WIDTH> floats;
  for (int k = 0; k < WIDTH; ++k) floats.v[k] = elements.v[k];
  return floats;
}

template <class T, int WIDTH> __device__ Word<T, WIDTH> pack(Pack<float, WIDTH> floats) {
  Pack<T, WIDTH> elements;
  for (int k = 0; k < WIDTH; ++k) elements.v[k] = floats.v[k];
  return same_bits<Word<T, WIDTH>>(elements);
}

__host__ __device__ constexpr int64_t divide_up(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

__host__ __device__ inline bool is_aligned(const void* p) { return uintptr_t(p) % 16 == 0; }

// A run of elements, split at 16-byte boundaries: whole packs, and a few loose elements at
// either end.
template <class T> struct Split {
  int head, loose;  // Loose elements before the first pack, and at both ends together.
  int64_t packs;

  __device__ Split(const T* first, int64_t count) {
    head = min(int64_t(-uintptr_t(first) % 16 / sizeof(T)), count);
    packs = uint64_t(count - head) / WIDE<T>;
    loose = count - packs * WIDE<T>;
  }
  __device__ int64_t loose_at(int k) const { return k < head ? k : k + packs * WIDE<T>; }
};

// Every thread calls this before it reads or writes global memory. Unlike tuned.cuh, most of
// these kernels prefetch nothing first: that would slow a lone launch by some 4%.
// As in tuned.cuh, the next kernel is released only when this one ends.
__device__ inline void wait_for_the_kernel_before() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

// Early starts and clusters need code that was compiled for them. A new card may be running
// an old one's PTX, so ask the code, not the GPU.
template <auto KERNEL> bool is_built_for_hopper() {
  static const bool answer = [] {
    cudaFuncAttributes code{};
    return cudaFuncGetAttributes(&code, KERNEL) == cudaSuccess && code.ptxVersion >= 90;
  }();
  return answer;
}

inline int ask_the_card(cudaDeviceAttr question) {
  int device = 0, answer = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&answer, question, device);
  return answer;
}

inline unsigned threads_in_a_wave() { return blocks_in_a_wave() * THREADS; }

struct Grid {
  dim3 blocks, block;
  size_t shared_bytes = 0;
  unsigned cluster = 1;  // Blocks that run together, and share their shared memory.
};

template <auto KERNEL, class... Arguments>
cudaError_t start_early(Grid grid, cudaStream_t stream, Arguments... arguments) {
  cudaLaunchAttribute extras[2]{{cudaLaunchAttributeProgrammaticStreamSerialization},
                                {cudaLaunchAttributeClusterDimension}};
  extras[0].val.programmaticStreamSerializationAllowed = 1;
  extras[1].val.clusterDim = {grid.cluster, 1, 1};
  unsigned used = !is_built_for_hopper<KERNEL>() ? 0 : grid.cluster > 1 ? 2 : 1;
  cudaLaunchConfig_t config{grid.blocks, grid.block, grid.shared_bytes, stream, extras, used};
  cudaLaunchKernelEx(&config, KERNEL, arguments...);
  return cudaGetLastError();
}

}  // namespace tuned
