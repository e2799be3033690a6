// The checker's child process on a real GPU. It reads cases from the file "cases", and appends each one's
// arrays, as the kernel left them, to "results". Guard bytes round each array show a stray write.
#pragma once
#include <stdio.h>
#include <stdlib.h>

#include "launcher.cuh"

extern "C" int bif_launch(const bif_support::Call*);

namespace bif_support {

// A case is this record, and then the bytes of its arrays and their guards. devices/real/harness.py writes it.
struct Case {
  Call call;
  int64_t bytes, pointers;  // `pointers` has a bit for each value that is an offset into those bytes.
};

inline void bif_require(int status, const char* stage) {
  if (status == cudaSuccess) return;
  fprintf(stderr, "%s %d %s\n", stage, status, cudaGetErrorString(cudaError_t(status)));
  exit(1);
}

inline int bif_run_cases() {
  FILE *cases = fopen("cases", "rb"), *results = fopen("results", "wb");
  for (Case c; fread(&c, sizeof c, 1, cases) == 1;) {
    char *staging = static_cast<char*>(malloc(c.bytes)), *arena;
    bif_require(staging && fread(staging, c.bytes, 1, cases) ? cudaSuccess : cudaErrorMemoryAllocation, "BIF_NO_GPU");
    bif_require(cudaMalloc(&arena, c.bytes), "BIF_NO_GPU");
    bif_require(cudaMemcpy(arena, staging, c.bytes, cudaMemcpyHostToDevice), "BIF_NO_GPU");
    for (int at = 0; at < 32; ++at)
      if (c.pointers >> at & 1) c.call.values[at].whole += reinterpret_cast<int64_t>(arena);
    bif_require(bif_launch(&c.call), "BIF_REFUSED");
    bif_require(cudaDeviceSynchronize(), "BIF_CUDA_ERROR");
    bif_require(cudaMemcpy(staging, arena, c.bytes, cudaMemcpyDeviceToHost), "BIF_CUDA_ERROR");
    bif_require(fwrite(staging, c.bytes, 1, results) && !fflush(results) ? cudaSuccess : cudaErrorOperatingSystem, "BIF_NO_GPU");
    cudaFree(arena), free(staging);
  }
  return 0;
}

}  // namespace bif_support

int main() { return bif_support::bif_run_cases(); }
