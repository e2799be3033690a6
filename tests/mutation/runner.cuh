// Runs cases on a GPU, and compares their outputs with the answers that card.py has written.
//
// Usage: PROGRAM guarded|exact PLAN. Each line of the plan has a case's name, and then its problems' files. It prints
// "@ NAME right" or "@ NAME wrong WHY" for each, and stops after a case that has killed the CUDA context.
// Those lines go to stderr, so that they never land in the middle of one of compute-sanitizer's.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace runner {

using Call = void (*)(void* const* arrays, const int64_t* sizes, cudaStream_t stream);

// A problem's file holds this, then each input, and then the answer as floats.
struct Header {
  int64_t inputs, input_bytes[3], sizes[2], outputs, out_type, starts_at_zero;
  double relative, absolute;
};
enum { F32, F16, BF16 };

// Guarded arrays lie in the middle of one allocation, between bytes that read as NaN. Most stray accesses then spare
// the context, which is slow to make again. compute-sanitizer needs each array to be an allocation of its own.
constexpr size_t ARENA = size_t(256) << 20, GUARD = 64 << 10;
constexpr int POISON = 0xff;
char* arena;
cudaStream_t stream;

// A failure of the runner's own is never a verdict on a case.
void must(cudaError_t status) {
  if (status == cudaSuccess) return;
  fprintf(stderr, "The runner failed: %s\n", cudaGetErrorString(status));
  exit(2);
}

// Holds the stream back, so that work on another stream overtakes it unless an event forbids that.
__global__ void dawdle() { __nanosleep(200000); }

float element(const char* bytes, int64_t type, int64_t at) {
  if (type == F16) return float(reinterpret_cast<const __half*>(bytes)[at]);
  if (type == BF16) return float(reinterpret_cast<const __nv_bfloat16*>(bytes)[at]);
  return reinterpret_cast<const float*>(bytes)[at];
}

std::string compare(const Header& header, const std::vector<char>& got, size_t guard, const std::vector<float>& want) {
  for (size_t at = 0; at < guard; ++at)
    if (got[at] != char(POISON) || got[got.size() - 1 - at] != char(POISON)) return "it wrote outside the output";
  for (int64_t at = 0; at < header.outputs; ++at) {
    float value = element(got.data() + guard, header.out_type, at);
    if (!(std::fabs(value - want[at]) <= header.relative * std::fabs(want[at]) + header.absolute))
      return "element " + std::to_string(at) + " is " + std::to_string(value) + ", not " + std::to_string(want[at]);
  }
  return "";
}

// What went wrong, or "" if nothing did.
std::string solve(Call call, const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  auto read = [&](void* to, size_t bytes) {
    if (!file.read(static_cast<char*>(to), bytes)) must(cudaErrorFileNotFound);
  };
  Header header;
  read(&header, sizeof header);
  size_t guard = arena ? GUARD : 0, used = ARENA / 4;
  std::vector<void*> arrays;
  auto allocate = [&](size_t bytes) {
    char* array;
    if (arena) {
      array = arena + used + guard;
      used += (bytes + 2 * guard + 511) / 512 * 512;
    } else {
      must(cudaMalloc(&array, bytes));
    }
    must(cudaMemsetAsync(array - guard, POISON, bytes + 2 * guard, stream));
    arrays.push_back(array);
    return array;
  };
  std::vector<char> inputs[3];
  for (int k = 0; k < header.inputs; ++k) {
    size_t bytes = header.input_bytes[k];
    inputs[k].resize(bytes);
    read(inputs[k].data(), bytes);
    must(cudaMemcpyAsync(allocate(bytes), inputs[k].data(), bytes, cudaMemcpyHostToDevice, stream));
  }
  std::vector<float> want(header.outputs);
  read(want.data(), want.size() * sizeof(float));
  size_t out_bytes = header.outputs * (header.out_type == F32 ? 4 : 2);
  char* out = allocate(out_bytes);
  if (header.starts_at_zero) must(cudaMemsetAsync(out, 0, out_bytes, stream));
  std::vector<char> got(out_bytes + 2 * guard);

  dawdle<<<1, 1, 0, stream>>>();
  must(cudaGetLastError());
  call(arrays.data(), header.sizes, stream);
  cudaMemcpyAsync(got.data(), out - guard, got.size(), cudaMemcpyDeviceToHost, stream);
  cudaError_t finished = cudaDeviceSynchronize(), launched = cudaGetLastError();
  if (finished != cudaSuccess) return cudaGetErrorString(finished);
  if (!arena)
    for (void* array : arrays) must(cudaFree(array));
  return launched != cudaSuccess ? cudaGetErrorString(launched) : compare(header, got, guard, want);
}

int run(const std::map<std::string, Call>& calls, char** arguments) {
  must(cudaStreamCreate(&stream));
  if (!strcmp(arguments[1], "guarded")) must(cudaMalloc(&arena, ARENA));
  std::ifstream plan(arguments[2]);
  for (std::string line; std::getline(plan, line);) {
    std::istringstream words(line);
    std::string name, path, why;
    words >> name;
    while (why.empty() && words >> path) why = solve(calls.at(name), path);
    if (why.empty())
      fprintf(stderr, "@ %s right\n", name.c_str());
    else
      fprintf(stderr, "@ %s wrong %s: %s\n", name.c_str(), path.c_str(), why.c_str());
    if (cudaDeviceSynchronize() != cudaSuccess) return 3;
  }
  return 0;
}

}  // namespace runner
