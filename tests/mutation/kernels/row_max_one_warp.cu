__device__ float larger(float one, float other) {
  return one > other || one != one ? one : other;
}

__global__ void row_max_kernel(const T* x, T* out, int64_t rows, int64_t cols) {
  __shared__ float partial[32];
  const int lane = threadIdx.x;
  for (int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
    float largest = -INFINITY;
    for (int64_t c = lane; c < cols; c += 32) largest = larger(largest, float(x[row * cols + c]));
    partial[lane] = largest;
    __syncwarp();
    for (int step = 16; step > 0; step /= 2) {
      if (lane < step) partial[lane] = larger(partial[lane], partial[lane + step]);
      __syncwarp();
    }
    if (lane == 0) out[row] = T(partial[0]);
  }
}

void launch(const T* x, T* out, int64_t rows, int64_t cols, cudaStream_t stream) {
  const int64_t blocks = std::min<int64_t>(rows, 16 * BLOCK);
  row_max_kernel<<<blocks, 32, 0, stream>>>(x, out, rows, cols);
}
