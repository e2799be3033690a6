// The sum of an array, in float. Each block writes a partial sum, and a second launch adds
// those up. With no atomics, the order of the additions never changes.
#pragma once
#include <algorithm>

#include "tuned/launcher.cuh"
#include "tuned/packs.cuh"
#include "tuned/reduce.cuh"

namespace tuned {

template <class T>
__global__ void __launch_bounds__(SumTuning::THREADS)
    partial_sums(const T* x, float* partials, int64_t n, unsigned prefetching_blocks) {
  constexpr int THREADS = SumTuning::THREADS, PACKS = SumTuning::PACKS_PER_THREAD;
  constexpr int TILE = THREADS * PACKS;  // In packs.
  AlignedSplit<T> split(x, n);
  auto packs = reinterpret_cast<const uint4*>(x + split.head);
  int64_t start = int64_t(blockIdx.x) * TILE + threadIdx.x;
#if __CUDA_ARCH__ >= 900
  if (blockIdx.x < prefetching_blocks)  // The first wave may overlap the previous kernel.
    for (int p = 0; p < PACKS; ++p)
      if (start + p * THREADS < split.packs)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(packs + start + p * THREADS));
#endif
  wait_for_previous_kernel();

  float sum = 0.0f;
#pragma unroll 1
  for (; start < split.packs; start += gridDim.x * TILE) {  // A grid-stride loop.
    uint4 loaded[PACKS] = {};
    // __ldcs lets L2 evict these first, so it need not write other data back to make room.
    for (int p = 0; p < PACKS; ++p)
      if (start + p * THREADS < split.packs) loaded[p] = __ldcs(packs + start + p * THREADS);
    // Add up the tile first. A large running sum would round each element's digits away.
    float tile_sum = 0.0f;
    for (uint4 bits : loaded)
      for (float v : unpack<T>(bits).v) tile_sum += v;
    sum += tile_sum;
  }
  if (blockIdx.x == 0 && threadIdx.x < split.peeled)
    sum += float(x[split.peeled_index(threadIdx.x)]);
  sum = block_reduce<SumOp>(sum);
  if (threadIdx.x == 0) partials[blockIdx.x] = sum;
}

// One block adds up the partial sums. Each thread loads up to LOADS of them.
template <int LOADS>
__global__ void add_partials(const float* partials, float* out, int count) {
  wait_for_previous_kernel();
  float loaded[LOADS] = {};
  for (int k = 0, i = threadIdx.x; k < LOADS; ++k, i += blockDim.x)
    if (i < count) loaded[k] = partials[i];
  float sum = 0.0f;
  for (float v : loaded) sum += v;
  sum = block_reduce<SumOp>(sum);
  if (threadIdx.x == 0) *out = sum;
}

// `partials` is scratch space for SumTuning::MAX_BLOCKS floats.
template <class T>
cudaError_t sum(const T* x, float* out, int64_t n, float* partials, cudaStream_t stream) {
  constexpr int THREADS = SumTuning::THREADS, TILE = THREADS * SumTuning::PACKS_PER_THREAD;
  int64_t tiles = std::max<int64_t>(ceil_div(n / PACK_WIDTH<T>, TILE), 1);
  int64_t tiles_per_block = ceil_div(tiles, SumTuning::MAX_BLOCKS);
  int blocks = ceil_div(tiles, tiles_per_block);
  float* first_out = blocks == 1 ? out : partials;  // A lone block's sum is the answer.
  unsigned blocks_per_wave = threads_per_wave() / THREADS;
  cudaError_t status = launch_with_pdl<partial_sums<T>>({dim3(blocks), dim3(THREADS)}, stream,
                                                        x, first_out, n, blocks_per_wave);
  if (status != cudaSuccess || blocks == 1) return status;

  constexpr int LOADS = SumTuning::PARTIALS_PER_THREAD;
  int warps = ceil_div(blocks, 32 * LOADS);
  return launch_with_pdl<add_partials<LOADS>>({dim3(1), dim3(32 * warps)}, stream, partials,
                                              out, blocks);
}

}  // namespace tuned
