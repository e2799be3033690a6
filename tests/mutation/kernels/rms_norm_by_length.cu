constexpr int WARPS = BLOCK / 32;
constexpr int LONGEST_KEPT = 8192;

__device__ float block_sum(float value) {
  __shared__ float of_warp[WARPS];
  for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(0xffffffff, value, step);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  float whole = 0.0f;
  for (int k = 0; k < WARPS; ++k) whole += of_warp[k];
  return whole;
}

__global__ void norm_small(const T* x, const T* w, T* out, int64_t cols) {
  extern __shared__ float kept[];
  const int64_t row = blockIdx.x;
  float sum = 0.0f;
  for (int64_t c = threadIdx.x; c < cols; c += BLOCK) {
    kept[c] = float(x[row * cols + c]);
    sum += kept[c] * kept[c];
  }
  const float scale = rsqrtf(block_sum(sum) / cols + 1e-6f);
  for (int64_t c = threadIdx.x; c < cols; c += BLOCK) out[row * cols + c] = T(kept[c] * scale * float(w[c]));
}

__global__ void norm_large(const T* x, const T* w, T* out, int64_t cols) {
  const int64_t row = blockIdx.x;
  float sum = 0.0f;
  for (int64_t c = threadIdx.x; c < cols; c += BLOCK) {
    const float value = float(x[row * cols + c]);
    sum += value * value;
  }
  const float scale = rsqrtf(block_sum(sum) / cols + 1e-6f);
  for (int64_t c = threadIdx.x; c < cols; c += BLOCK) {
    out[row * cols + c] = T(float(x[row * cols + c]) * scale * float(w[c]));
  }
}

void launch(const T* x, const T* w, T* out, int64_t rows, int64_t cols, cudaStream_t stream) {
  const int64_t blocks = rows;
  const size_t shared_bytes = cols * sizeof(float);
  if (cols > LONGEST_KEPT) {
    norm_large<<<blocks, BLOCK, 0, stream>>>(x, w, out, cols);
  } else {
    norm_small<<<blocks, BLOCK, shared_bytes, stream>>>(x, w, out, cols);
  }
}
