__global__ void relu_kernel(const T* x, T* out, int64_t n) {
  const int64_t first = int64_t(blockIdx.x) * BLOCK + threadIdx.x;
  const int64_t stride = int64_t(gridDim.x) * BLOCK;
  for (int64_t i = first; i < n; i += stride) {
    const float value = float(x[i]);
    out[i] = T(0.0f > value ? 0.0f : value);
  }
}

void launch(const T* x, T* out, int64_t n, cudaStream_t stream) {
  const int64_t blocks = std::min<int64_t>((n + BLOCK - 1) / BLOCK, 1056);
  relu_kernel<<<blocks, BLOCK, 0, stream>>>(x, out, n);
}
