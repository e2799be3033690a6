__global__ void scan_kernel(const T* x, T* out, int64_t cols) {
  extern __shared__ float scanned[];
  const int tid = threadIdx.x;
  const int64_t row = blockIdx.x;
  float carry = 0.0f;
  for (int64_t base = 0; base < cols; base += BLOCK) {
    const int64_t c = base + tid;
    scanned[tid] = c < cols ? float(x[row * cols + c]) : 0.0f;
    __syncthreads();
    for (int step = 1; step < BLOCK; step *= 2) {
      const float earlier = tid >= step ? scanned[tid - step] : 0.0f;
      __syncthreads();
      scanned[tid] += earlier;
      __syncthreads();
    }
    if (c < cols) out[row * cols + c] = T(carry + scanned[tid]);
    carry += scanned[BLOCK - 1];
    __syncthreads();
  }
}

void launch(const T* x, T* out, int64_t rows, int64_t cols, cudaStream_t stream) {
  const int64_t blocks = rows;
  const size_t shared_bytes = BLOCK * sizeof(float);
  scan_kernel<<<blocks, BLOCK, shared_bytes, stream>>>(x, out, cols);
}
