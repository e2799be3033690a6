// Instructions that read and write registers alone.
#pragma once
#include <fenv.h>

#include "approximate.h"
#include "machine.h"

using i128 = __int128;

// A result is undefined where any source is.
inline void spread_taint(Warp& w, const Instruction& in, u32 mask) {
  Taint taint{};
  for (int k = 0; k < 4; ++k) {
    Taint source = w.taints[in.s[k]];
    if (source.lanes & mask) taint = {taint.lanes | source.lanes, source.origin};
  }
  set_taint(w, in.d[0], mask, taint);
}

// Bit operations often keep only a defined part of a source, so theirs is undefined only where both sources are.
inline void narrow_taint(Warp& w, const Instruction& in, u32 mask) {
  Taint a = w.taints[in.s[0]], b = w.taints[in.s[1]];
  set_taint(w, in.d[0], mask, {a.lanes & b.lanes, a.origin});
}

struct Operands {
  u64 a, b, c, e;
  int bits, mode;
  bool is_signed;
  i64 x() const { return extend(a, bits, is_signed); }
  i64 y() const { return extend(b, bits, is_signed); }
  u64 raw(u64 value) const { return extend(value, bits, false); }
  i128 whole(u64 value) const { return is_signed ? i128(extend(value, bits, true)) : i128(raw(value)); }
  bool less() const { return is_signed ? x() < y() : raw(a) < raw(b); }
};

template <auto formula, auto taint = spread_taint>
u32 integer(Machine&, Warp& w, const Instruction& in, u32 mask) {
  const u64 *a = w.row(in.s[0]), *b = w.row(in.s[1]), *c = w.row(in.s[2]), *e = w.row(in.s[3]);
  u64* d = w.row(in.d[0]);
  int bits = in.bits, mode = in.mode;
  bool is_signed = in.is_signed;
  taint(w, in, mask);
  auto result = [=](int l) { return formula(Operands{a[l], b[l], c[l], e[l], bits, mode, is_signed}); };
  if (mask == ALL) {  // This form lets the compiler use vector instructions.
    u64 all[32];
    for (int l = 0; l < 32; ++l) all[l] = result(l);
    memcpy(d, all, sizeof all);
  } else EACH_LANE(mask) d[l] = result(l);
  return mask;
}

inline u64 low_bits(u64 count) { return count >= 64 ? ~0ull : (1ull << count) - 1; }

inline u64 clamp(i128 value, int bits, bool is_signed) {
  i128 top = low_bits(bits - is_signed), bottom = is_signed ? -top - 1 : 0;
  return value > top ? top : value < bottom ? bottom : value;
}

