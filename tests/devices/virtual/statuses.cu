// Calls of the CUDA runtime, each with the status that an H100 gives it. It prints those that get another.
#include <cstdio>
#include <cstdlib>

#define GIVES(status, call) \
  if (int got = (call); got != cuda##status) printf("%s gives %d\n", #call, got); else cudaGetLastError()
#define HOLDS(test) \
  if (!(test)) printf("%s is false\n", #test)

__device__ int table[4];
__global__ void __launch_bounds__(64) bounded() {}
constexpr auto TO_DEVICE = cudaMemcpyHostToDevice, TO_HOST = cudaMemcpyDeviceToHost;
char *device, *pinned, *host = (char*)calloc(1 << 16, 1);
void* other;

void allocations() {
  GIVES(ErrorInvalidValue, cudaFree(pinned));
  GIVES(ErrorInvalidValue, cudaFree(device + 4));
  GIVES(ErrorInvalidValue, cudaFreeHost(device));
  GIVES(ErrorInvalidValue, cudaFreeHost(host));
  GIVES(ErrorInvalidValue, cudaFreeAsync(pinned, 0));
  GIVES(Success, cudaMallocHost(&other, 64) || cudaFreeHost(other));
  GIVES(ErrorInvalidValue, cudaFreeHost(other));
  GIVES(ErrorMemoryAllocation, cudaMalloc(&other, size_t(-4)));
  GIVES(ErrorInvalidValue, cudaMalloc((void**)nullptr, 4));
  GIVES(ErrorInvalidValue, cudaHostAlloc(&other, 64, 64));
  HOLDS(!cudaMalloc(&other, 0) && !other);
  GIVES(ErrorInvalidValue, cudaHostGetDevicePointer(&other, host, 0));
  GIVES(ErrorHostMemoryNotRegistered, cudaHostUnregister(host));
  GIVES(Success, cudaHostRegister(host, 8192, 0));
  GIVES(ErrorHostMemoryAlreadyRegistered, cudaHostRegister(host + 64, 64, 0));
  GIVES(ErrorInvalidValue, cudaFreeHost(host));
  GIVES(Success, cudaHostUnregister(host));
  cudaPointerAttributes found;
  HOLDS(!cudaPointerGetAttributes(&found, pinned) && found.type == cudaMemoryTypeHost);
  HOLDS(!cudaPointerGetAttributes(&found, host) && found.type == cudaMemoryTypeUnregistered);
}

void copies() {
  GIVES(ErrorInvalidPitchValue, cudaMemcpy2D(device, 16, host, 64, 32, 2, TO_DEVICE));
  GIVES(ErrorInvalidPitchValue, cudaMemcpy2D(device, 64, host, 16, 32, 2, TO_DEVICE));
  GIVES(ErrorInvalidValue, cudaMemcpy2D(device, 2048, host, 64, 32, 3, TO_DEVICE));
  GIVES(ErrorInvalidValue, cudaMemset2D(device, 16, 0, 32, 2));
  GIVES(ErrorInvalidValue, cudaMemset(host, 0, 4));
  GIVES(ErrorInvalidMemcpyDirection, cudaMemcpy(device, host, 4, cudaMemcpyKind(7)));
  GIVES(ErrorInvalidValue, cudaMemcpy(device, nullptr, 4, TO_DEVICE));
  GIVES(ErrorInvalidValue, cudaMemcpy(device, host, 4, TO_HOST));
  GIVES(Success, cudaMemcpy(device, device + 64, 4, TO_HOST));
  GIVES(Success, cudaMemcpy(nullptr, nullptr, 0, TO_HOST));
  GIVES(ErrorInvalidValue, cudaMemcpyToSymbol(table, host, 8, 12));
  GIVES(ErrorInvalidMemcpyDirection, cudaMemcpyToSymbol(table, host, 4, 0, TO_HOST));
  GIVES(ErrorInvalidSymbol, cudaGetSymbolAddress(&other, (const void*)host));
  for (int i = 0; i < 64; ++i) host[i] = i;
  GIVES(Success, cudaMemcpy2D(device, 512, host, 8, 3, 4, TO_DEVICE));
  GIVES(Success, cudaMemcpy2D(host + 100, 5, device, 512, 3, 4, TO_HOST));
  HOLDS(host[117] == 26 && host[118] == 0);
}

void streams_and_events() {
  cudaEvent_t recorded, unrecorded, untimed;
  cudaStream_t stream;
  float ms;
  cudaEventCreate(&recorded), cudaEventCreate(&unrecorded), cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming);
  cudaEventRecord(recorded), cudaEventRecord(untimed), cudaDeviceSynchronize();
  GIVES(ErrorInvalidResourceHandle, cudaEventElapsedTime(&ms, recorded, unrecorded));
  GIVES(ErrorInvalidResourceHandle, cudaEventElapsedTime(&ms, recorded, untimed));
  GIVES(Success, cudaEventQuery(unrecorded) || cudaEventSynchronize(unrecorded) || cudaStreamWaitEvent(0, unrecorded));
  GIVES(ErrorInvalidResourceHandle, cudaEventRecord(nullptr));
  GIVES(ErrorInvalidValue, cudaEventCreateWithFlags(&untimed, cudaEventInterprocess));
  GIVES(ErrorInvalidValue, cudaStreamCreateWithFlags(&stream, 8));
  GIVES(ErrorInvalidResourceHandle, cudaStreamDestroy(0));
  GIVES(ErrorInvalidValue, cudaLaunchHostFunc(0, nullptr, nullptr));
}

void kernels_and_the_device() {
  cudaDeviceProp p;
  cudaFuncAttributes kernel;
  int value;
  GIVES(ErrorInvalidDevice, cudaSetDevice(99));
  GIVES(ErrorInvalidDevice, cudaGetDeviceProperties(&p, 99));
  GIVES(ErrorInvalidValue, cudaDeviceGetAttribute(&value, cudaDeviceAttr(0), 0));
  GIVES(ErrorInvalidValue, cudaFuncSetAttribute(bounded, cudaFuncAttributeMaxDynamicSharedMemorySize, 300000));
  GIVES(ErrorInvalidValue, cudaFuncSetAttribute(bounded, cudaFuncAttributePreferredSharedMemoryCarveout, 101));
  GIVES(ErrorInvalidValue, cudaOccupancyMaxActiveBlocksPerMultiprocessor(&value, bounded, 0, 0));
  HOLDS(!cudaOccupancyMaxActiveBlocksPerMultiprocessor(&value, bounded, 32, 49153) && value == 0);
  HOLDS(!cudaFuncGetAttributes(&kernel, bounded) && kernel.maxThreadsPerBlock == 64);
  GIVES(Success, cudaGetDeviceProperties(&p, 0));
  HOLDS(p.concurrentKernels && p.asyncEngineCount && p.memPitch && p.textureAlignment && p.maxTexture2D[1]);
  HOLDS(!cudaDeviceGetAttribute(&value, cudaDevAttrAsyncEngineCount, 0) && value == p.asyncEngineCount);
  HOLDS(cudaGetErrorString(cudaErrorInvalidPitchValue)[8] == 'p');
}

int main() {
  cudaMalloc(&device, 4096), cudaMallocHost(&pinned, 4096), cudaMemset(device, 0, 4096);
  allocations(), copies(), streams_and_events(), kernels_and_the_device();
  puts("done");
}
