// Loads, stores and atomics, a lane at a time. A bad access is reported and skipped, so that one fault does not hide the next.
#pragma once
#include "races.h"
#include "reals.h"
#include "regions.h"
#include "screening.h"

// Where an access lands. `data` is null if that is outside every array. checked_access gives it its `shadow`.
struct Place { u8 *data, *state; Region* region; Shadow* shadow; u64 offset; };

// Where an unbacked array's pattern holds a byte. Each repeat is shifted, so that an index that is off by a power of two
// still reads other values.
inline u64 pattern_offset(const Region& region, u64 offset) { return (offset + (offset >> 16) * 4112 + (offset >> 28) * 48) & region.wrap; }

inline bool fits(u64 offset, u64 width, u64 size) { return offset < size && width <= size - offset; }

ALWAYS_INLINE Place find(Machine& m, Warp& w, u32 lane, const Instruction& in, u64 address, u64 width, Touch touch = LOAD) {
  Job& job = m.job;
  if (u64 offset = address - LOCAL_WINDOW; offset < 1ull << 32) {
    u64 at = lane * job.stack_bytes + offset, top = w.row(FRAME)[lane] + in.frame;
    return fits(offset, width, top < u64(job.stack_bytes) ? top : job.stack_bytes) ? Place{&w.stack[at], &w.stack_state[at]} : Place{};
  }
  Region* region = region_at(m, address, touch);
  if (!region || !fits(address - region->base, width, region->size)) return {};
  u64 offset = address - region->base;
  if (region->wrap) return {region->data + pattern_offset(*region, offset), region->state, region, nullptr, offset};
  return {region->data + offset, region->state + offset, region, nullptr, offset};
}

// The lanes for which this access comes before the wait of a programmatic dependent launch.
static u32 early_lanes(const Machine& m, const Warp& w, const Instruction& in) {
  if (!m.job.starts_early) return 0;
  return m.job.hoists_loads && in.flags & NON_COHERENT ? ALL : ~w.waited_for_grid;
}

// Finds where one lane's access lands, reports any fault in it, and counts it in the array's traffic.
static Place checked_access(Machine& m, Warp& w, u32 lane, const Instruction& in, Touch touch, u64 address, u64 width,
                            const u8* stored = nullptr) {
  Place place = find(m, w, lane, in, address, width, touch);
  int fault = !place.data ? OUT_OF_BOUNDS : address & (width - 1) ? MISALIGNED : NOTHING;
  if (!fault && touch && place.region && place.region->read_only) fault = READ_ONLY, place = {};
  if (fault) m.report({fault, in.site, m.thread(w, lane), touch, i64(address), i64(width)});
  if (!place.region) return place;
  Region& region = *place.region;
  count_traffic(region, touch, width, 1, place.offset);
  if (region.wrap) return place;
  Shadow& shadow = *(place.shadow = &shadow_of(m, region));
  if (touch && region.read_only) m.keep_order();  // The write is misaligned too, and nothing watches this array.
  if (shadow.watch != BY_MARKS || !is_shared(region)) {
    Run run{place.offset, u32(width), lane};
    screen(m, w, in, {region, shadow, touch, width, bool(early_lanes(m, w, in) >> lane & 1), &run, 1});
  }
  if (shadow.watch == BY_MARKS) track(m, w, lane, in, touch, region, shadow, place.offset, width, stored);
  return place;
}

// Works out each lane's address, and logs them if asked to. Returns the lanes whose address is defined.
static u32 addresses(Machine& m, Warp& w, const Instruction& in, int source, int space, i64 offset, Touch touch,
                     i64 width, u32 mask, u64* found) {
  mask &= ~m.require_defined(w, in, in.s[source], mask);
  const u64* given = w.row(in.s[source]);
  u64 window = space == SHARED ? SHARED_WINDOW : space == LOCAL ? LOCAL_WINDOW : 0, kept = low_bits(window ? 32 : 64);
  ALL_LANES found[l] = window + ((given[l] + offset) & kept);
  if (Job& job = m.job; job.access_count < job.access_room && mask && !(in.flags & UNIFORM) && space != LOCAL) {
    i64 warp = 32 * m.block + w.number;
    if (job.watched[0] >= 0 && job.watched[0] != warp && job.watched[1] != warp) return mask;
    Access& access = job.accesses[job.access_count++] = {in.site, m.block, w.number, touch, width, mask, m.interval, w.weight};
    EACH_LANE(mask) access.address[l] = found[l];
  }
  return mask;
}

inline u64 read_bytes(const u8* from, int bytes) {
  u64 value = 0;
  if (bytes == 4) memcpy(&value, from, 4);
  else if (bytes == 2) memcpy(&value, from, 2);
  else if (bytes == 8) memcpy(&value, from, 8);
  else value = *from;
  return value;
}

