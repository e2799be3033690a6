// The course's formulas as types, so that one template can be compiled for each of them.
#pragma once
#include "ops/add.cuh"
#include "ops/elu.cuh"
#include "ops/hardswish.cuh"
#include "ops/relu.cuh"

namespace tuned {

// elu for a result that will be rounded to 16 bits. expm1f spends some 25 instructions on
// digits that such a result cannot hold, and on Hopper that, not memory, would set the
// speed.
__device__ inline float elu_16_bit(float x) {
  // Above -1/32, two terms of the series are within x^2 / 6 < 2^-12 of the answer. Below
  // it, exp(x) is far enough from 1 that the subtraction leaves 17 good bits. A half
  // has 11.
  float near_zero = fmaf(0.5f * x, x, x);
  // The hardware's own 2^x. __expf would wrap it in a fix for subnormal results.
  float exponential;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(exponential) : "f"(x * 1.44269504f));
  if (x > 0.0f) return x;
  return x > -0.03125f ? near_zero : exponential - 1.0f;
}

template <bool TWO> struct Formula {
  static constexpr bool TWO_INPUTS = TWO;
  // Whether the maths is slow enough to change the launch. See ElementwiseTuning.
  template <class T> static constexpr bool SLOW = false;
};
using Unary = Formula<false>;
using Binary = Formula<true>;

// T is the element type. The maths is always done in float.
struct Add : Binary {
  template <class T> __device__ static float apply(float x, float y) { return add(x, y); }
};
struct Relu : Unary {
  template <class T> __device__ static float apply(float x, float) { return relu(x); }
};
struct Hardswish : Unary {
  template <class T> __device__ static float apply(float x, float) { return hardswish(x); }
};
struct Elu : Unary {
  template <class T> static constexpr bool SLOW = sizeof(T) == 4;
  template <class T> __device__ static float apply(float x, float) {
    return sizeof(T) == 2 ? elu_16_bit(x) : elu(x);
  }
};

// Fusion: the sum stays in a register, and never travels to memory and back.
template <class Activation> struct AddThen : Binary {
  template <class T> __device__ static float apply(float x, float y) {
    return Activation::template apply<T>(add(x, y), 0.0f);
  }
};
using AddRelu = AddThen<Relu>;
using AddHardswish = AddThen<Hardswish>;
using AddElu = AddThen<Elu>;

}  // namespace tuned
