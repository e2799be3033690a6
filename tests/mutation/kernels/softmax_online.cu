constexpr int WARPS = BLOCK / 32;

__global__ void softmax_kernel(const T* x, T* out, int64_t rows, int64_t cols) {
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  const int64_t row = int64_t(blockIdx.x) * WARPS + warp;
  if (row >= rows) return;
  float largest = -FLT_MAX;
  float sum = 0.0f;
  for (int64_t c = lane; c < cols; c += 32) {
    const float value = float(x[row * cols + c]);
    const float next = fmaxf(largest, value);
    sum = sum * expf(largest - next) + expf(value - next);
    largest = next;
  }
  for (int step = 16; step > 0; step /= 2) {
    const float their_largest = __shfl_xor_sync(0xffffffff, largest, step);
    const float their_sum = __shfl_xor_sync(0xffffffff, sum, step);
    const float next = fmaxf(largest, their_largest);
    sum = sum * expf(largest - next) + their_sum * expf(their_largest - next);
    largest = next;
  }
  for (int64_t c = lane; c < cols; c += 32) out[row * cols + c] = T(expf(float(x[row * cols + c]) - largest) / sum);
}

void launch(const T* x, T* out, int64_t rows, int64_t cols, cudaStream_t stream) {
  const int64_t blocks = (rows + WARPS - 1) / WARPS;
  softmax_kernel<<<blocks, BLOCK, 0, stream>>>(x, out, rows, cols);
}
