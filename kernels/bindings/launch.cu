// Picks the tuned kernel for an op and an element type.
#include <cuda_bf16.h>

#include "job.h"
#include "tuned.cuh"
#include "tuned/gradients.cuh"
#include "tuned/rows.cuh"
#include "tuned/strided.cuh"
#include "tuned/sum.cuh"
#include "tuned/transpose.cuh"
#include "tuned_ops.cuh"

template <class Formula, class T>
cudaError_t elementwise(const Job& job) {
  constexpr int INPUTS = Formula::TWO_INPUTS ? 2 : 1;
  if (job.strides) return tuned::launch_strided<Formula, INPUTS>(*job.strides, (T*)job.out, job.n, job.stream);
  return tuned::launch<Formula>((const T*)job.a, (const T*)job.b, (T*)job.out, job.n, job.stream);
}

template <class T>
cudaError_t launch_as(const Job& job) {
  using namespace tuned;
  auto x = (const T*)job.a;
  auto out = (T*)job.out;
  switch (job.op) {
    case ADD: return elementwise<Add, T>(job);
    case RELU: return elementwise<Relu, T>(job);
    case HARDSWISH: return elementwise<Hardswish, T>(job);
    case ELU: return elementwise<Elu, T>(job);
    case ADD_RELU: return elementwise<AddRelu, T>(job);
    case ADD_HARDSWISH: return elementwise<AddHardswish, T>(job);
    case ADD_ELU: return elementwise<AddElu, T>(job);
    case SUM: return sum(x, (float*)job.out, job.n, job.workspace, job.stream);
    case TRANSPOSE: return transpose(x, out, job.n / (job.rows * job.cols), job.rows, job.cols, job.stream);
    case SOFTMAX: return softmax(x, out, job.rows, job.cols, job.stream);
    case RMS_NORM: return rms_norm(x, (const T*)job.b, out, job.workspace, job.rows, job.cols, job.eps, job.stream);
    case ADD_HARDSWISH_GRADIENT: return launch_strided<AddHardswishGradient, 3>(*job.strides, out, job.n, job.stream);
    case ADD_ELU_GRADIENT: return launch_strided<AddEluGradient, 3>(*job.strides, out, job.n, job.stream);
  }
  return cudaErrorInvalidValue;
}

cudaError_t launch(const Job& job) {
  if (job.element == Element::f32) return launch_as<float>(job);
  return job.element == Element::f16 ? launch_as<__half>(job) : launch_as<__nv_bfloat16>(job);
}
