constexpr int MOST_BLOCKS = 120;

__device__ float partials[MOST_BLOCKS];
__device__ unsigned finished = 0;

__global__ void sum_kernel(const T* x, float* out, int64_t n) {
  __shared__ float partial[BLOCK];
  const int tid = threadIdx.x;
  const int blocks = gridDim.x;
  const int64_t stride = int64_t(blocks) * BLOCK;
  float sum = 0.0f;
  for (int64_t i = int64_t(blockIdx.x) * BLOCK + tid; i < n; i += stride) sum += float(x[i]);
  partial[tid] = sum;
  __syncthreads();
  if (tid != 0) return;
  for (int k = 1; k < BLOCK; ++k) sum += partial[k];
  partials[blockIdx.x] = sum;
  __threadfence();
  if (atomicAdd(&finished, 1u) == blocks - 1) {
    __threadfence();
    float whole = 0.0f;
    for (int k = 0; k < blocks; ++k) whole += partials[k];
    out[0] = whole;
    finished = 0;
  }
}

void launch(const T* x, float* out, int64_t n, cudaStream_t stream) {
  const int64_t blocks = std::min<int64_t>((n + BLOCK - 1) / BLOCK, MOST_BLOCKS);
  sum_kernel<<<blocks, BLOCK, 0, stream>>>(x, out, n);
}
