// Ordering by fences, as in PTX's memory model: one thread runs a fence and then writes a flag, and another reads it.
//
// What a thread knows to have happened is a node of a graph that only grows. A node holds one fact, and also stands
// for all that its two parents do, so passing knowledge on takes constant time however much of it there is.
#pragma once
#include "machine.h"

constexpr int TICKS_FOR_A_NODE = 200;

static u32 add_node(Machine& m, Node node) {
  if (!m.nodes.count) m.nodes.push({});
  node.block = m.block - m.job.first_block, node.clock = m.clock;
  m.nodes.push(node);
  m.job.ticks += TICKS_FOR_A_NODE;
  return m.nodes.count - 1;
}

// A node that stands for both. The lanes of a warp mostly ask for the same one, so a recent one is used again.
static u32 united(Machine& m, u32 one, u32 other) {
  u32 newer = one > other ? one : other, older = one > other ? other : one;
  if (!older || older == newer || m.nodes[newer].left == older || m.nodes[newer].right == older) return newer;
  for (u64 at = m.nodes.count - 1; at > newer && at + 8 > m.nodes.count; --at)
    if (m.nodes[at].left == newer && m.nodes[at].right == older) return at;
  return add_node(m, {.left = newer, .right = older});
}

// Threads that meet at a barrier or a shuffle pool what they know: first gather from all, then hand out to all.
inline void gather(Machine& m, const Warp& w, u32 lanes, Knowledge& pool) {
  EACH_LANE(lanes) {
    const Knowledge& own = w.knowledge[l];
    pool.observed = united(m, pool.observed, own.observed);
    pool.acquired = united(m, pool.acquired, own.acquired);
    pool.for_block = united(m, pool.for_block, own.for_block);
    pool.for_grid = united(m, pool.for_grid, own.for_grid);
  }
}

inline void hand_out(Warp& w, u32 lanes, const Knowledge& pool) { EACH_LANE(lanes) w.knowledge[l] = pool; }

inline void pool_knowledge(Machine& m, Warp& w, u32 lanes) {
  if (w.waited_for_grid & lanes) w.waited_for_grid |= lanes;
  if (!m.nodes.count) return;
  Knowledge pool{};
  gather(m, w, lanes, pool);
  hand_out(w, lanes, pool);
}

// All that these lanes have done, and all that barriers have ordered before it.
static u32 done_so_far(Machine& m, const Warp& w, u32 mask) {
  u32 now = ++m.clock;
  u32 node = add_node(m, {.warp = w.number, .lanes = mask, .before = now, .loads_before = now, .block_before = m.all_seen});
  auto also = [&](u32 warp, u32 lanes, u32 before, u32 loads_before) {
    if (loads_before > m.all_seen) node = add_node(m, {.left = node, .warp = warp, .lanes = lanes, .before = before, .loads_before = loads_before});
  };
  if (mask != ALL) also(w.number, ALL, w.synced, w.converged);
  for (int k = 0; k < m.warp_count; ++k) also(k, ALL, w.warp_seen[k], w.warp_seen[k]);
  if (!w.has_lane_seen) return node;
  for (int other = 0; other < 32; ++other) {
    u32 seen = 0;
    EACH_LANE(mask) seen = w.lane_seen[l][other] > seen ? w.lane_seen[l][other] : seen;
    if (!(mask >> other & 1)) also(w.number, 1u << other, seen, seen);
  }
  return node;
}

enum FenceMode { RELEASES = 1, ACQUIRES = 2 };

static u32 fence(Machine& m, Warp& w, const Instruction& in, u32 mask) {
  if (m.job.sampled) return mask;
  bool is_wide = !(in.flags & BLOCK_SCOPE);
  u32 done = in.mode & RELEASES ? done_so_far(m, w, mask) : 0;
  m.fenced_for_host |= done && in.flags & SYSTEM_SCOPE;
  EACH_LANE(mask) {
    Knowledge& own = w.knowledge[l];
    if (in.mode & ACQUIRES && is_wide) own.acquired = own.observed;
    if (!done) continue;
    own.for_block = united(m, united(m, done, own.observed), own.for_block);
    if (is_wide) own.for_grid = own.for_block;
  }
  return mask;
}

// A strong access to a flag. A read takes what earlier writes released. An atomic adds to that, and a store replaces it.
static void pass_through_flag(Machine& m, Knowledge& own, const Instruction& in, Touch touch, const Region& region,
                              Shadow& shadow, u64 offset, u64 width) {
  if (!shadow.released.items) {
    if (touch == LOAD || !own.for_block) return;
    shadow.released.allocate(region.size / 4);
  }
  Released& flag = shadow.released[offset / 4];
  bool is_wide = !(in.flags & BLOCK_SCOPE) && region.base < SHARED_WINDOW;
  u32 block = m.block - m.job.first_block;
  if (flag.block != block) flag.block = block, flag.to_block = 0;
  if (in.flags & OBSERVES) own.observed = united(m, own.observed, united(m, flag.to_block, is_wide ? flag.to_grid : 0));
  if (touch == LOAD) return;
  if (touch == STORE && width >= 4) flag.to_block = flag.to_grid = 0;
  if (is_wide) flag.to_grid = united(m, flag.to_grid, own.for_grid);
  if (!is_wide || own.for_block != own.for_grid) flag.to_block = united(m, flag.to_block, own.for_block);
}

static void learn(Machine& m, Search& search, const Node& node) {
  auto raise = [&](Bound& bound, u32 before, u32 loads_before) {
    if (bound.round != search.round) bound = {search.round};
    if (before > bound.before) bound.before = before;
    if (loads_before > bound.loads_before) bound.loads_before = loads_before;
  };
  raise(search.blocks[node.block], node.block_before, node.block_before);
  EACH_LANE(node.lanes) {
    i64 inside = 32 * node.warp + l;
    if (inside < m.threads) raise(search.threads[node.block * m.threads + inside], node.before, node.loads_before);
  }
  m.nodes[node.left].reached[&search - m.searches] = m.nodes[node.right].reached[&search - m.searches] = search.round;
}

// Whether `root` knows of the marked access. The graph is read from the newest node back, only as far as the answer
// needs, and the next question about the same root goes on from there.
static bool knows(Machine& m, Search& search, u32 root, Mark mark) {
  if (!root) return false;
  int which = &search - m.searches;
  if (!search.blocks.items) search.blocks.allocate(m.job.block_count), search.threads.allocate(m.job.block_count * m.threads);
  if (search.root != root) m.nodes[root].reached[which] = ++search.round, search.root = search.next = root;
  u32 thread = mark.thread - 1, block = thread / m.threads;
  auto covers = [&](const Bound& bound) {
    return bound.round == search.round && mark.clock < (mark.touch() == LOAD ? bound.loads_before : bound.before);
  };
  for (; !covers(search.threads[thread]) && !covers(search.blocks[block]); --search.next, m.job.ticks += 2) {
    const Node& node = m.nodes[search.next];
    if (!search.next || node.block < block || (node.block == block && node.clock <= mark.clock)) return false;
    if (node.reached[which] == search.round) learn(m, search, node);
  }
  return true;
}

// griddepcontrol. Until a thread has waited, a programmatic dependent launch overlaps the kernel before it.
static u32 wait_for_grid(Machine& m, Warp& w, const Instruction&, u32 mask) {
  w.waited_for_grid |= mask;
  m.job.waits_before_trigger |= !m.has_triggered;
  return mask;
}

static u32 trigger_dependents(Machine& m, Warp&, const Instruction&, u32 mask) {
  m.has_triggered = true;
  return mask;
}
