// What the kernels of one token share.
//
// The model's sizes are compile-time constants, which are defined ahead of each kernel:
//
//   WIDTH       Elements in the hidden state, which each layer reads and adds to.
//   MLP_WIDTH   Elements in the middle of a layer's MLP.
//   HEADS       Query heads. Each group of HEADS / KV_HEADS shares its keys and values.
//   KV_HEADS    Key and value heads.
//   HEAD_DIM    Elements in one head.
//   VOCAB       Tokens in the vocabulary.
//   MAX_CONTEXT Tokens that the KV cache has room for.
//   EPS         RMSNorm's epsilon.
//   WEIGHT_BITS 16 for bf16 weights, and 4 for int4.
#pragma once
#include <cuda_bf16.h>

#include "tuned/launcher.cuh"  // Programmatic dependent launch.

using bf16 = __nv_bfloat16;
using tuned::ceil_div;
using tuned::launch_with_pdl;
using tuned::wait_for_previous_kernel;

constexpr int PACK = 8;  // The bf16 elements in one 128-bit load.

// Lets the next kernel start as soon as there is room for its blocks. That is safe here,
// because we know the next kernel: it reads nothing of ours before it has waited for us.
__device__ inline void release_next_kernel() {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
#ifdef NO_EARLY_LOADS  // An experiment, which shows what loading before the wait is worth.
  wait_for_previous_kernel();
#endif
}

__device__ inline uint4 load_pack(const bf16* array, int pack) {
  return reinterpret_cast<const uint4*>(array)[pack];
}

struct Floats {
  float v[PACK];
};

// A bf16 is the upper half of a float, so each 32-bit word of a pack holds two floats' halves.
__device__ inline Floats unpack(uint4 pack) {
  unsigned words[4] = {pack.x, pack.y, pack.z, pack.w};
  Floats floats;
  for (int k = 0; k < 4; ++k) {
    floats.v[2 * k] = __uint_as_float(words[k] << 16);
    floats.v[2 * k + 1] = __uint_as_float(words[k] & 0xffff0000);
  }
  return floats;
}

__device__ inline float dot(Floats a, Floats b) {
  float sum = 0.0f;
  for (int k = 0; k < PACK; ++k) sum += a.v[k] * b.v[k];
  return sum;
}

// Sums over each group of `lanes` neighbouring lanes. Every lane gets its group's sum.
__device__ inline float warp_sum(float value, int lanes = 32) {
  for (int offset = lanes / 2; offset > 0; offset /= 2)
    value += __shfl_xor_sync(0xffffffff, value, offset);
  return value;
}
