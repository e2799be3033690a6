// The gradients of the fused ops, from the inputs and the gradient of the output. The sum
// was never stored, so it is formed again, and rounded as torch's own add would have.
#pragma once

namespace tuned {

struct AddHardswishGradient {
  template <class T> __device__ static float apply(float a, float b, float grad) {
    float x = T(a + b);
    if (x <= -3.0f) return 0.0f;
    return x < 3.0f ? grad * fmaf(x, 1.0f / 3.0f, 0.5f) : grad;
  }
};

struct AddEluGradient {
  template <class T> __device__ static float apply(float a, float b, float grad) {
    float x = T(a + b);
    return x <= 0.0f ? grad * expf(x) : grad;
  }
};

}  // namespace tuned
