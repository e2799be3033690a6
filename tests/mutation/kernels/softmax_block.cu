constexpr int WARPS = BLOCK / 32;

__global__ void softmax_kernel(const T* x, T* out, int64_t cols) {
  __shared__ float of_warp[WARPS];
  const int tid = threadIdx.x;
  const int64_t row = blockIdx.x;
  float largest = -FLT_MAX;
  for (int64_t c = tid; c < cols; c += BLOCK) largest = fmaxf(largest, float(x[row * cols + c]));
  for (int step = 16; step > 0; step /= 2) largest = fmaxf(largest, __shfl_xor_sync(0xffffffff, largest, step));
  if (tid % 32 == 0) of_warp[tid / 32] = largest;
  __syncthreads();
  for (int k = 0; k < WARPS; ++k) largest = fmaxf(largest, of_warp[k]);
  __syncthreads();
  float sum = 0.0f;
  for (int64_t c = tid; c < cols; c += BLOCK) sum += expf(float(x[row * cols + c]) - largest);
  for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(0xffffffff, sum, step);
  if (tid % 32 == 0) of_warp[tid / 32] = sum;
  __syncthreads();
  float whole = 0.0f;
  for (int k = 0; k < WARPS; ++k) whole += of_warp[k];
  for (int64_t c = tid; c < cols; c += BLOCK) out[row * cols + c] = T(expf(float(x[row * cols + c]) - largest) / whole);
}

void launch(const T* x, T* out, int64_t rows, int64_t cols, cudaStream_t stream) {
  const int64_t blocks = rows;
  softmax_kernel<<<blocks, BLOCK, 0, stream>>>(x, out, cols);
}
