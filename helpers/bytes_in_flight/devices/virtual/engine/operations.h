// Control flow, and the table of all the operations.
#pragma once
#include "masked_loads.h"
#include "matrices.h"
#include "real_rows.h"
#include "stepping.h"
#include "together.h"
#include "whole_warp.h"

static u32 branch(Machine&, Warp& w, const Instruction& in, u32 mask) { return resume(w, in.offset, mask), 0; }

static u32 exit_thread(Machine&, Warp& w, const Instruction&, u32 mask) { return w.live &= ~mask, 0; }

// Halts the launch. The instruction's mode is the kind of event to report.
static u32 stop(Machine& m, Warp& w, const Instruction& in, u32 mask) {
  u32 lane = __builtin_ctz(mask);
  m.halt({in.mode, in.site, m.thread(w, lane), 0, i64(w.row(in.s[0])[lane])});
}

// A function's address is its first instruction. `offset` is the caller's frame, and `mode` and `count` its registers.
static u32 call(Machine& m, Warp& w, const Instruction& in, u32 mask) {
  EACH_LANE(mask) {
    u64 target = w.row(in.s[0])[l];
    if (!target || target >= u64(m.job.entry) || !(m.job.code[target].flags & LEADER)) m.halt({TRAP, in.site, m.thread(w, l)});
    if ((w.row(FRAME)[l] += in.offset) + m.job.frame_bytes > u64(m.job.stack_bytes)) m.halt({STACK_OVERFLOW, in.site, m.thread(w, l)});
    if (m.job.recursive)
      for (i64 r = in.mode; r < in.mode + in.count; ++r) w.calls[l].push(w.row(r)[l]), w.calls[l].push(lane_state(w, r, l));
    w.calls[l].push(&in - m.job.code);
    resume(w, target, 1u << l);
  }
  return 0;
}

static u32 come_back(Machine& m, Warp& w, const Instruction&, u32 mask) {
  EACH_LANE(mask) {
    Array<u64>& stack = w.calls[l];
    u64 pc = stack[--stack.count];
    const Instruction& from = m.job.code[pc];
    w.row(FRAME)[l] -= from.offset;
    if (m.job.recursive)
      for (i64 r = from.mode + from.count; r-- > from.mode; stack.count -= 2) set_lane(w, r, l, stack[stack.count - 2], stack[stack.count - 1]);
    resume(w, pc + 1, 1u << l);
  }
  return 0;
}

static u32 nothing(Machine&, Warp&, const Instruction&, u32 mask) { return mask; }

// `cost` is in ticks for each lane. Limits count ticks and never seconds, so a busy machine changes no verdict.
struct Row { const char* name; Operation run; int cost; };
#define INTEGER(name) {#name, integer<formulas::name, false>, 1}
#define COMMON_INTEGER(name) {#name, integer<formulas::name, true>, 1}
#define BITS(name) {#name, integer<formulas::name, false, narrow_taint>, 1}
#define COMMON_BITS(name) {#name, integer<formulas::name, true, narrow_taint>, 1}
#define REAL(name) {"real_" #name, real<reals::name>, 8}
#define COMMON_REAL(name, cost) {"real_" #name, common_real<reals::name, floats::name>, cost}
#define OTHER(name, cost) {#name, name, cost}
static const Row OPERATIONS[] = {
    COMMON_INTEGER(mov), COMMON_INTEGER(add), COMMON_INTEGER(sub), COMMON_INTEGER(mad), COMMON_INTEGER(min), COMMON_INTEGER(max),
    COMMON_INTEGER(differ), COMMON_INTEGER(shl), COMMON_INTEGER(shr), COMMON_INTEGER(compare),
    INTEGER(add_sat), INTEGER(sub_sat), INTEGER(carry), INTEGER(borrow), INTEGER(mad_hi), INTEGER(abs), INTEGER(sad),
    INTEGER(popc), INTEGER(clz), INTEGER(bfe), INTEGER(bfind), INTEGER(brev), INTEGER(dp4a), INTEGER(dp2a), INTEGER(fns),
    COMMON_BITS(both), COMMON_BITS(either), COMMON_BITS(pack), BITS(bfi), BITS(funnel), BITS(prmt), BITS(lop3),
    {"select", integer<formulas::select, true, chosen_taint>, 1},
    {"div", dividing<formulas::div>, 4}, {"rem", dividing<formulas::rem>, 4},
    COMMON_REAL(add, 4), COMMON_REAL(sub, 4), COMMON_REAL(mul, 4), COMMON_REAL(fma, 4), COMMON_REAL(max, 4),
    COMMON_REAL(min, 8), COMMON_REAL(div, 8), COMMON_REAL(neg, 8), COMMON_REAL(abs, 8), REAL(rcp), REAL(sqrt), REAL(rsqrt),
    REAL(approximate_rcp), REAL(approximate_rsqrt), REAL(approximate_sqrt), REAL(approximate_div), REAL(full_div),
    REAL(approximate_ex2), REAL(approximate_lg2), REAL(approximate_sin), REAL(approximate_cos), REAL(approximate_tanh),
    OTHER(compare_reals, 3), OTHER(convert, 4),
    OTHER(load, 20), OTHER(store, 35), OTHER(atomic, 50), OTHER(fence, 1), OTHER(start_copy, 100),
    OTHER(commit_copies, 1), OTHER(wait_for_copies, 50), OTHER(print, 1), OTHER(wait_for_grid, 0), OTHER(trigger_dependents, 0),
    OTHER(collective, 10), OTHER(active_mask, 1), OTHER(barrier, 4), OTHER(move_matrices, 20),
    OTHER(mask_off, 0), OTHER(release_masked, 0),
    OTHER(sign, 0), OTHER(step, 0), OTHER(note_access, 0), OTHER(note_shuffle, 0),
    OTHER(branch, 0), OTHER(exit_thread, 0), OTHER(stop, 0), OTHER(call, 20), OTHER(come_back, 20), OTHER(nothing, 0),
    {},
};
