// The tuned elementwise kernel: f32x4's 128-bit accesses, and no idle memory between two
// launches. Op is a formula from tuned_ops.cuh, and T is float, half or bfloat16.
#pragma once
#include <cuda_fp16.h>

#include <cstdint>

namespace tuned {

// A full SM holds a whole number of such blocks on every GPU since Turing. On an H200,
// blocks of 128 cannot start as fast as memory can feed them, and blocks of 512 free their
// SM's threads too late.
constexpr int THREADS = 256;

template <class T, int WIDTH> struct alignas(sizeof(T) * WIDTH) Pack {
  T v[WIDTH];
};

// On Hopper and later this kernel may start while the one before it is finishing. It must
// not read yet, since that one may still be writing. But it may fetch into L2, where such
// writes would land anyway.
//
// It never calls cudaTriggerProgrammaticLaunchCompletion(). That would let the next kernel
// start before this one has written, and a library cannot know that the next one will wait.
template <class Op, class T>
__device__ void prefetch_then_wait(const T* a, const T* b, unsigned bytes) {
#if __CUDA_ARCH__ >= 900
  if (threadIdx.x == 0 && bytes) {  // One instruction fetches the whole block's share.
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(a), "r"(bytes));
    if (Op::TWO_INPUTS)
      asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(b), "r"(bytes));
  }
  cudaGridDependencySynchronize();  // The kernel before has finished.
#endif
}

// Each thread loads PACKS packs of WIDTH elements from each input before it uses any of
// them. No pointer is __restrict__: that would forbid in-place calls, and let loads move
// above the wait.
template <class Op, class T, int WIDTH, int PACKS>
__global__ void __launch_bounds__(THREADS)
    kernel(const T* a, const T* b, T* out, int64_t n, unsigned prefetchers) {
  using P = Pack<T, WIDTH>;
  constexpr int TILE = THREADS * PACKS * WIDTH;
  int64_t start = int64_t(blockIdx.x) * TILE;
  a += start, b += start, out += start;
  bool whole_tile = start + TILE <= n;
  prefetch_then_wait<Op>(a, b,
                         whole_tile && blockIdx.x < prefetchers ? TILE * sizeof(T) : 0);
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
  } else {  // The last block's share, one element at a time.
#pragma unroll 1
    for (int i = threadIdx.x; i < n - start; i += THREADS)
      out[i] = Op::template apply<T>(a[i], b[i]);
  }
}

template <class Op, class T, int WIDTH, int PACKS>
cudaError_t start(const T* a, const T* b, T* out, int64_t n, unsigned prefetchers,
                  cudaStream_t stream) {
  constexpr int TILE = THREADS * PACKS * WIDTH;
  // An early start is safe only if the code that will run has the wait in it, so ask the
  // code, not the GPU.
  static const bool waits = [] {
    cudaFuncAttributes code{};
    return cudaFuncGetAttributes(&code, kernel<Op, T, WIDTH, PACKS>) == cudaSuccess &&
           code.ptxVersion >= 90;
  }();
  cudaLaunchAttribute early_start{cudaLaunchAttributeProgrammaticStreamSerialization};
  early_start.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{
      dim3((n + TILE - 1) / TILE), dim3(THREADS), 0, stream, &early_start, waits};
  cudaLaunchKernelEx(&config, kernel<Op, T, WIDTH, PACKS>, a, b, out, n, prefetchers);
  return cudaGetLastError();
}

// A wave is as many blocks as the GPU holds at once.
inline unsigned blocks_in_a_wave() {
  int device = 0, sms = 0, threads = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, device);
  cudaDeviceGetAttribute(&threads, cudaDevAttrMaxThreadsPerMultiProcessor, device);
  return sms * threads / THREADS;
}

// For an op with one input, pass it as both a and b.
template <class Op, class T>
cudaError_t launch(const T* a, const T* b, T* out, int64_t n, cudaStream_t stream) {
  constexpr int WIDTH = 16 / sizeof(T);
  if (n == 0) return cudaSuccess;
  // An offset view gets the same bytes in flight from narrow loads. The bulk prefetch needs
  // alignment.
  if ((uintptr_t(a) | uintptr_t(b) | uintptr_t(out)) % 16)
    return start<Op, T, 1, WIDTH>(a, b, out, n, 0, stream);
  unsigned wave = blocks_in_a_wave();
  int64_t one_wave = int64_t(wave) * THREADS * WIDTH;  // In elements, at one pack a thread.
  // Two packs a thread, all prefetched, pay in two cases. Slow maths leaves a thread with
  // nothing in flight while it computes. And on a short array with one input, they halve
  // the few waves that must each wait for DRAM.
  if (n > one_wave && (Op::template SLOW<T> || (!Op::TWO_INPUTS && n <= 4 * one_wave)))
    return start<Op, T, WIDTH, 2>(a, b, out, n, UINT32_MAX, stream);
  // Otherwise one pack fills the memory system. Only the first wave can start early, so
  // only it prefetches: in later waves that costs an H200 up to 8%.
  return start<Op, T, WIDTH, 1>(a, b, out, n, wave, stream);
}

}  // namespace tuned
