constexpr int SIDE = 32;
constexpr int LINES = BLOCK / SIDE;

__global__ void transpose_kernel(const T* x, T* out, int64_t rows, int64_t cols) {
  __shared__ T tile[SIDE][SIDE + 1];
  const int lane = threadIdx.x;
  const int64_t left = int64_t(blockIdx.x) * SIDE;
  const int64_t stride = int64_t(gridDim.y) * SIDE;
  for (int64_t top = int64_t(blockIdx.y) * SIDE; top < rows; top += stride) {
    for (int k = threadIdx.y; k < SIDE; k += LINES) {
      if (top + k < rows && left + lane < cols) tile[k][lane] = x[(top + k) * cols + left + lane];
    }
    __syncthreads();
    for (int k = threadIdx.y; k < SIDE; k += LINES) {
      if (left + k < cols && top + lane < rows) out[(left + k) * rows + top + lane] = tile[lane][k];
    }
    __syncthreads();
  }
}

void launch(const T* x, T* out, int64_t rows, int64_t cols, cudaStream_t stream) {
  const int64_t blocks = (cols + SIDE - 1) / SIDE;
  const int64_t down = std::min<int64_t>((rows + SIDE - 1) / SIDE, 512);
  transpose_kernel<<<dim3(blocks, down), dim3(SIDE, LINES), 0, stream>>>(x, out, rows, cols);
}
