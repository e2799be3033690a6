// The two formats of a weight matrix. Each says how to load a piece of the matrix, which
// is 8 columns wide, and how to multiply that piece by 8 elements of x. The sums are counted
// in a unit, which the format chooses from the size of the thread's largest element of x.
#pragma once
#include <cfloat>
#include <type_traits>

#include "llama/common.cuh"

struct Matrix {
  const uint4* weights;
  const uint2* scales;  // Only int4 has them.
};

// An ordinary row-major matrix. __ldcs tells the caches that a weight is read only once.
struct Bf16Piece {
  static constexpr int ROWS = 1;
  uint4 weights;

  __device__ void load(Matrix matrix, size_t index) {
    weights = __ldcs(matrix.weights + index);
  }
  __device__ static float unit_for(float largest) { return 1.0f; }
  __device__ void multiply_add(Floats x, float unit, float* sums) const {
    sums[0] += dot(unpack(weights), x);
  }
};

// 8 elements of x as 16-bit integers, each rounded to a whole number of `unit`s. With them,
// an int4 weight need not become a float, which would cost more than multiplying it does.
struct Int16s {
  int even[2], odd[2];  // The even and the odd elements, two to a word.

  __device__ Int16s(Floats x, float unit) {
    // Floats near 1.5 * 2^23 are 1 apart. So adding that rounds, and leaves the integer in the
    // low 16 bits. __byte_perm then joins the low halves of two such words.
    unsigned n[PACK];
    for (int k = 0; k < PACK; ++k)
      n[k] = __float_as_uint(x.v[k] * __fdividef(1.0f, unit) + 0x1.8p23f);
    for (int half = 0; half < 2; ++half) {
      even[half] = __byte_perm(n[4 * half], n[4 * half + 2], 0x5410);
      odd[half] = __byte_perm(n[4 * half + 1], n[4 * half + 3], 0x5410);
    }
  }
  // Adds the dot product with 8 signed bytes to `sum`. One __dp2a multiplies two 16-bit
  // integers by the low two bytes of a word, or by the high two, and adds both products.
  __device__ int dot(int even_bytes, int odd_bytes, int sum) const {
    sum = __dp2a_hi(even[1], even_bytes, __dp2a_lo(even[0], even_bytes, sum));
    return __dp2a_hi(odd[1], odd_bytes, __dp2a_lo(odd[0], odd_bytes, sum));
  }
};

// A weight is (q - 8) * scale, where q is 4 bits, and 32 columns of a row share a bf16 scale.
// One 128-bit load holds 8 columns of 4 rows, so that 4 rows share the work of loading x.
struct Int4Piece {
  static constexpr int ROWS = 4;
  uint4 weights;  // A word for each row, with column k in bits 4k to 4k + 3.
  uint2 scales;   // A bf16 for each row.

  __device__ void load(Matrix matrix, size_t index) {
    weights = __ldcs(matrix.weights + index);
    scales = __ldcs(matrix.scales + index / 4);
  }
  __device__ static float unit_for(float largest) {
    return fmaxf(largest * (1.0f / 32767), FLT_MIN);  // Never 0, since we divide by it.
  }
  __device__ void multiply_add(Floats x, float unit, float* sums) const {
    Int16s integers(x, unit);  // The compiler works this out once for all of the rows.
    constexpr int MINUS_EIGHTS = 0xf8f8f8f8;
    int start = integers.dot(MINUS_EIGHTS, MINUS_EIGHTS, 0);  // This turns each q into q - 8.
    unsigned words[ROWS] = {weights.x, weights.y, weights.z, weights.w};
    Floats scale = unpack(uint4{scales.x, scales.y});
    for (int row = 0; row < ROWS; ++row) {
      int even_columns = words[row] & 0x0f0f0f0f;
      int odd_columns = (words[row] >> 4) & 0x0f0f0f0f;
      sums[row] += integers.dot(even_columns, odd_columns, start) * scale.v[row];
    }
  }
};

using Piece = std::conditional_t<WEIGHT_BITS == 4, Int4Piece, Bf16Piece>;
