// Vectorized access. A pack is the elements that one 128-bit load or store moves.
#pragma once
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace tuned {

template <class T> constexpr int PACK_WIDTH = 16 / sizeof(T);  // In elements.

template <class T, int WIDTH> struct alignas(sizeof(T) * WIDTH) Pack {
  T v[WIDTH];
};

// What one load or store moves: one element, or a pack as plain bits. Loaded as a Pack, it
// would be taken apart on arrival, so the thread would wait for each load in turn.
template <class T, int WIDTH> using Bits = std::conditional_t<WIDTH == 1, T, uint4>;

template <class To, class From> __device__ To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Converts loaded bits, which hold elements of type T, to floats.
template <class T, class Loaded> __device__ auto unpack(Loaded bits) {
  constexpr int WIDTH = sizeof(Loaded) / sizeof(T);
  auto elements = bit_cast<Pack<T, WIDTH>>(bits);
  Pack<float, WIDTH> floats;
  for (int k = 0; k < WIDTH; ++k) floats.v[k] = elements.v[k];
  return floats;
}

// Rounds floats to T, ready for one store.
template <class T, int WIDTH> __device__ Bits<T, WIDTH> pack(Pack<float, WIDTH> floats) {
  Pack<T, WIDTH> elements;
  for (int k = 0; k < WIDTH; ++k) elements.v[k] = floats.v[k];
  return bit_cast<Bits<T, WIDTH>>(elements);
}

__host__ __device__ inline bool is_aligned(const void* p) { return uintptr_t(p) % 16 == 0; }

// Splits a run of elements at 16-byte boundaries, into a head, whole packs and a tail. The
// head and the tail are peeled off, to be read one element at a time.
template <class T> struct AlignedSplit {
  int head;    // Elements before the first pack.
  int peeled;  // Elements in the head and the tail together.
  int64_t packs;

  __device__ AlignedSplit(const T* first, int64_t count) {
    int64_t elements_to_boundary = -uintptr_t(first) % 16 / sizeof(T);
    head = min(elements_to_boundary, count);
    packs = uint64_t(count - head) / PACK_WIDTH<T>;
    peeled = count - packs * PACK_WIDTH<T>;
  }
  // Where peeled element k lies in the run.
  __device__ int64_t peeled_index(int k) const {
    return k < head ? k : k + packs * PACK_WIDTH<T>;
  }
};

}  // namespace tuned
