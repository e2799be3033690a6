__global__ void add_kernel(const T* a, const T* b, T* out, int64_t n) {
  const int64_t i = int64_t(blockIdx.x) * BLOCK + threadIdx.x;
  if (i < n) out[i] = T(float(a[i]) + float(b[i]));
}

void launch(const T* a, const T* b, T* out, int64_t n, cudaStream_t stream) {
  const int64_t blocks = (n + BLOCK - 1) / BLOCK;
  add_kernel<<<blocks, BLOCK, 0, stream>>>(a, b, out, n);
}
