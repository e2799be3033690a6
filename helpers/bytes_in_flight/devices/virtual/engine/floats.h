// Floating point as a GPU rounds it. Every format is widened to double, which holds all of them exactly.
#pragma once
#include <math.h>
#include <string.h>

#include "job.h"

template <class To, class From>
inline To same_bits(From value) {
  To to;
  memcpy(&to, &value, sizeof to);
  return to;
}

struct Layout { int exponent, fraction; };
constexpr Layout LAYOUTS[] = {{}, {5, 10}, {8, 7}, {8, 23}, {11, 52}, {8, 10}, {4, 3}, {5, 2}};

inline double power_of_two(int exponent) { return same_bits<double>(u64(exponent + 1023) << 52); }

static double decode_narrow(u64 bits, int format) {
  auto [e, f] = LAYOUTS[format];
  int top = (1 << e) - 1, exponent = bits >> f & top, fraction = bits & ((1 << f) - 1);
  double size = (exponent ? fraction + (1 << f) : 2 * fraction) * power_of_two(exponent - top / 2 - f);
  if (exponent == top && format != E4M3) size = fraction ? NAN : INFINITY;
  if (format == E4M3 && (bits & 127) == 127) size = NAN;
  return bits >> (e + f) & 1 ? -size : size;
}

inline double flushed(double x, int format) {
  double smallest = format == F16 ? 0x1p-14 : format == F64 ? 0x1p-1022 : 0x1p-126;
  return fabs(x) < smallest ? copysign(0.0, x) : x;
}

inline double decode(u64 bits, int format, int flags) {
  double x = format == F32 ? same_bits<float>(u32(bits)) : format == F64 ? same_bits<double>(bits) : decode_narrow(bits, format);
  return flags & FTZ ? flushed(x, format) : x;
}

inline double round_whole(double x, int rounding) {
  return rounding == NEAREST ? nearbyint(x) : rounding == TO_ZERO ? trunc(x) : rounding == DOWN ? floor(x) : rounding == UP ? ceil(x) : round(x);
}

static u64 encode_narrow(double x, int format, int rounding, int flags) {
  auto [e, f] = LAYOUTS[format];
  int bias = (1 << (e - 1)) - 1, padding = format == TF32 ? 13 : 0;
  u64 sign = u64(signbit(x) != 0) << (e + f), all = (1ull << (e + f)) - 1;
  u64 infinity = format == E4M3 ? all : all >> f << f;
  if (x != x) return all << padding;  // A GPU has one NaN for each format.
  u64 size = infinity;
  if (!isinf(x)) {
    int exponent = int(same_bits<u64>(x) >> 52 & 2047) - 1023;
    if (exponent < 1 - bias) exponent = 1 - bias;
    size = (u64(exponent + bias - 1) << f) + u64(fabs(round_whole(x * power_of_two(f - exponent), rounding)));
    bool inwards = rounding == TO_ZERO || rounding == (sign ? UP : DOWN);
    if (size >= infinity) size = infinity - inwards;
  }
  if (size == infinity && flags & FINITE) --size;
  if (flags & FTZ && size >> f == 0) size = 0;
  return (sign | size) << padding;
}

inline u64 encode(double x, int format, int rounding, int flags) {
  if (flags & SATURATE) x = x > 0 ? (x < 1 ? x : 1) : 0;
  if (flags & RELU && x <= 0) x = 0;
  if (format == F64) return same_bits<u64>(flags & FTZ ? flushed(x, F64) : x);
  if (format == F32 && rounding == NEAREST && !(flags & FTZ)) return x != x ? 0x7FFFFFFF : same_bits<u32>(float(x));
  return encode_narrow(x, format, rounding, flags);
}

// a + b, rounded to an odd last bit if inexact. Rounding that again to a narrower format gives what one rounding would.
inline double sticky_sum(double a, double b, int rounding) {
  double sum = a + b, b_part = sum - a, lost = (a - (sum - b_part)) + (b - b_part);
  if (sum == 0 && rounding == DOWN) return -(-a - b);
  u64 bits = same_bits<u64>(sum);
  if (lost == 0 || lost != lost || bits & 1) return sum;
  return same_bits<double>((lost > 0) == (sum > 0) ? bits + 1 : bits - 1);
}
