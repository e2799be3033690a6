// Instructions on whole numbers and bits, which read and write registers alone.
#pragma once
#include "machine.h"

using i128 = __int128;

NEVER_INLINE static void merge_taints(Warp& w, const Instruction& in, u32 mask) {
  Taint taint{};
  for (int k = 0; k < 4; ++k) {
    Taint source = w.taints[in.s[k]];
    if (source.lanes & mask) taint = {taint.lanes | source.lanes, source.origin};
  }
  set_taint(w, in.d[0], mask, taint);
}

// A result is undefined where any source is.
ALWAYS_INLINE void spread_taint(Warp& w, const Instruction& in, u32 mask) {
  Taint* taints = w.taints.items;
  if ((taints[in.s[0]].lanes | taints[in.s[1]].lanes | taints[in.s[2]].lanes | taints[in.s[3]].lanes) & mask) merge_taints(w, in, mask);
  else taints[in.d[0]].lanes &= ~mask;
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
  i64 rank(u64 value) const { return extend(value, bits, is_signed) ^ u64(!is_signed) << 63; }  // In the values' own order.
  bool less() const { return rank(a) < rank(b); }
};

// `is_common` gives the operation a vector loop, which takes longer to compile.
template <auto formula, bool is_common, auto taint = spread_taint>
u32 integer(Machine&, Warp& w, const Instruction& in, u32 mask) {
  const u64 *a = w.row(in.s[0]), *b = w.row(in.s[1]), *c = w.row(in.s[2]), *e = w.row(in.s[3]);
  u64* d = w.row(in.d[0]);
  int bits = in.bits, mode = in.mode;
  bool is_signed = in.is_signed;
  taint(w, in, mask);
  auto result = [=](i64 l) { return formula(Operands{a[l], b[l], c[l], e[l], bits, mode, is_signed}); };
  if constexpr (is_common) set_lanes(d, mask, result);
  else EACH_LANE(mask) d[l] = result(l);
  return mask;
}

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
inline u64 shl(O o) { return o.a << (o.b & 63) & -u64((o.b & ALL) < 64); }
inline u64 shr(O o) {  // A negative number is inverted before and after, so that ones are shifted in.
  u64 negative = -u64(o.x() < 0) & -u64(o.is_signed);
  return ((o.x() ^ negative) >> (o.b & 63) & -u64((o.b & ALL) < 64)) ^ negative;
}
inline u64 popc(O o) { return __builtin_popcountll(o.raw(o.a)); }
inline u64 clz(O o) { return o.raw(o.a) ? __builtin_clzll(o.raw(o.a)) - (64 - o.bits) : o.bits; }
inline u64 compare(O o) {
  u64 if_less = bool(o.mode & LESS), if_equal = bool(o.mode & EQUAL), if_greater = bool(o.mode & GREATER);
  return o.rank(o.a) == o.rank(o.b) ? if_equal : o.less() ? if_less : if_greater;
}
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
inline u64 dp2a(O o) {  // As dp4a's, with a third bit that chooses the high two bytes of b.
  u64 total = o.c, b = o.mode & 4 ? o.b >> 16 : o.b;
  for (int k = 0; k < 16; k += 8) total += extend(o.a >> 2 * k, 16, o.mode & 1) * extend(b >> k, 8, o.mode & 2);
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
  u32 first = (a.lanes | b.lanes) & mask ? true_lanes(w.row(in.s[2])) & mask : 0;
  u32 origin = choice.lanes & mask ? choice.origin : a.lanes & first ? a.origin : b.origin;
  set_taint(w, in.d[0], mask, {choice.lanes | (a.lanes & first) | (b.lanes & ~first), origin});
}

template <auto formula>
u32 dividing(Machine& m, Warp& w, const Instruction& in, u32 mask) {
  const u64 *divisor = w.row(in.s[1]), kept = low_bits(in.bits);
  u32 by_zero = lanes_where([=](i64 l) { return !(divisor[l] & kept); }) & mask & ~w.taints[in.s[1]].lanes;
  integer<formula, false>(m, w, in, mask);
  if (by_zero) set_taint(w, in.d[0], by_zero, {ALL, m.origin({ZERO_DIVISOR, in.site, m.thread(w, __builtin_ctz(by_zero))})});
  return mask;
}