// A value is undefined only if all its bytes are: a wide load may well take in padding that is never used.
inline u8 state_of(Machine& m, const Warp& w, u32 lane, const Instruction& in, const u8* state, int bytes, u64 address) {
  if (!*state || memchr(state, DEFINED, bytes)) return memchr(state, EXCUSED, *state || bytes > 1 ? bytes : 0) ? EXCUSED : DEFINED;
  return *state == NEVER_WRITTEN ? m.origin({UNWRITTEN_READ, in.site, m.thread(w, lane), LOAD, i64(address), bytes}) : *state;
}

// In global memory, only what differs is written. So the states of an array that is all defined never take up memory.
ALWAYS_INLINE void write(Machine& m, Place place, const u8* data, const u8* state, int width) {
  if (!place.data || (place.region && place.region->wrap)) return;
  bool writes_data = true, writes_state = true;
  if (place.region && !is_shared(*place.region)) {
    writes_data = memcmp(place.data, data, width), writes_state = memcmp(place.state, state, width);
    if (!writes_data && !writes_state) return;
    prepare_to_change(m, *place.region, *place.shadow->ledger, place.offset, width);
    m.job.changed = true;
  }
  if (writes_data) memcpy(place.data, data, width);
  if (writes_state) memcpy(place.state, state, width);
}

// A thread that reads a flag again and again may be waiting for another.
inline void note_poll(Machine& m, Place place) {
  if (!place.region) return;
  m.polled_global |= place.region->base < SHARED_WINDOW;
  m.polled_host |= place.region->base < GLOBAL_WINDOW;
}

// Of the lanes in `mask`, those in `sound` have a defined address.
static void load_each(Machine& m, Warp& w, const Instruction& in, u32 mask, u32 sound, const u64* address) {
  int bytes = in.bits / 8, width = bytes * in.count;
  EACH_LANE(mask) {
    Place place = sound >> l & 1 ? checked_access(m, w, l, in, LOAD, address[l], width) : Place{};
    if (in.flags & OBSERVES) note_poll(m, place);
    for (int k = 0, at = 0; k < in.count; ++k, at += bytes) {
      if (!place.data) {
        set_lane(w, in.d[k], l, 0, EXCUSED);
        continue;
      }
      u8 state = read_bytes(place.state + at, bytes) ? state_of(m, w, l, in, place.state + at, bytes, address[l] + at) : 0;
      set_lane(w, in.d[k], l, extend(read_bytes(place.data + at, bytes), in.bits, in.is_signed), state);
    }
  }
}

// The part of an overrunning store that was in bounds must not be reported as "never written" as well.
static void excuse_byte(Machine& m, Place place) {
  Region* region = place.region;
  if (!region || region->wrap || region->read_only) return;
  if (!is_shared(*region)) {
    m.keep_order_this_once();  // No watch sees this write.
    prepare_to_change(m, *region, *shadow_of(m, *region).ledger, place.offset, 1);
  }
  *place.state = EXCUSED;
}

static void store_each(Machine& m, Warp& w, const Instruction& in, u32 sound, const u64* address) {
  int bytes = in.bits / 8, width = bytes * in.count;
  EACH_LANE(sound) {
    u8 data[24], state[24];
    for (int k = 0; k < in.count; ++k) {
      memcpy(data + k * bytes, &w.row(in.s[1 + k])[l], 8);
      memset(state + k * bytes, lane_state(w, in.s[1 + k], l), 8);
    }
    Place place = checked_access(m, w, l, in, STORE, address[l], width, data);
    write(m, place, data, state, width);
    if (place.data || address[l] & (width - 1)) continue;
    for (int at = 0; at < width; ++at) excuse_byte(m, find(m, w, l, in, address[l] + at, 1, STORE));
  }
}

enum Update { ADD, MIN, MAX, INC, DEC, AND, OR, XOR, EXCH, CAS };

static u64 updated(u64 old, u64 b, u64 c, const Instruction& in) {
  if (in.format) {
    double x = decode(old, in.format, in.flags), y = decode(b, in.format, in.flags);
    static constexpr Instruction plain{};
    double result = in.mode == ADD ? x + y : in.mode == MIN ? reals::min(x, y, 0, plain) : reals::max(x, y, 0, plain);
    if (result != result && in.mode == ADD) result = settled_nan(reals::add, result, x, y, 0);
    return encode(result, in.format, NEAREST, in.flags);
  }
  Operands o{old, b, 0, 0, int(in.bits), 0, bool(in.is_signed)};
  switch (in.mode) {
    case ADD: return old + b;
    case MIN: return formulas::min(o);
    case MAX: return formulas::max(o);
    case INC: return o.less() ? old + 1 : 0;
    case DEC: return !o.x() || o.x() > o.y() ? b : old - 1;
    case AND: return old & b;
    case OR: return old | b;
    case XOR: return old ^ b;
    case EXCH: return b;
    default: return o.x() == o.y() ? c : old;
  }
}

