// Where the inputs of an elementwise op lie, when its output is dense.
#pragma once
#include <cstdint>

namespace tuned {

// The innermost dimension comes first. Strides count elements, and 0 repeats one.
struct Strides {
  static constexpr int MAX_DIMS = 25;  // The limit of torch's own CUDA kernels.
  static constexpr int MAX_INPUTS = 3;
  struct Dim {
    uint64_t size, reciprocal;  // The reciprocal is (2^64 - 1) / size.
    int64_t stride[MAX_INPUTS];
  };
  const void* inputs[MAX_INPUTS];
  int dims;
  Dim dim[MAX_DIMS];
};

}  // namespace tuned
