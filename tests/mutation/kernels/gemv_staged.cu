__global__ void gemv_kernel(const T* x, const T* v, T* out, int64_t rows, int64_t cols) {
  __shared__ float staged[BLOCK];
  const int tid = threadIdx.x;
  const int64_t row = int64_t(blockIdx.x) * BLOCK + tid;
  float whole = 0.0f;
  for (int64_t base = 0; base < cols; base += BLOCK) {
    float sum = 0.0f;
    if (base + tid < cols) staged[tid] = float(v[base + tid]);
    __syncthreads();
    const int64_t filled = cols - base > BLOCK ? BLOCK : cols - base;
    if (row < rows) {
      for (int k = 0; k < filled; ++k) sum += float(x[row * cols + base + k]) * staged[k];
    }
    whole += sum;
    __syncthreads();
  }
  if (row < rows) out[row] = T(whole);
}

void launch(const T* x, const T* v, T* out, int64_t rows, int64_t cols, cudaStream_t stream) {
  const int64_t blocks = (rows + BLOCK - 1) / BLOCK;
  gemv_kernel<<<blocks, BLOCK, 0, stream>>>(x, v, out, rows, cols);
}
