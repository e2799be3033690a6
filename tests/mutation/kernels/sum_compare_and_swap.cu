__device__ void add_to(float* address, float value) {
  int* bits = reinterpret_cast<int*>(address);
  int seen = *bits, assumed;
  do {
    assumed = seen;
    seen = atomicCAS(bits, assumed, __float_as_int(__int_as_float(assumed) + value));
  } while (seen != assumed);
}

__global__ void sum_kernel(const T* x, float* out, int64_t n) {
  __shared__ float of_block;
  const int tid = threadIdx.x;
  const int64_t stride = int64_t(gridDim.x) * BLOCK;
  if (tid == 0) of_block = 0.0f;
  __syncthreads();
  float sum = 0.0f;
  for (int64_t i = int64_t(blockIdx.x) * BLOCK + tid; i < n; i += stride) sum += float(x[i]);
  for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(0xffffffff, sum, step);
  if (tid % 32 == 0) atomicAdd(&of_block, sum);
  __syncthreads();
  if (tid == 0) add_to(out, of_block);
}

void launch(const T* x, float* out, int64_t n, cudaStream_t stream) {
  const int64_t blocks = std::min<int64_t>((n + BLOCK - 1) / BLOCK, 48);
  sum_kernel<<<blocks, BLOCK, 0, stream>>>(x, out, n);
}
