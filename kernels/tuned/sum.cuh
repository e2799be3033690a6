// The sum of an array, in float. Each block writes a partial sum, and a second launch adds
// those up. With no atomics, the order of the additions never changes.
#pragma once
#include "tuned/common.cuh"
#include "tuned/reduce.cuh"

namespace tuned {

// Two packs a thread fill the memory system. More make an SM wait for its slowest block.
constexpr int SUM_THREADS = 512, SUM_PACKS = 2, SUM_TILE = SUM_THREADS * SUM_PACKS;
// Enough blocks that the SMs finish together, and few enough for one block to add up at once.
constexpr int MOST_PARTIALS = 8192;

template <class T>
__global__ void __launch_bounds__(SUM_THREADS)
    partial_sums(const T* x, float* sums, int64_t n, unsigned prefetchers) {
  Split<T> split(x, n);
  auto packs = reinterpret_cast<const uint4*>(x + split.head);
  int64_t start = int64_t(blockIdx.x) * SUM_TILE + threadIdx.x;
#if __CUDA_ARCH__ >= 900
  if (blockIdx.x < prefetchers)  // The first wave, which may have started early.
    for (int p = 0; p < SUM_PACKS; ++p)
      if (start + p * SUM_THREADS < split.packs)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(packs + start + p * SUM_THREADS));
#endif
  wait_for_the_kernel_before();

  float total = 0.0f;
#pragma unroll 1
  for (; start < split.packs; start += gridDim.x * SUM_TILE) {
    uint4 held[SUM_PACKS] = {};
    // __ldcs lets L2 drop these first, so it need not write other data back to make room.
    for (int p = 0; p < SUM_PACKS; ++p)
      if (start + p * SUM_THREADS < split.packs)
        held[p] = __ldcs(packs + start + p * SUM_THREADS);
    float of_tile = 0.0f;  // Small sums first: a large total would round their digits away.
    for (uint4 word : held)
      for (float v : unpack<T>(word).v) of_tile += v;
    total += of_tile;
  }
  if (blockIdx.x == 0 && threadIdx.x < split.loose)
    total += float(x[split.loose_at(threadIdx.x)]);
  total = across_threads<Plus>(total);
  if (threadIdx.x == 0) sums[blockIdx.x] = total;
}

template <int EACH> __global__ void add_partials(const float* sums, float* out, int count) {
  wait_for_the_kernel_before();
  float held[EACH] = {}, total = 0.0f;
  for (int k = 0, at = threadIdx.x; k < EACH; ++k, at += blockDim.x)
    if (at < count) held[k] = sums[at];
  for (float v : held) total += v;
  total = across_threads<Plus>(total);
  if (threadIdx.x == 0) *out = total;
}

// `partials` has room for MOST_PARTIALS floats.
template <class T>
cudaError_t sum(const T* x, float* out, int64_t n, float* partials, cudaStream_t stream) {
  constexpr int EACH = MOST_PARTIALS / 1024;
  int64_t tiles = std::max<int64_t>(divide_up(n / WIDE<T>, SUM_TILE), 1);
  int blocks = divide_up(tiles, divide_up(tiles, MOST_PARTIALS));  // All do as many tiles.
  cudaError_t status = start_early<partial_sums<T>>({dim3(blocks), dim3(SUM_THREADS)}, stream,
      x, blocks == 1 ? out : partials, n, threads_in_a_wave() / SUM_THREADS);
  if (status || blocks == 1) return status;
  return start_early<add_partials<EACH>>({dim3(1), dim3(divide_up(blocks, 32 * EACH) * 32)},
                                         stream, partials, out, blocks);
}

}  // namespace tuned
