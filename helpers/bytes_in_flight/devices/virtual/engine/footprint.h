// Which bytes of global memory a launch touched, and how. streams.py finds the races between launches from these.
#pragma once
#include "machine.h"

inline Use use_of(const Machine& m, const Instruction& in, Touch touch) {
  bool is_strong = (touch == ATOMIC || in.flags & STRONG) && !(in.flags & BLOCK_SCOPE);
  if (touch == LOAD) return is_strong ? ATOMIC_READ : READ;
  if (m.fenced_for_host && (is_strong || in.flags & VOLATILE)) return SIGNAL;
  if (!is_strong) return WRITE;
  return in.flags & SYSTEM_SCOPE ? SIGNAL : ATOMIC_WRITE;
}

inline void note_bytes(Machine& m, const Warp& w, u32 lane, const Instruction& in, Touch touch, const Region& region, u64 offset, u64 width) {
  bool is_early = m.job.starts_early && !(w.waited_for_grid >> lane & 1);
  Bitmap& map = m.footprints[&region - m.job.globals].maps[is_early][use_of(m, in, touch)];
  u64 word = offset / 64, bits = (1ull << width) - 1;
  if (!map.words.items) map.words.allocate(region.size / 64 + 1), map.first = word;
  map.words[word] |= bits << offset % 64;
  if (offset % 64 + width > 64) map.words[word + 1] |= bits >> (64 - offset % 64);
  if (word < map.first) map.first = word;
  if (word > map.last) map.last = word;
}

static void add_spans(Array<Span>& spans, const Bitmap& map, Span span) {
  bool inside = false;
  for (u64 word = map.first; word <= map.last + 1; ++word) {
    u64 bits = map.words[word];
    for (u64 edges = bits ^ (bits << 1 | inside); edges; edges &= edges - 1) {
      (inside ? span.end : span.first) = 64 * word + __builtin_ctzll(edges);
      if (inside) spans.push(span);
      inside = !inside;
    }
  }
}

// Python takes the spans over, and frees them with bif_free.
static void list_spans(Machine& m) {
  Array<Span> spans;
  for (i64 region = 0; region < m.job.global_count; ++region)
    for (int is_early = 0; is_early < 2; ++is_early)
      for (int use = 0; use < USES; ++use)
        if (const Bitmap& map = m.footprints[region].maps[is_early][use]; map.words.items) add_spans(spans, map, {region, use, is_early});
  m.job.spans = spans.items, m.job.span_count = spans.count;
  spans.items = nullptr;
}
