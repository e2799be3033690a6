__global__ void gate_kernel(const T* x, T* out, int64_t rows, int64_t cols) {
  const int64_t i = int64_t(blockIdx.x) * BLOCK + threadIdx.x;
  if (i >= rows * cols) return;
  const int64_t row = i / cols;
  const int64_t c = i % cols;
  const float gate = float(x[2 * row * cols + c]);
  const float up = float(x[2 * row * cols + cols + c]);
  out[i] = T(gate / (1.0f + expf(-gate)) * up);
}

void launch(const T* x, T* out, int64_t rows, int64_t cols, cudaStream_t stream) {
  const int64_t n = rows * cols;
  const int64_t blocks = (n + BLOCK - 1) / BLOCK;
  gate_kernel<<<blocks, BLOCK, 0, stream>>>(x, out, rows, cols);
}
