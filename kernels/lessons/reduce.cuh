// Combine one float from each thread, and give every thread the result. All the threads of
// the warp or the block must make the call. Blocks are one row of whole warps.
#pragma once

__device__ inline float warp_sum(float v) {
  for (int gap = 16; gap > 0; gap /= 2) v += __shfl_xor_sync(0xffffffff, v, gap);
  return v;
}

__device__ inline float block_sum(float v) {
  __shared__ float of_warp[32];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  v = warp_sum(v);
  if (lane == 0) of_warp[warp] = v;
  __syncthreads();
  v = lane < blockDim.x / 32 ? of_warp[lane] : 0.0f;
  __syncthreads();  // Or a second call could overwrite what this one has yet to read.
  return warp_sum(v);
}

__device__ inline float warp_max(float v) {
  for (int gap = 16; gap > 0; gap /= 2) v = fmaxf(v, __shfl_xor_sync(0xffffffff, v, gap));
  return v;
}

__device__ inline float block_max(float v) {
  __shared__ float of_warp[32];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  v = warp_max(v);
  if (lane == 0) of_warp[warp] = v;
  __syncthreads();
  v = lane < blockDim.x / 32 ? of_warp[lane] : -INFINITY;
  __syncthreads();
  return warp_max(v);
}
