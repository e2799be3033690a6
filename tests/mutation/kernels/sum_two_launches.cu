constexpr int WARPS = BLOCK / 32;

__device__ float warp_sum(float value) {
  for (int step = 16; step > 0; step /= 2) value += __shfl_down_sync(0xffffffff, value, step);
  return value;
}

__global__ void partial_kernel(const T* x, float* partials, int64_t n) {
  __shared__ float of_warp[WARPS];
  const int tid = threadIdx.x;
  const int64_t stride = int64_t(gridDim.x) * BLOCK;
  float sum = 0.0f;
  for (int64_t i = int64_t(blockIdx.x) * BLOCK + tid; i < n; i += stride) sum += float(x[i]);
  sum = warp_sum(sum);
  if (tid % 32 == 0) of_warp[tid / 32] = sum;
  __syncthreads();
  sum = warp_sum(tid < WARPS ? of_warp[tid] : 0.0f);
  if (tid == 0) partials[blockIdx.x] = sum;
}

__global__ void final_kernel(const float* partials, float* out, int64_t filled) {
  float sum = 0.0f;
  for (int64_t i = threadIdx.x; i < filled; i += 32) sum += partials[i];
  sum = warp_sum(sum);
  if (threadIdx.x == 0) out[0] = sum;
}

void launch(const T* x, float* out, int64_t n, cudaStream_t stream) {
  const int64_t blocks = std::min<int64_t>((n + BLOCK - 1) / BLOCK, 528);
  float* partials;
  cudaMallocAsync(&partials, 528 * sizeof(float), stream);
  partial_kernel<<<blocks, BLOCK, 0, stream>>>(x, partials, n);
  final_kernel<<<1, 32, 0, stream>>>(partials, out, blocks);
  cudaFreeAsync(partials, stream);
}
