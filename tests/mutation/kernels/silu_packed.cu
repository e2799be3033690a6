constexpr int WIDTH = 16 / sizeof(T);

struct alignas(16) Pack {
  T element[WIDTH];
};

__device__ float silu(float value) {
  return value / (1.0f + expf(-value));
}

__global__ void silu_kernel(const T* x, T* out, int64_t n) {
  const int64_t first = (int64_t(blockIdx.x) * BLOCK + threadIdx.x) * WIDTH;
  if (first + WIDTH - 1 < n) {
    Pack pack = *reinterpret_cast<const Pack*>(x + first);
    for (int k = 0; k < WIDTH; ++k) pack.element[k] = T(silu(float(pack.element[k])));
    *reinterpret_cast<Pack*>(out + first) = pack;
  } else {
    for (int64_t i = first; i < n; ++i) out[i] = T(silu(float(x[i])));
  }
}

void launch(const T* x, T* out, int64_t n, cudaStream_t stream) {
  const int64_t packs = (n + WIDTH - 1) / WIDTH;
  const int64_t blocks = (packs + BLOCK - 1) / BLOCK;
  silu_kernel<<<blocks, BLOCK, 0, stream>>>(x, out, n);
}
