__global__ void sum_kernel(const T* x, float* out, int64_t n) {
  __shared__ float partial[BLOCK];
  const int tid = threadIdx.x;
  const int64_t i = int64_t(blockIdx.x) * BLOCK + tid;
  partial[tid] = i < n ? float(x[i]) : 0.0f;
  __syncthreads();
  for (int step = BLOCK / 2; step > 0; step /= 2) {
    if (tid < step) partial[tid] += partial[tid + step];
    __syncthreads();
  }
  if (tid == 0) atomicAdd(&out[0], partial[0]);
}

void launch(const T* x, float* out, int64_t n, cudaStream_t stream) {
  const int64_t blocks = (n + BLOCK - 1) / BLOCK;
  sum_kernel<<<blocks, BLOCK, 0, stream>>>(x, out, n);
}
