// Consecutive tokens of one head's KV cache, held in the registers of a block.
//
// Neighbouring lanes share one token, and each takes 8 elements of its key and of its value.
#pragma once
#include "llama/partial_softmax.cuh"

__device__ inline int pack_in_head() { return threadIdx.x % LANES_PER_TOKEN; }

template <int THREADS, int TOKENS_PER_THREAD> struct CacheTile {
  static constexpr int TOKENS = THREADS / LANES_PER_TOKEN * TOKENS_PER_THREAD;
  int start;  // The tile's first token.
  uint4 key[TOKENS_PER_THREAD] = {}, value[TOKENS_PER_THREAD] = {};

  __device__ explicit CacheTile(int start) : start(start) {}

  // The place in the context of this thread's token t.
  __device__ int token(int t) const {
    return start + t * (THREADS / LANES_PER_TOKEN) + threadIdx.x / LANES_PER_TOKEN;
  }

  // Loads those of the tile's tokens that lie in [from, to).
  __device__ void load(const bf16* keys, const bf16* values, int from, int to) {
    for (int t = 0; t < TOKENS_PER_THREAD; ++t) {
      if (token(t) < from || token(t) >= to) continue;
      key[t] = load_pack(keys + token(t) * HEAD_DIM, pack_in_head());
      value[t] = load_pack(values + token(t) * HEAD_DIM, pack_in_head());
    }
  }

  // One step of the online softmax, for one head.
  __device__ void add_to(RunningPartial& running, Floats query, int context) const {
    float scores[TOKENS_PER_THREAD];
    float new_max = running.max;
    for (int t = 0; t < TOKENS_PER_THREAD; ++t) {
      scores[t] = warp_sum(dot(query, unpack(key[t])), LANES_PER_TOKEN) * rsqrtf(HEAD_DIM);
      if (token(t) >= context) scores[t] = -INFINITY;  // Its weight is 0.
      new_max = fmaxf(new_max, scores[t]);
    }
    running.raise_max(new_max);
    for (int t = 0; t < TOKENS_PER_THREAD; ++t) running.add(scores[t], unpack(value[t]));
  }
};
