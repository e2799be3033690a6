// The shape of each launch of one token.
//
// The numbers come from tests/benchmarks/tune_token.py, which times whole tokens in a CUDA graph.
// They are a compromise between an H100 and an H200, between the shapes of Llama-3.2-1B and
// SmolLM2-135M, and between contexts of 128 and 4,096. None was tuned on any other GPU.
//
// These were tried as well, and gained Llama-3.2-1B 2% at most: prefetching the next matrix or
// the KV cache into L2, releasing the next kernel later, capping a kernel's registers, and
// giving every kernel the same split between L1 and shared memory.
#pragma once
#include <algorithm>
#include <numeric>

// What a matrix-vector product prefers: the packs of x for a thread, and the rows for a block.
struct Tuning {
  int packs_per_thread, rows;
};
constexpr bool IS_INT4 = WEIGHT_BITS == 4;
constexpr Tuning QKV_TUNING = Tuning{2, 8};
constexpr Tuning ATTENTION_OUT_TUNING = IS_INT4 ? Tuning{2, 16} : Tuning{2, 8};
constexpr Tuning MLP_UP_TUNING = IS_INT4 ? Tuning{2, 32} : Tuning{1, 16};
constexpr Tuning MLP_DOWN_TUNING = IS_INT4 ? Tuning{4, 4} : Tuning{2, 4};
constexpr Tuning LOGITS_TUNING = IS_INT4 ? Tuning{2, 16} : Tuning{1, 8};

// A block of `threads` threads computes `rows` rows.
struct Tile {
  int threads, rows;
};

constexpr Tile tile_for(int columns, Tuning tuning) {
  // A short row is spread over at least two warps, and a long one over at most 512 threads.
  int packs = columns / 8;
  int packs_per_thread = std::clamp(packs / 64, 1, tuning.packs_per_thread);
  int warps = (packs + 32 * packs_per_thread - 1) / (32 * packs_per_thread);
  int threads = std::min(32 * warps, 512);

  // A thread has registers for about 16 loads of weights, so long rows come in fewer.
  int steps = (packs + threads - 1) / threads;
  int rows_per_load = IS_INT4 ? 4 : 1;
  int rows = tuning.rows;
  while (steps * rows > 16 * rows_per_load && rows > std::max(rows_per_load, 2)) rows /= 2;
  return {threads, rows};
}

// What attention prefers: the heads and the threads for a block, the tokens that a thread holds
// at a time, and about how many blocks a long context should get.
struct AttentionTuning {
  int heads, threads, tokens_per_thread, blocks;
};
// At a context of 32,768, two heads save a fifth of a token's time. Four save no more than two.
constexpr AttentionTuning ATTENTION_TUNING{2, 256, 4, 256};

// A block computes `heads` heads, and up to `splits` blocks share their context.
struct AttentionGrid {
  int heads, splits;
};

constexpr AttentionGrid grid_for(AttentionTuning tuning) {
  // A block's heads must belong to one group, and it needs a thread for each of their elements.
  int heads = std::gcd(HEADS / KV_HEADS, std::min(tuning.heads, tuning.threads / HEAD_DIM));
  return {heads, std::clamp(tuning.blocks / (HEADS / heads), 1, 16)};
}
