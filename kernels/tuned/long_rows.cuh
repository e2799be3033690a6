// A long row waits in shared memory while its total is found. On Hopper and later, a cluster
// of blocks pools theirs. What still does not fit is read a second time.
#pragma once
#include <cuda_pipeline_primitives.h>

#include "tuned/common.cuh"
#include "tuned/reduce.cuh"
#include "tuned/row_ops.cuh"

namespace tuned {

// The pack of weights from `at` on. Where a row is not aligned, its packs straddle w's.
template <class T> __device__ uint4 weights(const T* w, int64_t at, int64_t cols) {
  int past = uintptr_t(w + at) % 16 / sizeof(T);
  if (past == 0) return *reinterpret_cast<const uint4*>(w + at);
  if (at < past || at - past + 2 * WIDE<T> > cols) {  // Two whole packs would overrun w.
    Pack<T, WIDE<T>> one_by_one;
    for (int k = 0; k < WIDE<T>; ++k) one_by_one.v[k] = w[at + k];
    return same_bits<uint4>(one_by_one);
  }
  // Load both, and shift by 8, 4 and 2 bytes as needed, since registers cannot be indexed.
  auto both = reinterpret_cast<const uint4*>(w + at - past);
  uint4 low = both[0], high = both[1];
  unsigned v[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
  int bytes = past * sizeof(T);
  for (int k = 0; k < 6; ++k) v[k] = bytes & 8 ? v[k + 2] : v[k];
  for (int k = 0; k < 5; ++k) v[k] = bytes & 4 ? v[k + 1] : v[k];
  if (sizeof(T) == 2)
    for (int k = 0; k < 4; ++k) v[k] = __funnelshift_r(v[k], v[k + 1], bytes % 4 * 8);
  return {v[0], v[1], v[2], v[3]};
}

// A part of a row's total, kept right while the maximum is still growing.
template <class Op, class T> struct Tally {
  float max, total;

  __device__ void raise_max(float to) {
    if constexpr (Op::NEEDS_MAX) total *= Op::template correction<T>(max, to), max = to;
  }
  template <class W> __device__ void add(W word) {
    float largest = max, terms = 0.0f;
    for (float v : unpack<T>(word).v) largest = fmaxf(largest, v);
    raise_max(largest);
    for (float v : unpack<T>(word).v) terms += Op::term(Op::template value<T>(v, max));
    total += terms;
  }
};

struct Sharing {
  unsigned blocks;  // On each row.
  int64_t share;    // Packs for each of them.
  int room;         // Packs that each can keep.
};

// Where an SM can hold 2,048 threads, keep each to the 32 registers that this allows.
#if __CUDA_ARCH__ == 800 || (__CUDA_ARCH__ >= 900 && __CUDA_ARCH__ < 1100)
constexpr int LARGEST_BLOCKS_ON_AN_SM = 2;
#else
constexpr int LARGEST_BLOCKS_ON_AN_SM = 1;
#endif

template <class Op, class T>
__global__ void __launch_bounds__(1024, LARGEST_BLOCKS_ON_AN_SM)
    long_rows(Op op, Rows<T> job, Sharing sharing) {
  extern __shared__ uint4 kept[];  // A thread reads back only its own, so needs no barrier.
  unsigned blocks = sharing.blocks, rank = blockIdx.x % blocks;
  int64_t row = blockIdx.x / blocks, share = sharing.share;
  const T* x = job.x + row * job.cols;
  T* out = job.out + row * job.cols;
  Split<T> split(x, job.cols);
  int64_t first = split.head + rank * share * WIDE<T>;
  int packs = min(share, split.packs - rank * share);
  auto from = reinterpret_cast<const uint4*>(x + first);
  auto to = reinterpret_cast<uint4*>(out + first);
  bool has_loose = rank == 0 && threadIdx.x < split.loose;
  int64_t loose_at = split.loose_at(threadIdx.x);
  if (blocks > 1) join_the_cluster();
  wait_for_the_kernel_before();

  // These copies pass through no register, so all of them are in flight at once.
  int keep = min(packs, sharing.room);
  for (int p = threadIdx.x; p < keep; p += blockDim.x)
    __pipeline_memcpy_async(kept + p, from + p, 16);
  __pipeline_commit();
  auto for_each_pack_not_kept = [&](auto step) {  // Two loads in flight.
#pragma unroll 1
    for (int p = sharing.room + threadIdx.x; p < packs; p += 2 * blockDim.x) {
      int other = p + blockDim.x;
      uint4 held[2] = {from[p], other < packs ? from[other] : uint4{}};
      step(p, held[0]);
      if (other < packs) step(other, held[1]);
    }
  };

  const Tally<Op, T> nothing{Larger::NOTHING, 0.0f};
  auto tally = nothing;
  T loose{};
  if (has_loose) tally.add(loose = x[loose_at]);
  for_each_pack_not_kept([&](int, uint4 word) { tally.add(word); });
  __pipeline_wait_prior(0);
#pragma unroll 2
  for (int p = threadIdx.x; p < keep; p += blockDim.x) tally.add(kept[p]);

  // Join the tallies of the block's threads, and then those of the cluster's blocks.
  if (Op::NEEDS_MAX) tally.raise_max(across_threads<Larger>(tally.max));
  tally.total = across_threads<Plus>(tally.total);
  if (blocks > 1) {
    tally = from_each_block(tally, nothing, blocks);
    if (Op::NEEDS_MAX) tally.raise_max(across_lanes<Larger>(tally.max));
    tally.total = across_lanes<Plus>(tally.total);
  }
  float scale = op.scale(tally.total);
  if (Op::HAS_WEIGHT && job.scales && rank == 0 && threadIdx.x == 0) job.scales[row] = scale;

  bool weighted = Op::HAS_WEIGHT && job.w;
  auto answer = [&](auto word, auto w) {
    auto values = unpack<T>(word);
    for (int k = 0; k < sizeof(word) / sizeof(T); ++k) {
      values.v[k] = Op::template value<T>(values.v[k], tally.max);
      if (weighted) values.v[k] *= unpack<T>(w).v[k];
      values.v[k] *= scale;
    }
    return pack<T>(values);
  };
  if (has_loose) out[loose_at] = answer(loose, weighted ? job.w[loose_at] : loose);
  // __stcs tells L2 that the output will not be read soon, which leaves more room for w.
  auto w_for = [&](int p) {
    return weighted ? weights(job.w, first + int64_t(p) * WIDE<T>, job.cols) : uint4{};
  };
  for_each_pack_not_kept([&](int p, uint4 word) { __stcs(to + p, answer(word, w_for(p))); });
#pragma unroll 1
  for (int start = threadIdx.x; start < keep; start += 2 * blockDim.x) {
    uint4 w[2] = {};  // Two loads in flight here too.
#pragma unroll
    for (int k = 0, p = start; k < 2; ++k, p += blockDim.x)
      if (p < keep) w[k] = w_for(p);
#pragma unroll
    for (int k = 0, p = start; k < 2; ++k, p += blockDim.x)
      if (p < keep) __stcs(to + p, answer(kept[p], w[k]));
  }
}

template <class Op, class T>
cudaError_t start_long_rows(Op op, Rows<T> job, cudaStream_t stream) {
  constexpr auto KERNEL = long_rows<Op, T>;
  // At least two blocks share an SM, so that one reads while another adds up or writes. Each
  // leaves 2 KB for the reductions and for CUDA's own use.
  int most_bytes = ask_the_card(cudaDevAttrMaxSharedMemoryPerMultiprocessor) / 2 - 2048;
  int64_t packs = job.cols / WIDE<T>, sms = ask_the_card(cudaDevAttrMultiProcessorCount);
  // rms_norm waits for w as it writes, so it needs all an SM's threads. It gets them with
  // fewer, larger blocks, even if an eighth of the row must then come from L2 again.
  bool holds_2048 = ask_the_card(cudaDevAttrMaxThreadsPerMultiProcessor) >= 2048;
  unsigned most_threads = Op::HAS_WEIGHT && holds_2048 ? 1024 : 512;
  int64_t bytes_to_keep = (Op::HAS_WEIGHT ? 14 : 16) * packs;
  // A larger cluster waits longer for a place, so take the smallest that keeps a row. But
  // with too few rows for all the SMs, spread them out, down to 1,024 packs a block.
  unsigned blocks = 1;
  while (is_built_for_hopper<KERNEL>() && blocks < MOST_BLOCKS &&
         (bytes_to_keep > int64_t(blocks) * most_bytes ||
          (job.rows * blocks < sms && packs > blocks * 2048)))
    blocks *= 2;
  int64_t share = divide_up(packs, blocks * 8) * 8;  // Whole lines of 128 bytes.
  if (share > INT32_MAX / 2) return cudaErrorInvalidValue;
  int room = std::min<int64_t>(share, most_bytes / 16);
  // At about eight packs a thread, an SM runs out of threads and of shared memory together.
  unsigned each = job.rows * blocks < sms ? 2 : 8;
  unsigned threads = std::clamp(std::bit_ceil(unsigned(share / each)), 64u, most_threads);
  if (16 * room > 47 * 1024)  // For more than 48 KB in all, a kernel must ask.
    cudaFuncSetAttribute(KERNEL, cudaFuncAttributeMaxDynamicSharedMemorySize, most_bytes);
  return start_early<KERNEL>({dim3(job.rows * blocks), dim3(threads), 16ul * room, blocks},
                             stream, op, job, Sharing{blocks, share, room});
}

}  // namespace tuned
