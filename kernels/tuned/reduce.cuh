// Combine one float from each of a team of threads, and give the result to all of them. The
// order is fixed, so the same inputs always give the same bits.
#pragma once
#include <cfloat>

namespace tuned {

struct Plus {
  static constexpr float NOTHING = 0.0f;
  __device__ static float of(float a, float b) { return a + b; }
};
struct Larger {
  // Not -INFINITY: a masked element minus that would be NaN.
  static constexpr float NOTHING = -FLT_MAX;
  __device__ static float of(float a, float b) { return fmaxf(a, b); }
};

// Within each group of `lanes` neighbours, a power of two. The whole warp must call it.
template <class Combine> __device__ float across_lanes(float value, unsigned lanes = 32) {
  for (int distance = 16; distance; distance /= 2)
    if (distance < lanes) value = Combine::of(value, __shfl_xor_sync(~0u, value, distance));
  return value;
}

// Among the blockDim.x threads that share a threadIdx.y. More than a warp must be the whole
// block. A kernel may call it once for each Combine, since nothing guards a second use.
template <class Combine> __device__ float across_threads(float value) {
  __shared__ float of_warp[32];
  if (blockDim.x <= 32) return across_lanes<Combine>(value, blockDim.x);
  value = across_lanes<Combine>(value);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  unsigned lane = threadIdx.x % 32;
  return across_lanes<Combine>(lane < blockDim.x / 32 ? of_warp[lane] : Combine::NOTHING);
}

constexpr unsigned MOST_BLOCKS = 8;  // In a cluster, on every card that has clusters.

// No block may write to another's shared memory until that one has said that it is there.
__device__ inline void join_the_cluster() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive.relaxed;");
#endif
}

// Lane k of each warp gets block k's value, and the other lanes get `nothing`. Each block
// writes its own into all the others, so after the barrier any of them may exit.
template <class Value>
__device__ Value from_each_block(Value own, Value nothing, unsigned blocks) {
#if __CUDA_ARCH__ >= 900
  __shared__ Value of_block[MOST_BLOCKS];
  __cluster_barrier_wait();  // All have joined.
  if (threadIdx.x < blocks)
    *(Value*)__cluster_map_shared_rank(&of_block[blockIdx.x % blocks], threadIdx.x) = own;
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
  if (threadIdx.x % 32 < blocks) return of_block[threadIdx.x % 32];
#endif
  return nothing;
}

}  // namespace tuned
