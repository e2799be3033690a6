// Launches a kernel with programmatic dependent launch (PDL). On Hopper and later, such a
// kernel may start while the one before it in the stream is finishing.
//
// No kernel here calls cudaTriggerProgrammaticLaunchCompletion(). That would let the next
// kernel start before ours has written, and a library cannot know that the next will wait.
#pragma once
#include <cstdint>

namespace tuned {

constexpr int64_t MAX_GRID_YZ = 65535;  // The most blocks along a grid's y or z.

__host__ __device__ constexpr int64_t ceil_div(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

// Every thread calls this before it reads or writes global memory.
__device__ inline void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

// Whether KERNEL was compiled with that wait, and with clusters. A new GPU may be running
// an older one's PTX, so this asks the code and not the GPU.
template <auto KERNEL> bool is_built_for_hopper() {
  static const bool answer = [] {
    cudaFuncAttributes code{};
    return cudaFuncGetAttributes(&code, KERNEL) == cudaSuccess && code.ptxVersion >= 90;
  }();
  return answer;
}

inline int device_attribute(cudaDeviceAttr attribute) {
  int device = 0, value = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&value, attribute, device);
  return value;
}

// A wave is as many threads as the GPU holds at once.
inline unsigned threads_per_wave() {
  return device_attribute(cudaDevAttrMultiProcessorCount) *
         device_attribute(cudaDevAttrMaxThreadsPerMultiProcessor);
}

struct LaunchShape {
  dim3 grid, block;
  size_t shared_bytes = 0;
  unsigned cluster_blocks = 1;  // They run together, and reach each other's shared memory.
};

template <auto KERNEL, class... Arguments>
cudaError_t launch_with_pdl(LaunchShape shape, cudaStream_t stream, Arguments... arguments) {
  cudaLaunchAttribute attributes[2]{{cudaLaunchAttributeProgrammaticStreamSerialization},
                                    {cudaLaunchAttributeClusterDimension}};
  attributes[0].val.programmaticStreamSerializationAllowed = 1;
  attributes[1].val.clusterDim = {shape.cluster_blocks, 1, 1};
  cudaLaunchConfig_t config{shape.grid, shape.block, shape.shared_bytes, stream, attributes};
  if (is_built_for_hopper<KERNEL>()) config.numAttrs = shape.cluster_blocks > 1 ? 2 : 1;
  cudaLaunchKernelEx(&config, KERNEL, arguments...);
  return cudaGetLastError();
}

}  // namespace tuned
