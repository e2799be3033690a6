// The C entry points that Python calls through ctypes. No torch header is involved, which is
// why a build takes two seconds. This file comes before the kernel, out of reach of its macros.
#pragma once
#include <cstdint>
#include <type_traits>
#include <utility>

namespace bif_support {

constexpr int COUNT_TOO_LARGE = -1;
constexpr int PLAIN_SHARED_BYTES = 48 * 1024;  // A block that wants more must opt in.

// compiler/call.py describes the same record. Each parameter takes the form that suits its type.
struct Value { int64_t whole; double real; };
struct Call {
  Value values[32];
  int64_t grid[3], block[3], shared_bytes, early_start;
  cudaStream_t stream;
};

template <class Parameter, class P = std::remove_cvref_t<Parameter>>
P bif_argument(const Call& call, int at) {
  if constexpr (std::is_same_v<P, cudaStream_t>) return call.stream;
  else if constexpr (std::is_pointer_v<P>) return reinterpret_cast<P>(call.values[at].whole);
  else if constexpr (std::is_integral_v<P>) return P(call.values[at].whole);
  else return P(call.values[at].real);
}

template <class Parameter, class P = std::remove_cvref_t<Parameter>>
bool bif_holds(const Value& value) {
  if constexpr (std::is_integral_v<P>) return int64_t(P(value.whole)) == value.whole;
  return true;
}

// Gives `use` the arguments for a function, and returns a CUDA status.
template <class Result, class... P, class Use, size_t... at>
int bif_apply(Result (*)(P...), const Call& call, Use use, std::index_sequence<at...>) {
  if (!(bif_holds<P>(call.values[at]) && ...)) return COUNT_TOO_LARGE;
  return use(bif_argument<P>(call, at)...);
}

inline void bif_allow_shared(const void* kernel, int64_t bytes) {
  if (bytes <= PLAIN_SHARED_BYTES / 2) return;  // The kernel's own arrays count too.
  cudaFuncAttributes attributes{};
  cudaFuncGetAttributes(&attributes, kernel);
  if (bytes > attributes.maxDynamicSharedSizeBytes)
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
}

template <class... P>
int bif_start(void (*kernel)(P...), const Call& call) {
  return bif_apply(kernel, call, [&](auto... arguments) {
    void* addresses[] = {&arguments...};
    cudaLaunchAttribute early_start{cudaLaunchAttributeProgrammaticStreamSerialization};
    early_start.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config{dim3(call.grid[0], call.grid[1], call.grid[2]),
                              dim3(call.block[0], call.block[1], call.block[2]),
                              size_t(call.shared_bytes), call.stream, &early_start, unsigned(call.early_start)};
    bif_allow_shared(reinterpret_cast<const void*>(kernel), call.shared_bytes);
    cudaError_t status = cudaLaunchKernelExC(&config, reinterpret_cast<const void*>(kernel), addresses);
    if (status != cudaSuccess) cudaGetLastError();  // Clear it, or torch's next call takes the blame.
    return status;
  }, std::index_sequence_for<P...>{});
}

template <class Result, class... P>
int bif_call(Result (*host)(P...), const Call& call) {
  return bif_apply(host, call, [&](auto... arguments) {
    cudaError_t own = cudaSuccess;
    if constexpr (std::is_same_v<Result, cudaError_t>) own = host(arguments...);
    else host(arguments...);
    cudaError_t last = cudaGetLastError();
    return own != cudaSuccess ? own : last;
  }, std::index_sequence_for<P...>{});
}

// How many blocks fit on one SM when each holds this much dynamic shared memory.
inline int bif_fit(const void* kernel, const Call& call) {
  bif_allow_shared(kernel, call.shared_bytes);
  int blocks = 0, threads = call.block[0] * call.block[1] * call.block[2];
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, call.shared_bytes);
  return cudaGetLastError() == cudaSuccess ? blocks : 0;
}

}  // namespace bif_support

// These macros are expanded after the author's source. Every name in them begins with bif_, so
// that no macro of the author's can change it.
using bif_record = bif_support::Call;

#define BIF_EXPORT_KERNEL(bif_kernel)                                               \
  extern "C" int bif_launch(const bif_record* bif_c) {                              \
    return bif_support::bif_start(bif_kernel, *bif_c);                              \
  }                                                                                 \
  extern "C" int bif_resident_blocks(const bif_record* bif_c) {                     \
    return bif_support::bif_fit(reinterpret_cast<const void*>(bif_kernel), *bif_c); \
  }

#define BIF_EXPORT_HOST(bif_host) \
  extern "C" int bif_launch(const bif_record* bif_c) { return bif_support::bif_call(bif_host, *bif_c); }
