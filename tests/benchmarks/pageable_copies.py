"""Count how often a kernel in a non-blocking stream reads old bytes, just after a cudaMemcpy from pageable memory."""

import subprocess

from card_program import built

PROGRAM = r"""
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
__global__ void look(const volatile char* last, char wanted, int* stale) { *stale += *last != wanted; }
int main() {
  char *device, *host = (char*)calloc(1 << 22, 1);
  int *stale, count;
  cudaStream_t apart;
  if (cudaMalloc(&device, 1 << 22) || cudaMalloc(&stale, sizeof(int))) return 1;
  cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking);
  for (int kib : {1, 16, 64, 256, 1024, 4096}) {
    int last = 1024 * kib - 1;
    cudaMemset(stale, 0, sizeof(int));
    for (char round = 1; round <= 100; ++round) {
      cudaDeviceSynchronize();
      host[last] = round;
      cudaMemcpy(device, host, last + 1, cudaMemcpyHostToDevice);
      look<<<1, 1, 0, apart>>>(device + last, round, stale);
    }
    cudaDeviceSynchronize();
    cudaMemcpy(&count, stale, sizeof count, cudaMemcpyDeviceToHost);
    printf("%d KiB: %d of 100\n", kib, count);
  }
}
"""

if __name__ == "__main__":
    with built(PROGRAM) as program:
        subprocess.run([program], check=True)
