__global__ void add_kernel(const T* a, const T* b, T* out, int64_t n) {
  const int64_t i = int64_t(blockIdx.x) * BLOCK + threadIdx.x;
  if (i < n) out[i] = T(float(a[i]) + float(b[i]));
}

__global__ void clamp_kernel(T* out, int64_t n) {
  const int64_t i = int64_t(blockIdx.x) * BLOCK + threadIdx.x;
  if (i >= n) return;
  if (0.0f > float(out[i])) out[i] = T(0.0f);
}

void launch(const T* a, const T* b, T* out, int64_t n, cudaStream_t stream) {
  const int64_t blocks = (n + BLOCK - 1) / BLOCK;
  cudaStream_t side;
  cudaEvent_t added, clamped;
  cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
  cudaEventCreateWithFlags(&added, cudaEventDisableTiming);
  cudaEventCreateWithFlags(&clamped, cudaEventDisableTiming);
  add_kernel<<<blocks, BLOCK, 0, stream>>>(a, b, out, n);
  cudaEventRecord(added, stream);
  cudaStreamWaitEvent(side, added, 0);
  clamp_kernel<<<blocks, BLOCK, 0, side>>>(out, n);
  cudaEventRecord(clamped, side);
  cudaStreamWaitEvent(stream, clamped, 0);
  cudaEventDestroy(added);
  cudaEventDestroy(clamped);
  cudaStreamDestroy(side);
}