static void update_each(Machine& m, Warp& w, const Instruction& in, u32 mask, u32 sound, const u64* address) {
  int bytes = in.bits / 8, width = bytes * in.count;
  EACH_LANE(mask) {
    Place place = sound >> l & 1 ? checked_access(m, w, l, in, ATOMIC, address[l], width) : Place{};
    if (in.flags & OBSERVES) note_poll(m, place);
    u8 data[24], state[24];
    for (int k = 0, at = 0; k < in.count; ++k, at += bytes) {
      u64 old = place.data ? read_bytes(place.data + at, bytes) : 0;
      u8 old_state = place.data ? state_of(m, w, l, in, place.state + at, bytes, address[l] + at) : u8(EXCUSED);
      u64 value = updated(old, w.row(in.s[1 + k])[l], w.row(in.s[2])[l], in);
      memcpy(data + at, &value, 8);
      memset(state + at, old_state && in.mode != EXCH ? old_state : lane_state(w, in.s[1 + k], l), 8);
      set_lane(w, in.d[k], l, old, old_state);
    }
    write(m, place, data, state, width);
  }
}

// cp.async reads now, and its bytes land when the thread waits for them. Until then the target is undefined.
static u32 start_copy(Machine& m, Warp& w, const Instruction& in, u32 mask) {
  u64 from[32], to[32];
  u32 sound = addresses(m, w, in, 1, GLOBAL, 0, LOAD, in.count, mask, from);
  EACH_LANE(addresses(m, w, in, 0, SHARED, 0, STORE, in.count, sound, to)) {
    Copy copy{l, u32(&in - m.job.code), w.groups[l], to[l]};
    u32 wanted = w.row(in.s[2])[l];
    if (wanted >= in.count) wanted = in.count;
    for (u32 at = 0, step = wanted == in.count ? wanted : 1; at < wanted; at += step) {
      Place source = checked_access(m, w, l, in, LOAD, from[l] + at, step);
      for (u32 k = 0; k < step; ++k) {
        copy.data[at + k] = source.data ? source.data[k] : 0;
        copy.state[at + k] = source.data ? state_of(m, w, l, in, source.state + k, 1, from[l] + at) : u8(EXCUSED);
      }
    }
    if (Place target = checked_access(m, w, l, in, STORE, to[l], in.count); target.data) {
      memset(target.state, m.origin({COPY_PENDING, in.site, m.thread(w, l), STORE, i64(to[l])}), in.count);
      w.copies.push(copy);
    }
  }
  return mask;
}

static u32 commit_copies(Machine&, Warp& w, const Instruction&, u32 mask) {
  EACH_LANE(mask) ++w.groups[l];
  return mask;
}

static u32 wait_for_copies(Machine& m, Warp& w, const Instruction& in, u32 mask) {
  u64 kept = 0;
  for (u64 at = 0; at < w.copies.count; ++at) {
    Copy copy = w.copies[at];
    const Instruction& start = m.job.code[copy.pc];
    if (mask >> copy.lane & 1 && copy.group + in.count < w.groups[copy.lane])
      write(m, checked_access(m, w, copy.lane, start, STORE, copy.address, start.count), copy.data, copy.state, start.count);
    else w.copies[kept++] = copy;
  }
  w.copies.count = kept;
  return mask;
}

// Where a call of printf is kept, if it is. Once the room is full, it may take the place of one that is further from the focus.
static Print* room_for_print(Job& job, i64 thread) {
  if (job.print_count < job.print_room) return job.prints + job.print_count;
  if (!job.print_focus || !job.print_room) return nullptr;
  auto distance = [&](i64 other) { return labs(other - (job.print_focus - 1)); };
  Print* furthest = job.prints;
  for (Print* kept = job.prints; kept < job.prints + job.print_room; ++kept) {
    i64 further = distance(kept->thread) - distance(furthest->thread);
    if (further > 0 || (!further && kept->number > furthest->number)) furthest = kept;
  }
  return distance(thread) < distance(furthest->thread) ? furthest : nullptr;
}

// Python formats the text afterwards, from a copy of the arguments.
static u32 print(Machine& m, Warp& w, const Instruction& in, u32 mask) {
  m.keep_order();
  m.job.changed = true;
  EACH_LANE(mask) {
    Print* room = room_for_print(m.job, m.thread(w, l));
    i64 number = m.job.print_count++;
    if (!room) continue;
    Print& line = *room = {m.thread(w, l), number, w.row(in.s[0])[l]};
    for (u64 at = 0; at < sizeof line.arguments; ++at) {
      Place place = find(m, w, l, in, w.row(in.s[1])[l] + at, 1);
      if (!place.data) break;
      line.arguments[at] = *place.data;
    }
  }
  return mask;
}
