// Grouped-query attention of one token over the KV cache.
//
// A block computes a few heads that share their keys and values, and loads those only once.
// In one iteration it takes TILE tokens of the context, with an online softmax.
//
// One block takes all of a short context. That would leave most SMs idle on a long one,
// so up to SPLITS blocks share it, and the last to finish merges their results. This is
// known as Flash-Decoding (Dao, Haziza, Massa and Sizov, 2023).
#include "llama/cache_tile.cuh"
#include "llama/tuning.h"

// Whether every other block of these heads has stored its partial result.
__device__ bool is_last_block(int* finished, int blocks) {
  __shared__ bool is_last;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();  // Our stores become visible before our count does.
    is_last = atomicAdd(finished, 1) == blocks - 1;
    __threadfence();
    if (is_last) *finished = 0;  // Ready for the next launch.
  }
  __syncthreads();
  return is_last;
}

template <int BLOCK_HEADS, int THREADS, int TOKENS_PER_THREAD, int SPLITS>
__global__ void __launch_bounds__(THREADS)
    attention(const bf16* query, const bf16* keys, const bf16* values, const int* position,
              Partial* partials, int* finished, bf16* attended) {
  constexpr int TILE = CacheTile<THREADS, TOKENS_PER_THREAD>::TOKENS;
  release_next_kernel();
  int first_head = blockIdx.x * BLOCK_HEADS, split = blockIdx.y;
  int newest = *position, context = newest + 1;
  int splits = min(SPLITS, (context + TILE - 1) / TILE);
  if (split >= splits) return;
  size_t kv_head = first_head / (HEADS / KV_HEADS);
  keys += kv_head * MAX_CONTEXT * HEAD_DIM;
  values += kv_head * MAX_CONTEXT * HEAD_DIM;

  // Only the newest token's key and value are still being written, so the rest of the first
  // tile can be loaded before the wait.
  CacheTile<THREADS, TOKENS_PER_THREAD> tile(split * TILE);
  tile.load(keys, values, 0, newest);
  wait_for_previous_kernel();
  tile.load(keys, values, newest, context);

  Floats queries[BLOCK_HEADS];
  RunningPartial running[BLOCK_HEADS];
  for (int h = 0; h < BLOCK_HEADS; ++h)
    queries[h] = unpack(load_pack(query + (first_head + h) * HEAD_DIM, pack_in_head()));
  while (tile.start < context) {
#pragma unroll
    for (int h = 0; h < BLOCK_HEADS; ++h) tile.add_to(running[h], queries[h], context);
    tile.start += SPLITS * TILE;
    tile.load(keys, values, 0, context);
  }

  // Merge the warps. From here on, each of the first threads takes one element of one head.
  __shared__ Partial warp_partials[BLOCK_HEADS][THREADS / 32];
  for (int h = 0; h < BLOCK_HEADS; ++h)
    running[h].merge_warp_into(warp_partials[h][threadIdx.x / 32]);
  __syncthreads();
  int h = threadIdx.x / HEAD_DIM, element = threadIdx.x % HEAD_DIM;
  bool has_element = h < BLOCK_HEADS;
  Element result;
  if (has_element) result = merge<THREADS / 32>(warp_partials[h], THREADS / 32, element);

  if (splits > 1) {  // Merge the blocks.
    partials += (first_head + h) * SPLITS;
    if (has_element) partials[split].weighted[element] = result.weighted;
    if (has_element && element == 0) {
      partials[split].max = result.max;
      partials[split].sum = result.sum;
    }
    if (!is_last_block(finished + first_head, splits)) return;
    if (has_element) result = merge<SPLITS>(partials, splits, element);
  }
  if (has_element)
    attended[first_head * HEAD_DIM + threadIdx.x] = __float2bfloat16(result.weighted / result.sum);
}

// `partials` has room for 32 results of each head. `finished` starts as a zero for each head.
extern "C" int launch_attention(const bf16* query, const bf16* keys, const bf16* values,
                                const int* position, Partial* partials, int* finished,
                                bf16* attended, cudaStream_t stream) {
  constexpr AttentionGrid GRID = grid_for(ATTENTION_TUNING);
  constexpr int THREADS = ATTENTION_TUNING.threads, TOKENS = ATTENTION_TUNING.tokens_per_thread;
  return launch_with_pdl<attention<GRID.heads, THREADS, TOKENS, GRID.splits>>(
      {dim3(HEADS / GRID.heads, GRID.splits), THREADS}, stream, query, keys, values, position,
      partials, finished, attended);
}
