// Loads, stores and atomics, made for a whole warp at once where every lane's access is sound and in one array.
// Otherwise these functions change nothing and return false, and memory.h takes the lanes one by one.
#pragma once
#include "memory.h"

constexpr u8 ALL_DEFINED[32 * 16] = {};

// Where the lanes of one instruction land.
struct Landing {
  u64 address[32];
  u32 lanes;  // Those whose address is defined.
  u64 width, highest;
  Region* region;
  Shadow* shadow;
  bool is_early;
  Run runs[32];
  int run_count;

  bool is_one_stretch() const { return runs[0].size == 32 * width; }
  u64 offset(u32 lane) const { return address[lane] - region->base; }
  Place place(u64 offset) const { return {region->data + offset, region->state + offset, region, shadow, offset}; }
};

// Groups the lanes into runs. Of many neighbours that read one address, two are enough to show that several did.
static void find_runs(Landing& landing, Touch touch) {
  const u64 *address = landing.address, width = landing.width, base = landing.region->base;
  u64 strays = 0;
  ALL_LANES strays |= address[l] ^ (address[0] + (l << __builtin_ctzll(width)));
  if (!strays && landing.lanes == ALL) {
    landing.runs[0] = {address[0] - base, u32(32 * width), 0}, landing.run_count = 1;
    return;
  }
  u64 steps[32];
  steps[0] = 0;
  for (int l = 1; l < 32; ++l) steps[l] = address[l] - address[l - 1];
  u32 kept = landing.lanes;
  u32 repeating = touch == STORE ? 0 : lanes_where([&](i64 l) { return steps[l] == 0; }) & kept & kept << 1;
  kept &= ~(repeating & repeating << 1);
  u64 following = lanes_where([&](i64 l) { return steps[l] == width; }) & kept & kept << 1;
  int count = 0;
  EACH_LANE(kept & ~following) landing.runs[count++] = {address[l] - base, u32(width * (1 + __builtin_ctzll(~following >> (l + 1)))), l};
  landing.run_count = count;
}

// Works out the addresses. Returns whether the lanes can be taken together, which they cannot if any is at fault.
static bool land(Machine& m, Warp& w, const Instruction& in, Touch touch, u32 mask, Landing& landing) {
  u64 width = landing.width = in.bits / 8 * in.count;
  landing.lanes = addresses(m, w, in, 0, in.space, in.offset, touch, width, mask, landing.address);
  if (landing.lanes != mask || m.job.is_careful) return false;
  Region* region = landing.region = region_at(m, landing.address[__builtin_ctz(mask)], touch);
  if (!region || region->wrap || (touch != LOAD && region->read_only)) return false;
  landing.shadow = &shadow_of(m, *region);
  u32 early = mask & early_lanes(m, w, in);
  if (early && early != mask) return false;
  landing.is_early = early;
  find_runs(landing, touch);
  u64 low_bits_seen = region->base, highest = 0;
  for (int at = 0; at < landing.run_count; ++at) {
    auto [offset, size, lane] = landing.runs[at];
    if (!fits(offset, size, region->size)) return false;
    __builtin_prefetch(region->data + offset);  // Scattered lanes then wait for the CPU's memory together.
    low_bits_seen |= offset;
    if (offset + size - width > highest) highest = offset + size - width;
  }
  landing.highest = highest;
  return !(low_bits_seen & (width - 1));
}

// Counts the access in its array's traffic, and checks it for races. A store's marks are left to store_with_marks.
static void account_for(Machine& m, Warp& w, const Instruction& in, Touch touch, const Landing& landing) {
  count_traffic(*landing.region, touch, landing.width, __builtin_popcount(landing.lanes), landing.highest);
  screen(m, w, in, {*landing.region, *landing.shadow, touch, landing.width, landing.is_early, landing.runs, landing.run_count});
  if (landing.shadow->watch != BY_MARKS || touch == STORE) return;
  EACH_LANE(landing.lanes) track(m, w, l, in, touch, *landing.region, *landing.shadow, landing.offset(l), landing.width, nullptr);
}

// Whether a store races depends on the value that it finds, so each lane's bytes land before the next lane is tracked.
NEVER_INLINE static void store_with_marks(Machine& m, Warp& w, const Instruction& in, const Landing& landing, const u8* data) {
  EACH_LANE(landing.lanes) {
    track(m, w, l, in, STORE, *landing.region, *landing.shadow, landing.offset(l), landing.width, data + l * landing.width);
    write(m, landing.place(landing.offset(l)), data + l * landing.width, ALL_DEFINED, landing.width);
  }
}

template <class Word>
ALWAYS_INLINE Word word_at(const u8* bytes) {
  Word word;
  memcpy(&word, bytes, sizeof word);
  return word;
}

// Nonzero if any of these states is.
ALWAYS_INLINE u64 any_state(const u8* state, u64 size) {
  u64 found = 0, at = 0;
  for (; at + 8 <= size; at += 8) found |= word_at<u64>(state + at);
  for (; at < size; ++at) found |= state[at];
  return found;
}

template <class Word>
inline bool finds_all_defined(const Landing& landing) {
  if (landing.region->is_defined) return true;
  u64 states = 0;
  for (int at = 0; at < landing.run_count; ++at) {
    const Run& run = landing.runs[at];
    const u8* state = landing.region->state + run.offset;
    states |= run.size == sizeof(Word) ? word_at<Word>(state) : any_state(state, run.size);
  }
  return !states;
}

