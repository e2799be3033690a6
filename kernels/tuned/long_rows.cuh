// softmax and rms_norm on rows that are too long for registers. The row is cached in shared
// memory while its sum is found. On Hopper and later, a cluster of blocks shares one row.
// Whatever still does not fit is read a second time.
#pragma once
#include <cuda_pipeline_primitives.h>

#include <algorithm>
#include <bit>

#include "tuned/launcher.cuh"
#include "tuned/packs.cuh"
#include "tuned/reduce.cuh"
#include "tuned/row_ops.cuh"

namespace tuned {

// Loads the pack of weights that starts at `col`. On a row that is not aligned, that pack
// straddles two of w's aligned packs.
template <class T> __device__ uint4 load_weights(const T* w, int64_t col, int64_t cols) {
  constexpr int WIDTH = PACK_WIDTH<T>;
  int offset = uintptr_t(w + col) % 16 / sizeof(T);  // Elements past a 16-byte boundary.
  if (offset == 0) return *reinterpret_cast<const uint4*>(w + col);
  if (col < offset || col - offset + 2 * WIDTH > cols) {  // Two packs would overrun w.
    Pack<T, WIDTH> elements;
    for (int k = 0; k < WIDTH; ++k) elements.v[k] = w[col + k];
    return bit_cast<uint4>(elements);
  }
  // Load both. Registers cannot be indexed, so shift by 8, 4 and 2 bytes as needed.
  auto both = reinterpret_cast<const uint4*>(w + col - offset);
  uint4 low = both[0], high = both[1];
  unsigned v[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
  int bytes = offset * sizeof(T);
  for (int k = 0; k < 6; ++k) v[k] = bytes & 8 ? v[k + 2] : v[k];
  for (int k = 0; k < 5; ++k) v[k] = bytes & 4 ? v[k + 1] : v[k];
  if (sizeof(T) == 2)
    for (int k = 0; k < 4; ++k) v[k] = __funnelshift_r(v[k], v[k + 1], bytes % 4 * 8);
  return {v[0], v[1], v[2], v[3]};
}

// The max and the sum of the elements seen so far. This is the online softmax: the sum is
// rescaled whenever the max grows. rms_norm uses only the sum.
template <class Op, class T> struct RunningSum {
  float max, sum;

  __device__ void raise_max(float new_max) {
    if constexpr (Op::NEEDS_MAX) {
      sum *= Op::template correction<T>(max, new_max);
      max = new_max;
    }
  }
  // Takes one element, or one pack.
  template <class Loaded> __device__ void add(Loaded bits) {
    float new_max = max, terms = 0.0f;
    for (float v : unpack<T>(bits).v) new_max = fmaxf(new_max, v);
    raise_max(new_max);
    for (float v : unpack<T>(bits).v) terms += Op::term(Op::template value<T>(v, max));
    sum += terms;
  }
};

// How a row is divided among the blocks of a cluster.
struct RowPartition {
  unsigned blocks;
  int64_t packs_per_block;
  int cache_packs;  // How many of them fit in the block's shared memory.
};

// Where an SM holds 2,048 threads, asking for two blocks of 1,024 keeps each thread to the
// 32 registers that a full SM allows.
#if __CUDA_ARCH__ == 800 || (__CUDA_ARCH__ >= 900 && __CUDA_ARCH__ < 1100)
constexpr int BLOCKS_OF_1024_PER_SM = 2;
#else
constexpr int BLOCKS_OF_1024_PER_SM = 1;
#endif

template <class Op, class T>
__global__ void __launch_bounds__(1024, BLOCKS_OF_1024_PER_SM)
    long_rows(Op op, Rows<T> job, RowPartition partition) {
  // A thread reads back only the packs that it copied itself, so this needs no barrier.
  extern __shared__ uint4 cache[];

  // Find this block's part of the row. The cluster's first block also takes the peeled ends.
  unsigned blocks = partition.blocks;
  unsigned rank = blockIdx.x % blocks;
  int64_t row = blockIdx.x / blocks;
  int64_t packs_per_block = partition.packs_per_block;
  const T* x = job.x + row * job.cols;
  T* out = job.out + row * job.cols;
  AlignedSplit<T> split(x, job.cols);
  int64_t first_col = split.head + rank * packs_per_block * PACK_WIDTH<T>;
  int packs = min(packs_per_block, split.packs - rank * packs_per_block);
  auto x_packs = reinterpret_cast<const uint4*>(x + first_col);
  auto out_packs = reinterpret_cast<uint4*>(out + first_col);
  bool has_peeled = rank == 0 && threadIdx.x < split.peeled;
  int64_t peeled_col = split.peeled_index(threadIdx.x);
  if (blocks > 1) cluster_arrive();
  wait_for_previous_kernel();

  // Start filling the cache. These copies use no registers, so all are in flight at once.
  int cached = min(packs, partition.cache_packs);
  for (int p = threadIdx.x; p < cached; p += blockDim.x)
    __pipeline_memcpy_async(cache + p, x_packs + p, 16);
  __pipeline_commit();
  // Loads the packs that do not fit, a pair at a time, and calls visit(p, bits) for each.
  auto for_each_uncached_pack = [&](auto visit) {
#pragma unroll 1
    for (int p = partition.cache_packs + threadIdx.x; p < packs; p += 2 * blockDim.x) {
      int next = p + blockDim.x;
      uint4 pair[2] = {x_packs[p], next < packs ? x_packs[next] : uint4{}};
      visit(p, pair[0]);
      if (next < packs) visit(next, pair[1]);
    }
  };

  // Each thread reduces its own elements. The cached ones come last, to give them time.
  const RunningSum<Op, T> identity{MaxOp::IDENTITY, SumOp::IDENTITY};
  auto running = identity;
  T peeled{};
  if (has_peeled) {
    peeled = x[peeled_col];
    running.add(peeled);
  }
  for_each_uncached_pack([&](int, uint4 bits) { running.add(bits); });
  __pipeline_wait_prior(0);
#pragma unroll LongRowTuning::SHARED_LOADS_UNROLLED
  for (int p = threadIdx.x; p < cached; p += blockDim.x) running.add(cache[p]);

  // Reduce over the block's threads, and then over the cluster's blocks.
  if (Op::NEEDS_MAX) running.raise_max(block_reduce<MaxOp>(running.max));
  running.sum = block_reduce<SumOp>(running.sum);
  if (blocks > 1) {
    running = cluster_all_gather(running, identity, blocks);
    if (Op::NEEDS_MAX) running.raise_max(warp_reduce<MaxOp>(running.max));
    running.sum = warp_reduce<SumOp>(running.sum);
  }
  float scale = op.scale(running.sum);
  if (Op::HAS_WEIGHT && job.scales && rank == 0 && threadIdx.x == 0) job.scales[row] = scale;

  // Scale the row and store it. __stcs tells L2 that the output will not be read soon,
  // which leaves more room there for w.
  bool weighted = Op::HAS_WEIGHT && job.w;
  auto normalize = [&](auto bits, auto w) {
    auto values = unpack<T>(bits);
    for (int k = 0; k < sizeof(bits) / sizeof(T); ++k) {
      values.v[k] = Op::template value<T>(values.v[k], running.max);
      if (weighted) values.v[k] *= unpack<T>(w).v[k];
      values.v[k] *= scale;
    }
    return pack<T>(values);
  };
  if (has_peeled) out[peeled_col] = normalize(peeled, weighted ? job.w[peeled_col] : peeled);
  auto weights_of = [&](int p) {
    if (!weighted) return uint4{};
    return load_weights(job.w, first_col + int64_t(p) * PACK_WIDTH<T>, job.cols);
  };
  for_each_uncached_pack(
      [&](int p, uint4 bits) { __stcs(out_packs + p, normalize(bits, weights_of(p))); });
  constexpr int LOADS = LongRowTuning::WEIGHT_LOADS_IN_FLIGHT;
#pragma unroll 1
  for (int start = threadIdx.x; start < cached; start += LOADS * blockDim.x) {
    uint4 w[LOADS] = {};
#pragma unroll
    for (int k = 0, p = start; k < LOADS; ++k, p += blockDim.x)
      if (p < cached) w[k] = weights_of(p);
#pragma unroll
    for (int k = 0, p = start; k < LOADS; ++k, p += blockDim.x)
      if (p < cached) __stcs(out_packs + p, normalize(cache[p], w[k]));
  }
}

template <class Op, class T>
cudaError_t launch_long_rows(Op op, Rows<T> job, cudaStream_t stream) {
  using Tuning = LongRowTuning;
  constexpr auto KERNEL = long_rows<Op, T>;
  int sms = device_attribute(cudaDevAttrMultiProcessorCount);
  int sm_bytes = device_attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  int block_bytes = sm_bytes / Tuning::MIN_BLOCKS_PER_SM - Tuning::RESERVED_SHARED_BYTES;
  int64_t packs = job.cols / PACK_WIDTH<T>;

  // Divide the row among a cluster's blocks, in whole 128-byte lines of 8 packs.
  unsigned max_blocks = is_built_for_hopper<KERNEL>() ? Tuning::MAX_CLUSTER_BLOCKS : 1;
  unsigned blocks = 1;
  while (blocks < max_blocks &&
         Tuning::needs_more_blocks(Op::TUNING, job.rows, packs, blocks, block_bytes, sms))
    blocks *= 2;
  int64_t packs_per_block = ceil_div(packs, blocks * 8) * 8;
  if (packs_per_block > INT32_MAX / 2) return cudaErrorInvalidValue;
  int cache_packs = std::min<int64_t>(packs_per_block, block_bytes / 16);

  // Size the block.
  unsigned packs_per_thread = Tuning::PACKS_PER_THREAD;
  if (job.rows * blocks < sms) packs_per_thread = Tuning::PACKS_PER_THREAD_WITH_IDLE_SMS;
  unsigned max_threads = Op::TUNING.long_row_threads;
  if (device_attribute(cudaDevAttrMaxThreadsPerMultiProcessor) < 2048)
    max_threads = Tuning::MAX_THREADS_ON_A_SMALL_SM;
  unsigned threads = std::bit_ceil(unsigned(packs_per_block / packs_per_thread));
  threads = std::clamp(threads, Tuning::MIN_THREADS, max_threads);

  // A kernel must opt in to more than 48 KB, which includes the reductions' static arrays.
  size_t cache_bytes = 16 * cache_packs;
  if (cache_bytes > 47 * 1024)
    cudaFuncSetAttribute(KERNEL, cudaFuncAttributeMaxDynamicSharedMemorySize, block_bytes);
  LaunchShape shape{dim3(job.rows * blocks), dim3(threads), cache_bytes, blocks};
  RowPartition partition{blocks, packs_per_block, cache_packs};
  return launch_with_pdl<KERNEL>(shape, stream, op, job, partition);
}

}  // namespace tuned
