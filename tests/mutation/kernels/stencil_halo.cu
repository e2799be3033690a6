__global__ void stencil_kernel(const T* x, T* out, int64_t cols) {
  __shared__ float window[BLOCK + 2];
  const int64_t row = blockIdx.x;
  for (int64_t base = 0; base < cols; base += BLOCK) {
    for (int k = threadIdx.x; k < BLOCK + 2; k += BLOCK) {
      const int64_t c = base + k - 1;
      window[k] = c >= 0 && c < cols ? float(x[row * cols + c]) : 0.0f;
    }
    __syncthreads();
    const int tid = threadIdx.x;
    if (base + tid < cols) out[row * cols + base + tid] = T(window[tid] + window[tid + 1] + window[tid + 2]);
    __syncthreads();
  }
}

void launch(const T* x, T* out, int64_t rows, int64_t cols, cudaStream_t stream) {
  const int64_t blocks = rows;
  stencil_kernel<<<blocks, BLOCK, 0, stream>>>(x, out, cols);
}
