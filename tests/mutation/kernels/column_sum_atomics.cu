constexpr int BAND = 16;

__global__ void column_kernel(const T* x, float* out, int64_t rows, int64_t cols) {
  const int64_t top = int64_t(blockIdx.x) * BAND;
  for (int64_t c = threadIdx.x; c < cols; c += BLOCK) {
    float sum = 0.0f;
    for (int64_t row = top; row < top + BAND && row < rows; ++row) sum += float(x[row * cols + c]);
    atomicAdd(&out[c], sum);
  }
}

void launch(const T* x, float* out, int64_t rows, int64_t cols, cudaStream_t stream) {
  const int64_t blocks = (rows + BAND - 1) / BAND;
  cudaMemsetAsync(out, 0, cols * sizeof(float), stream);
  column_kernel<<<blocks, BLOCK, 0, stream>>>(x, out, rows, cols);
}
