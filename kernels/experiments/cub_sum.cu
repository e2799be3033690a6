// CUB's DeviceReduce, as a peer for `make bench`. It is compiled after a line that names Element.
#include <cub/device/device_reduce.cuh>

__device__ char scratch[1 << 20];  // Set aside once, as a careful caller would.

struct InFloat {
  __device__ float operator()(float a, float b) const { return a + b; }
};

cudaError_t launch(const Element* x, float* out, int n, cudaStream_t stream) {
  static void* place = nullptr;
  if (!place) cudaGetSymbolAddress(&place, scratch);
  size_t bytes = sizeof scratch;
  if constexpr (sizeof(Element) == sizeof(float))
    return cub::DeviceReduce::Sum(place, bytes, (const float*)x, out, n, stream);
  else
    return cub::DeviceReduce::Reduce(place, bytes, x, out, n, InFloat{}, 0.0f, stream);
}