// A comparison's mode has a bit for each outcome that makes it true.
enum Outcome { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

namespace formulas {
using O = const Operands&;
inline u64 mov(O o) { return o.a; }
inline u64 add(O o) { return o.a + o.b + o.c; }
inline u64 sub(O o) { return o.a - o.b - o.c; }
inline u64 add_sat(O o) { return clamp(o.whole(o.a) + o.whole(o.b), o.bits, true); }
inline u64 sub_sat(O o) { return clamp(o.whole(o.a) - o.whole(o.b), o.bits, true); }
inline u64 carry(O o) { return (i128(o.raw(o.a)) + o.raw(o.b) + o.c) >> o.bits & 1; }
inline u64 borrow(O o) { return i128(o.raw(o.a)) - o.raw(o.b) - o.c < 0; }
inline u64 mad(O o) { return u64(o.x()) * u64(o.y()) + o.c; }
inline u64 mad_hi(O o) { return u64(o.whole(o.a) * o.whole(o.b) >> o.bits) + o.c; }
inline u64 div(O o) { return !o.y() ? -1 : !o.is_signed ? o.raw(o.a) / o.raw(o.b) : o.y() == -1 ? -o.a : o.x() / o.y(); }
inline u64 rem(O o) { return !o.y() ? -1 : o.a - div(o) * o.b; }
inline u64 abs(O o) { return o.x() < 0 ? -o.a : o.a; }
inline u64 min(O o) { return o.less() ? o.a : o.b; }
inline u64 max(O o) { return o.less() ? o.b : o.a; }
inline u64 sad(O o) { return o.c + (o.less() ? o.b - o.a : o.a - o.b); }
inline u64 both(O o) { return o.a & o.b; }
inline u64 either(O o) { return o.a | o.b; }
inline u64 differ(O o) { return o.a ^ o.b; }
inline u64 shl(O o) { return u32(o.b) >= 64 ? 0 : o.a << u32(o.b); }
inline u64 shr(O o) { return o.is_signed ? o.x() >> (u32(o.b) > 63 ? 63 : u32(o.b)) : u32(o.b) > 63 ? 0 : o.raw(o.a) >> u32(o.b); }
inline u64 popc(O o) { return __builtin_popcountll(o.raw(o.a)); }
inline u64 clz(O o) { return o.raw(o.a) ? __builtin_clzll(o.raw(o.a)) - (64 - o.bits) : o.bits; }
inline u64 compare(O o) { return (o.mode & (o.x() == o.y() ? EQUAL : o.less() ? LESS : GREATER)) != 0; }
inline u64 select(O o) { return o.c & 1 ? o.a : o.b; }
inline u64 pack(O o) { return o.raw(o.a) | o.b << o.bits; }
inline u64 bfi(O o) {
  u64 at = o.c & 255, field = at > 63 ? 0 : low_bits(o.e & 255) << at;
  return (o.b & ~field) | (o.a << (at & 63) & field);
}
inline u64 bfe(O o) {
  u64 at = o.b & 255, length = o.c & 255, shifted = shr({o.a, at, 0, 0, o.bits, 0, o.is_signed});
  return length ? extend(shifted, length > 64 ? 64 : length, o.is_signed) : 0;
}
inline u64 funnel(O o) {  // Mode: 1 shifts left, 2 clamps.
  u64 by = o.mode & 2 ? (u32(o.c) > 32 ? 32 : u32(o.c)) : o.c & 31, pair = u32(o.a) | o.b << 32;
  return o.mode & 1 ? pair << by >> 32 : pair >> by;
}
inline u64 bfind(O o) {  // Mode 1 gives the shift that would bring the bit to the top.
  u64 value = o.raw(o.is_signed && o.x() < 0 ? ~o.a : o.a);
  if (!value) return ALL;
  return o.mode ? __builtin_clzll(value) - (64 - o.bits) : 63 - __builtin_clzll(value);
}
inline u64 brev(O o) {
  u64 reversed = 0;
  for (int bit = 0; bit < o.bits; ++bit) reversed = reversed << 1 | (o.a >> bit & 1);
  return reversed;
}
inline u64 prmt(O o) {
  u64 bytes = u32(o.a) | o.b << 32, result = 0;
  for (int k = 0; k < 4; ++k) {
    u64 choice = o.c >> 4 * k, byte = bytes >> 8 * (choice & 7) & 255;
    result |= (choice & 8 ? (byte >> 7) * 255 : byte) << 8 * k;
  }
  return result;
}
inline u64 lop3(O o) {
  u64 result = 0;
  for (int k = 0; k < 8; ++k)
    if (o.e >> k & 1) result |= (k & 4 ? o.a : ~o.a) & (k & 2 ? o.b : ~o.b) & (k & 1 ? o.c : ~o.c);
  return result;
}
inline u64 dp4a(O o) {  // The mode's two bits say whether a and b are signed.
  u64 total = o.c;
  for (int k = 0; k < 32; k += 8) total += extend(o.a >> k, 8, o.mode & 1) * extend(o.b >> k, 8, o.mode & 2);
  return total;
}
inline u64 fns(O o) {
  int wanted = o.c, step = wanted < 0 ? -1 : 1;
  if (!wanted) return o.a >> (o.b & 31) & 1 ? o.b : ALL;
  for (int at = o.b; 0 <= at && at < 32; at += step)
    if (o.a >> at & 1 && !(wanted -= step)) return at;
  return ALL;
}
}  // namespace formulas

inline void chosen_taint(Warp& w, const Instruction& in, u32 mask) {
  Taint a = w.taints[in.s[0]], b = w.taints[in.s[1]], choice = w.taints[in.s[2]];
  u32 first = 0;
  if ((a.lanes | b.lanes) & mask) EACH_LANE(mask) first |= u32(w.row(in.s[2])[l] & 1) << l;
  u32 origin = choice.lanes & mask ? choice.origin : a.lanes & first ? a.origin : b.origin;
  set_taint(w, in.d[0], mask, {choice.lanes | (a.lanes & first) | (b.lanes & ~first), origin});
}

template <auto formula>
u32 dividing(Machine& m, Warp& w, const Instruction& in, u32 mask) {
  u32 by_zero = 0;
  EACH_LANE(mask & ~w.taints[in.s[1]].lanes) by_zero |= u32(!extend(w.row(in.s[1])[l], in.bits, false)) << l;
  integer<formula>(m, w, in, mask);
  if (by_zero) set_taint(w, in.d[0], by_zero, {ALL, m.origin({ZERO_DIVISOR, in.site, m.thread(w, __builtin_ctz(by_zero))})});
  return mask;
}

using Real = double (*)(double, double, double, const Instruction&);

namespace reals {
using I = const Instruction&;
inline double add(double a, double b, double, I in) { return in.format == F64 || in.rounding == NEAREST ? a + b : sticky_sum(a, b, in.rounding); }
inline double sub(double a, double b, double, I in) { return in.format == F64 ? a - b : add(a, -b, 0, in); }
inline double mul(double a, double b, double, I) { return a * b; }
inline double fma(double a, double b, double c, I in) {  // The mode's bits negate the product and the addend.
  if (in.mode & 1) a = -a;
  if (in.mode & 2) c = -c;
  return in.format == F64 ? ::fma(a, b, c) : sticky_sum(a * b, c, in.rounding);
}
inline double div(double a, double b, double, I) { return a / b; }
inline double rcp(double a, double, double, I) { return 1 / a; }
inline double sqrt(double a, double, double, I) { return ::sqrt(a); }
inline double rsqrt(double a, double, double, I) { return 1 / ::sqrt(a); }
inline double neg(double a, double, double, I) { return -a; }
inline double abs(double a, double, double, I) { return fabs(a); }
// Without .ftz, ptxas scales a subnormal argument or result into the unit's range. Only for ex2, lg2 and div.full does
// that change the bits.
inline double approximate_rcp(double a, double, double, I) { return unit::rcp(a); }
inline double approximate_rsqrt(double a, double, double, I) { return unit::rsqrt(a); }
inline double approximate_sqrt(double a, double, double, I) { return unit::sqrt(a); }
inline double approximate_div(double a, double b, double, I) { return a * flushed(unit::rcp(b), F32); }
inline double full_div(double a, double b, double, I in) {
  if (!(fabs(b) > 0x1p126)) return a * unit::rcp(b);
  return decode(encode(a / 4, F32, NEAREST, in.flags), F32, 0) * unit::rcp(b / 4);
}
inline double approximate_ex2(double a, double, double, I in) {
  if (a >= (in.format == F16 ? 16 : 128)) return INFINITY;
  if (a >= -126 || in.flags & FTZ || in.format != F32) return unit::ex2(a);
  double root = unit::ex2(a / 2);
  return root * root;
}
inline double approximate_lg2(double a, double, double, I) { return a < 0x1p-126 ? unit::lg2(a * 0x1p24) - 24 : unit::lg2(a); }
inline double approximate_sin(double a, double, double, I) { return unit::sin(a); }
inline double approximate_cos(double a, double, double, I) { return unit::cos(a); }
inline double approximate_tanh(double a, double, double, I) { return unit::tanh(a); }
// Mode 1 keeps a NaN. Otherwise it loses to any number.
inline double min(double a, double b, double, I in) { return a != a ? (in.mode ? a : b) : b != b ? (in.mode ? b : a) : a < b || (a == b && signbit(a)) ? a : b; }
inline double max(double a, double b, double, I in) { return -min(-a, -b, 0, in); }
}  // namespace reals

// Only a double's rounding needs the CPU's own rounding mode.
struct RoundingMode {
  bool changed;
  explicit RoundingMode(const Instruction& in) : changed(in.format == F64 && in.rounding != NEAREST) {
    if (changed) fesetround(in.rounding == TO_ZERO ? FE_TOWARDZERO : in.rounding == DOWN ? FE_DOWNWARD : FE_UPWARD);
  }
  ~RoundingMode() {
    if (changed) fesetround(FE_TONEAREST);
  }
};

__attribute__((noinline)) static u32 any_real(Real formula, Warp& w, const Instruction& in, u32 mask) {
  const u64 *a = w.row(in.s[0]), *b = w.row(in.s[1]), *c = w.row(in.s[2]);
  u64* d = w.row(in.d[0]);
  int format = in.format, flags = in.flags;
  RoundingMode mode(in);
  spread_taint(w, in, mask);
  EACH_LANE(mask) {
    double result = formula(decode(a[l], format, flags), decode(b[l], format, flags), in.s[2] ? decode(c[l], format, flags) : 0, in);
    d[l] = encode(result, format, in.rounding, flags);
  }
  return mask;
}

template <Real formula>
u32 real(Machine&, Warp& w, const Instruction& in, u32 mask) { return any_real(formula, w, in, mask); }

// The commonest operations have a loop of their own for plain floats.
template <Real formula>
u32 common_real(Machine&, Warp& w, const Instruction& in, u32 mask) {
  if (in.format != F32 || in.rounding != NEAREST || in.flags & (FTZ | SATURATE)) return any_real(formula, w, in, mask);
  const u64 *a = w.row(in.s[0]), *b = w.row(in.s[1]), *c = w.row(in.s[2]);
  u64* d = w.row(in.d[0]);
  Instruction plain{.format = F32, .mode = in.mode};
  spread_taint(w, in, mask);
  EACH_LANE(mask) d[l] = encode(formula(decode(a[l], F32, 0), decode(b[l], F32, 0), decode(c[l], F32, 0), plain), F32, NEAREST, 0);
  return mask;
}

static u32 compare_reals(Machine&, Warp& w, const Instruction& in, u32 mask) {
  spread_taint(w, in, mask);
  EACH_LANE(mask) {
    double a = decode(w.row(in.s[0])[l], in.format, in.flags), b = decode(w.row(in.s[1])[l], in.format, in.flags);
    w.row(in.d[0])[l] = (in.mode & (a < b ? LESS : a == b ? EQUAL : a > b ? GREATER : UNORDERED)) != 0;
  }
  return mask;
}

// Mode 1 rounds to a whole number first.
static u64 converted(u64 value, const Instruction& in) {
  if (!in.from_format) {
    i64 extended = extend(value, in.from_bits, in.from_signed);
    i128 whole = in.from_signed ? i128(extended) : i128(u64(extended));
    if (!in.format) return extend(in.flags & SATURATE ? clamp(whole, in.bits, in.is_signed) : extended, in.bits, in.is_signed);
    u64 size = whole < 0 ? -whole : whole;
    double high = double(size >> 32) * 0x1p32, low = u32(size), sign = whole < 0 ? -1 : 1;
    volatile double sum = in.format == F64 ? sign * high + sign * low : sign * sticky_sum(high, low, NEAREST);
    return encode(sum, in.format, in.rounding, in.flags);
  }
  double x = decode(value, in.from_format, in.from_format == F32 ? in.flags : 0);
  if (in.mode) x = round_whole(x, in.rounding);
  if (in.format == F32 && in.from_format == BF16) return u32(value) << 16;
  if (in.format == F32 && in.from_format == F64 && x != x) return same_bits<u32>(float(x));
  if (in.format) return encode(x, in.format, in.rounding, in.format == F32 ? in.flags : in.flags & ~FTZ);
  if (x != x) return in.bits == 64 || in.from_format == F64 ? extend(1ull << (in.bits - 1), in.bits, in.is_signed) : 0;
  return clamp(i128(fmax(-0x1p65, fmin(x, 0x1p65))), in.bits, in.is_signed);
}

static u32 convert(Machine&, Warp& w, const Instruction& in, u32 mask) {
  const u64* a = w.row(in.s[0]);
  u64* d = w.row(in.d[0]);
  spread_taint(w, in, mask);
  if (!in.format && !in.from_format && !(in.flags & SATURATE)) {
    EACH_LANE(mask) d[l] = extend(extend(a[l], in.from_bits, in.from_signed), in.bits, in.is_signed);
    return mask;
  }
  RoundingMode mode(in);
  EACH_LANE(mask) d[l] = converted(a[l], in);
  return mask;
}
