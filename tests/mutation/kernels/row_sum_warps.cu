constexpr int WARPS = BLOCK / 32;

__global__ void row_sum_kernel(const T* x, T* out, int64_t rows, int64_t cols) {
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  const int64_t stride = int64_t(gridDim.x) * WARPS;
  for (int64_t row = int64_t(blockIdx.x) * WARPS + warp; row < rows; row += stride) {
    float sum = 0.0f;
    for (int64_t c = lane; c < cols; c += 32) sum += float(x[row * cols + c]);
    for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(0xffffffff, sum, step);
    if (lane == 0) out[row] = T(sum);
  }
}

void launch(const T* x, T* out, int64_t rows, int64_t cols, cudaStream_t stream) {
  const int64_t blocks = std::min<int64_t>((rows + WARPS - 1) / WARPS, 2048);
  row_sum_kernel<<<blocks, BLOCK, 0, stream>>>(x, out, rows, cols);
}
