constexpr int EACH = 8;
constexpr int TILE = EACH * BLOCK;

__global__ void copy_small(const T* x, T* out, int64_t n) {
  const int64_t i = int64_t(blockIdx.x) * BLOCK + threadIdx.x;
  if (i >= n) return;
  out[i] = x[i];
}

__global__ void copy_large(const T* x, T* out, int64_t n) {
  const int64_t first = int64_t(blockIdx.x) * TILE + threadIdx.x;
  for (int k = 0; k < EACH; ++k) {
    const int64_t i = first + k * BLOCK;
    if (i < n) out[i] = x[i];
  }
}

void start_large(const T* x, T* out, int64_t n, cudaStream_t stream) {
  const int64_t blocks = (n + TILE - 1) / TILE;
  copy_large<<<blocks, BLOCK, 0, stream>>>(x, out, n);
}

void launch(const T* x, T* out, int64_t n, cudaStream_t stream) {
  if (n > 1000000) return start_large(x, out, n, stream);
  const int64_t blocks = (n + BLOCK - 1) / BLOCK;
  copy_small<<<blocks, BLOCK, 0, stream>>>(x, out, n);
}
