// The tuned elementwise kernel: f32x4's 128-bit accesses, and no idle memory between two
// launches. Op is a formula from tuned_ops.cuh, and T is float, half or bfloat16.
#pragma once
#include <cuda_fp16.h>

#include "tuned/launcher.cuh"  // Programmatic dependent launch.
#include "tuned/packs.cuh"
#include "tuned/tuning.h"  // The tuned numbers, and where each came from.

namespace tuned {

// Asks L2 to fetch a block's inputs, and then waits for the previous kernel to finish.
// That kernel may still be writing the inputs, so this one must not read them yet. A
// prefetch is safe, because those writes go through L2 too.
template <class Op, class T>
__device__ void prefetch_then_wait(const T* a, const T* b, unsigned bytes) {
#if __CUDA_ARCH__ >= 900
  if (threadIdx.x == 0 && bytes) {  // One instruction fetches the whole tile.
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(a), "r"(bytes));
    if (Op::TWO_INPUTS)
      asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(b), "r"(bytes));
  }
#endif
  wait_for_previous_kernel();
}

// Each block takes one tile. Each thread loads PACKS packs of WIDTH elements from each input
// before it uses any of them. No pointer is __restrict__: that would forbid in-place calls,
// and let loads move above the wait.
template <class Op, class T, int WIDTH, int PACKS>
__global__ void __launch_bounds__(ElementwiseTuning::THREADS)
    kernel(const T* a, const T* b, T* out, int64_t n, unsigned prefetching_blocks) {
  using P = Pack<T, WIDTH>;
  constexpr int THREADS = ElementwiseTuning::THREADS;
  constexpr int TILE = THREADS * PACKS * WIDTH;
  int64_t start = int64_t(blockIdx.x) * TILE;
  a += start;
  b += start;
  out += start;
  bool whole_tile = start + TILE <= n;
  bool prefetches = whole_tile && blockIdx.x < prefetching_blocks;
  prefetch_then_wait<Op>(a, b, prefetches ? TILE * sizeof(T) : 0);
  if (whole_tile) {
    P x[PACKS], y[PACKS];
    for (int p = 0; p < PACKS; ++p) {
      x[p] = reinterpret_cast<const P*>(a)[p * THREADS + threadIdx.x];
      y[p] =
          Op::TWO_INPUTS ? reinterpret_cast<const P*>(b)[p * THREADS + threadIdx.x] : x[p];
    }
    for (int p = 0; p < PACKS; ++p) {
      for (int k = 0; k < WIDTH; ++k)
        x[p].v[k] = Op::template apply<T>(x[p].v[k], y[p].v[k]);
      reinterpret_cast<P*>(out)[p * THREADS + threadIdx.x] = x[p];
    }
  } else {  // The last, partial tile goes one element at a time.
#pragma unroll 1
    for (int i = threadIdx.x; i < n - start; i += THREADS)
      out[i] = Op::template apply<T>(a[i], b[i]);
  }
}

template <class Op, class T, int WIDTH, int PACKS>
cudaError_t launch_tiles(const T* a, const T* b, T* out, int64_t n,
                         unsigned prefetching_blocks, cudaStream_t stream) {
  constexpr int THREADS = ElementwiseTuning::THREADS;
  LaunchShape shape{dim3(ceil_div(n, THREADS * PACKS * WIDTH)), dim3(THREADS)};
  return launch_with_pdl<kernel<Op, T, WIDTH, PACKS>>(shape, stream, a, b, out, n,
                                                      prefetching_blocks);
}

// Computes out = Op(a, b). For an op with one input, pass it as both a and b.
template <class Op, class T>
cudaError_t launch(const T* a, const T* b, T* out, int64_t n, cudaStream_t stream) {
  using Tuning = ElementwiseTuning;
  constexpr int WIDTH = PACK_WIDTH<T>;
  if (n == 0) return cudaSuccess;
  // Misaligned arrays get the same bytes in flight from WIDTH scalar loads. They get no
  // prefetch, because the bulk prefetch needs alignment too.
  if (!is_aligned(a) || !is_aligned(b) || !is_aligned(out))
    return launch_tiles<Op, T, 1, WIDTH>(a, b, out, n, 0, stream);

  unsigned blocks_per_wave = threads_per_wave() / Tuning::THREADS;
  int64_t elements_per_wave = int64_t(blocks_per_wave) * Tuning::THREADS * WIDTH;
  auto prefetching_blocks = [&](Tuning::Choice choice) {
    return choice.every_wave_prefetches ? UINT32_MAX : blocks_per_wave;
  };
  if (Tuning::should_coarsen(n, elements_per_wave, Op::template SLOW<T>, Op::TWO_INPUTS))
    return launch_tiles<Op, T, WIDTH, Tuning::COARSENED.packs_per_thread>(
        a, b, out, n, prefetching_blocks(Tuning::COARSENED), stream);
  return launch_tiles<Op, T, WIDTH, Tuning::PLAIN.packs_per_thread>(
      a, b, out, n, prefetching_blocks(Tuning::PLAIN), stream);
}

}  // namespace tuned