inline bool sources_are_defined(const Warp& w, const Instruction& in, u32 mask) {
  for (int k = 0; k < in.count; ++k)
    if (w.taints[in.s[1 + k]].lanes & mask) return false;
  return true;
}

template <class Word>
bool load_together(Machine& m, Warp& w, const Instruction& in, const Landing& landing) {
  if (!finds_all_defined<Word>(landing)) return false;
  account_for(m, w, in, LOAD, landing);
  if (in.flags & OBSERVES) note_poll(m, landing.place(0));
  const u64 *address = landing.address, base = landing.region->base;
  for (int k = 0; k < in.count; ++k) {
    u64* d = w.row(in.d[k]);
    const u8 *data = landing.region->data + k * sizeof(Word), *first = data + landing.runs[0].offset;
    if (landing.is_one_stretch() && in.count == 1) {
      ALL_LANES d[l] = word_at<Word>(first + l * sizeof(Word));
    } else {
      set_lanes(d, landing.lanes, [=](i64 l) { return word_at<Word>(data + (address[l] - base)); });
    }
    if (in.is_signed) set_lanes(d, landing.lanes, [=](i64 l) { return extend(d[l], 8 * sizeof(Word), true); });
    set_taint(w, in.d[k], landing.lanes, {});
  }
  return true;
}

template <class Word>
bool store_together(Machine& m, Warp& w, const Instruction& in, const Landing& landing) {
  if (!sources_are_defined(w, in, landing.lanes)) return false;
  account_for(m, w, in, STORE, landing);
  Word words[32 * 4];  // As they will lie in memory: one lane's, and then the next lane's.
  const i64 count = in.count;
  for (int k = 0; k < count; ++k) {
    const u64* source = w.row(in.s[1 + k]);
    if (count == 1) {
      ALL_LANES words[l] = source[l];
    } else {
      for (int l = 0; l < 32; ++l) words[l * count + k] = source[l];
    }
  }
  if (landing.shadow->watch == BY_MARKS) return store_with_marks(m, w, in, landing, reinterpret_cast<const u8*>(words)), true;
  for (int at = 0; at < landing.run_count; ++at) {
    const Run& run = landing.runs[at];
    const u8* data = reinterpret_cast<const u8*>(words + run.first_lane * count);
    // With a size that the compiler knows, the comparisons and copies are single instructions.
    if (run.size == sizeof(Word)) write(m, landing.place(run.offset), data, ALL_DEFINED, sizeof(Word));
    else write(m, landing.place(run.offset), data, ALL_DEFINED, run.size);
  }
  return true;
}

static bool update_together(Machine& m, Warp& w, const Instruction& in, const Landing& landing) {
  if (landing.width != 4 || in.count != 1 || !sources_are_defined(w, in, landing.lanes) || !finds_all_defined<u32>(landing)) return false;
  account_for(m, w, in, ATOMIC, landing);
  if (in.flags & OBSERVES) note_poll(m, landing.place(0));
  EACH_LANE(landing.lanes) {
    Place place = landing.place(landing.offset(l));
    u32 old = word_at<u32>(place.data), value = updated(old, w.row(in.s[1])[l], w.row(in.s[2])[l], in);
    write(m, place, reinterpret_cast<const u8*>(&value), ALL_DEFINED, sizeof value);
    w.row(in.d[0])[l] = old;
  }
  set_taint(w, in.d[0], landing.lanes, {});
  return true;
}

// A kernel's parameter is the same for every lane.
static bool load_parameter(Machine& m, Warp& w, const Instruction& in, u32 mask) {
  int bytes = in.bits / 8;
  Place place = find(m, w, 0, in, w.row(in.s[0])[0] + in.offset, bytes * in.count);
  for (int k = 0; place.data && k < in.count; ++k) {
    fill_lanes(w.row(in.d[k]), mask, extend(read_bytes(place.data + k * bytes, bytes), in.bits, in.is_signed));
    set_taint(w, in.d[k], mask, {});
  }
  return place.data;
}

using Together = bool (*)(Machine&, Warp&, const Instruction&, const Landing&);
constexpr Together LOADS[] = {load_together<u8>, load_together<uint16_t>, load_together<u32>, load_together<u64>};
constexpr Together STORES[] = {store_together<u8>, store_together<uint16_t>, store_together<u32>, store_together<u64>};

static u32 load(Machine& m, Warp& w, const Instruction& in, u32 mask) {
  if (in.flags & UNIFORM && load_parameter(m, w, in, mask)) return mask;
  w.polls += in.flags & (STRONG | VOLATILE) && in.space != LOCAL;
  Landing landing;
  if (!land(m, w, in, LOAD, mask, landing) || !LOADS[__builtin_ctz(in.bits / 8)](m, w, in, landing))
    load_each(m, w, in, mask, landing.lanes, landing.address);
  return mask;
}

static u32 store(Machine& m, Warp& w, const Instruction& in, u32 mask) {
  Landing landing;
  if (!land(m, w, in, STORE, mask, landing) || !STORES[__builtin_ctz(in.bits / 8)](m, w, in, landing))
    store_each(m, w, in, landing.lanes, landing.address);
  return mask;
}

static u32 atomic(Machine& m, Warp& w, const Instruction& in, u32 mask) {
  w.polls += bool(in.flags & OBSERVES);
  Landing landing;
  if (!land(m, w, in, ATOMIC, mask, landing) || !update_together(m, w, in, landing))
    update_each(m, w, in, mask, landing.lanes, landing.address);
  return mask;
}
