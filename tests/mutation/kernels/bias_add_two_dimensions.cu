__global__ void bias_kernel(const T* x, const T* bias, T* out, int64_t rows, int64_t cols) {
  const int64_t c = int64_t(blockIdx.x) * BLOCK + threadIdx.x;
  if (c >= cols) return;
  const float shift = float(bias[c]);
  for (int64_t row = blockIdx.y; row < rows; row += gridDim.y) {
    out[row * cols + c] = T(float(x[row * cols + c]) + shift);
  }
}

void launch(const T* x, const T* bias, T* out, int64_t rows, int64_t cols, cudaStream_t stream) {
  const int64_t blocks = (cols + BLOCK - 1) / BLOCK;
  const int64_t down = std::min<int64_t>(rows, 65535);
  bias_kernel<<<dim3(blocks, down), BLOCK, 0, stream>>>(x, bias, out, rows, cols);
}
