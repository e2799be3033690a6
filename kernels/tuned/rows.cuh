// softmax and rms_norm. Both must see a whole row before they can write any of it, so the
// row waits on the chip meanwhile, and comes from DRAM once.
#pragma once
#include "tuned/long_rows.cuh"
#include "tuned/short_rows.cuh"

namespace tuned {

// Up to this length, rows that are not aligned take narrow loads, 4 or 8 a thread. On longer
// ones it pays to split off the loose ends, and x must then start on a 16-byte boundary.
constexpr int LONGEST_NARROW_ROW = 2048;

template <class Op, class T>
cudaError_t launch_rows(Op op, Rows<T> job, cudaStream_t stream) {
  constexpr int WIDTH = WIDE<T>, MOST = MOST_THREADS_ON_A_ROW;
  if (job.rows == 0 || job.cols == 0) return cudaSuccess;
  if (job.cols % WIDTH || !is_aligned(job.x) || !is_aligned(job.w)) {
    if (job.cols <= 64) return start_short_rows<1, 4>(op, job, stream);
    if (job.cols <= LONGEST_NARROW_ROW) return start_short_rows<1, 8>(op, job, stream);
    return start_long_rows(op, job, stream);
  }
  // Two packs a thread halve the cost of the reductions, and take few registers. One is
  // quicker if all the threads can start at once, unless softmax must join over 4 warps.
  int64_t packs = job.cols / WIDTH;
  if (packs <= (Op::NEEDS_MAX ? 128 : MOST) && job.rows * packs <= threads_in_a_wave())
    return start_short_rows<WIDTH, 1>(op, job, stream);
  bool four_fit_a_warp = packs > 64 && packs <= 128;  // That spares the barriers.
  if (packs <= 2 * MOST && !four_fit_a_warp)
    return start_short_rows<WIDTH, 2>(op, job, stream);
  if (packs <= 4 * MOST) return start_short_rows<WIDTH, 4>(op, job, stream);
  return start_long_rows(op, job, stream);
}

template <class T>
cudaError_t softmax(const T* x, T* out, int64_t rows, int64_t cols, cudaStream_t stream) {
  return launch_rows(Softmax{}, Rows<T>{x, nullptr, out, nullptr, rows, cols}, stream);
}

template <class T>
cudaError_t rms_norm(const T* x, const T* w, T* out, float* scales, int64_t rows,
                     int64_t cols, float eps, cudaStream_t stream) {
  Rows<T> job{x, w, out, scales, rows, cols};
  return launch_rows(RmsNorm{float(cols), eps}, job, stream);
}

}  // namespace tuned
