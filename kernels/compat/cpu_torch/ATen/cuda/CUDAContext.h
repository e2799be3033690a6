// Takes the place of torch's header beside a CPU-only torch. The real one includes the headers of cuBLAS, cuSPARSE and
// cuSOLVER, which only a CUDA torch installs. Most kernels' files include it just for the current stream and device.
#pragma once
#include <ATen/Context.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>
#include <c10/util/Logging.h>

#define AT_CUDA_CHECK C10_CUDA_CHECK

namespace at::cuda {
cudaDeviceProp* getCurrentDeviceProperties();
cudaDeviceProp* getDeviceProperties(c10::DeviceIndex device);
int warp_size();
}  // namespace at::cuda
