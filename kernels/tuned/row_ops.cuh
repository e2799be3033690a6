// softmax and rms_norm have one form. Each element has a value, and the row has a total of
// their terms. The answer is the value, times any weight, times a scale made from the total.
#pragma once
#include <cmath>
#include <cstdint>

namespace tuned {

// out starts on a 16-byte boundary. Its later rows may start anywhere.
template <class T> struct Rows {
  const T *x, *w;  // w may be null.
  T* out;
  float* scales;  // Where rms_norm keeps each row's scale for its gradient. It may be null.
  int64_t rows, cols;
};

struct Softmax {
  static constexpr bool NEEDS_MAX = true, HAS_WEIGHT = false;
  static constexpr float PADDING = -INFINITY;  // It adds nothing to the total.

  // A 16-bit result does not need expf's last digits, so it gets the hardware's own 2^x.
  // That flushes subnormals, so each value is made 2^16 times too large, as the total is.
  template <class T> __device__ static float value(float x, float max) {
    return sizeof(T) == 4 ? expf(x - max) : two_to_the(fmaf(x - max, LOG2_E, 16.0f));
  }
  // What a total must be multiplied by when a larger maximum turns up.
  template <class T> __device__ static float correction(float old_max, float max) {
    return sizeof(T) == 4 ? expf(old_max - max) : two_to_the((old_max - max) * LOG2_E);
  }
  __device__ static float term(float value) { return value; }
  __device__ float scale(float total) const { return 1.0f / total; }

 private:
  static constexpr float LOG2_E = 1.44269504f;
  __device__ static float two_to_the(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }
};

struct RmsNorm {
  static constexpr bool NEEDS_MAX = false, HAS_WEIGHT = true;
  static constexpr float PADDING = 0.0f;
  float cols, eps;

  template <class T> __device__ static float value(float x, float) { return x; }
  __device__ static float term(float value) { return value * value; }
  __device__ float scale(float total) const { return rsqrtf(total / cols + eps); }
};

}  // namespace tuned
