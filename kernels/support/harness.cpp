// The child process in which the checker tries a kernel on a real GPU. It is linked to the kernel's own host code, and
// talks to devices/real/harness.py over the socket that its argument names.
#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>

#include <vector>

#include "launcher.cuh"

extern "C" int bif_launch(const bif_support::Call*);

namespace {

// A request is followed by `bytes` bytes, which hold the call's arrays. So is a reply whose stage is DONE.
struct Request {
  bif_support::Call call;
  int64_t bytes;
  int64_t pointers;  // A bit for each of the call's values that is an offset into those bytes.
};
enum Stage : int32_t { DONE, SETTING_UP, LAUNCHING, RUNNING };
struct Reply {
  Stage stage;
  int32_t status;
  char text[248];
};

FILE *requests, *replies;

void reply(Stage stage, int status) {
  Reply own{stage, status, {}};
  snprintf(own.text, sizeof own.text, "%s", cudaGetErrorString(cudaError_t(status)));
  fwrite(&own, sizeof own, 1, replies);
  fflush(replies);
}

void require(int status, Stage stage) {
  if (status == cudaSuccess) return;
  reply(stage, status);
  exit(1);
}

void serve(Request request) {
  std::vector<char> staging(request.bytes);
  if (!fread(staging.data(), request.bytes, 1, requests)) exit(1);
  char* arena;
  require(cudaMalloc(&arena, request.bytes), SETTING_UP);
  require(cudaMemcpy(arena, staging.data(), request.bytes, cudaMemcpyHostToDevice), SETTING_UP);
  require(cudaDeviceSynchronize(), SETTING_UP);  // The host code may launch in a stream that does not wait for the copy.
  for (int at = 0; at < 32; ++at)
    if (request.pointers >> at & 1) request.call.values[at].whole += reinterpret_cast<int64_t>(arena);
  require(bif_launch(&request.call), LAUNCHING);
  require(cudaDeviceSynchronize(), RUNNING);
  require(cudaMemcpy(staging.data(), arena, request.bytes, cudaMemcpyDeviceToHost), RUNNING);
  cudaFree(arena);
  reply(DONE, cudaSuccess);
  fwrite(staging.data(), request.bytes, 1, replies);
  fflush(replies);
}

}  // namespace

int main(int, char** arguments) {
  requests = fdopen(atoi(arguments[1]), "rb");
  replies = fdopen(atoi(arguments[1]), "wb");
  require(cudaFree(nullptr), SETTING_UP);  // This opens the GPU.
  reply(DONE, cudaSuccess);
  for (Request request; fread(&request, sizeof request, 1, requests);) serve(request);
}
