__device__ float block_sum(float value) {
  __shared__ float partial[BLOCK];
  const int tid = threadIdx.x;
  partial[tid] = value;
  __syncthreads();
  for (int step = BLOCK / 2; step > 0; step /= 2) {
    if (tid < step) partial[tid] += partial[tid + step];
    __syncthreads();
  }
  const float whole = partial[0];
  __syncthreads();
  return whole;
}

__global__ void norm_kernel(const T* x, const T* w, const T* bias, T* out, int64_t rows, int64_t cols) {
  for (int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
    float sum = 0.0f;
    float squares = 0.0f;
    for (int64_t c = threadIdx.x; c < cols; c += BLOCK) sum += float(x[row * cols + c]);
    const float mean = block_sum(sum) / cols;
    for (int64_t c = threadIdx.x; c < cols; c += BLOCK) {
      const float value = float(x[row * cols + c]) - mean;
      squares += value * value;
    }
    const float scale = rsqrtf(block_sum(squares) / cols + 1e-5f);
    for (int64_t c = threadIdx.x; c < cols; c += BLOCK) {
      out[row * cols + c] = T((float(x[row * cols + c]) - mean) * scale * float(w[c]) + float(bias[c]));
    }
  }
}

void launch(const T* x, const T* w, const T* bias, T* out, int64_t rows, int64_t cols, cudaStream_t stream) {
  const int64_t blocks = std::min<int64_t>(rows, 264);
  norm_kernel<<<blocks, BLOCK, 0, stream>>>(x, w, bias, out, rows, cols);
}
