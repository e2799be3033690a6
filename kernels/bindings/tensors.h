// Turns tensors into a Job, allocates the output and launches. The caller has selected the tensors' GPU.
#pragma once
#include <ATen/TensorIterator.h>
#include <ATen/core/Tensor.h>
#include <ATen/cuda/EmptyTensor.h>
#include <c10/core/GradMode.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>

#include "job.h"

static std::optional<Element> element_of(const at::Tensor& t) {
  if (t.scalar_type() == at::kFloat) return Element::f32;
  if (t.scalar_type() == at::kHalf) return Element::f16;
  if (t.scalar_type() == at::kBFloat16) return Element::bf16;
  return std::nullopt;
}

// Whether this is an ordinary CUDA tensor of a dtype that we serve: no subclass, vmap or forward-mode gradient.
static bool is_plain(const at::Tensor& t) {
  using Key = c10::DispatchKey;
  static const c10::DispatchKeySet PLAIN({Key::CUDA, Key::AutogradCUDA, Key::ADInplaceOrView, Key::AutocastCUDA});
  return t.is_cuda() && (t.key_set() | PLAIN) == PLAIN && element_of(t) && !t._fw_grad(0).defined();
}

// Whether a tracer, a dispatch mode or one of torch.func's transforms wants to see each op.
static bool is_traced() {
  return (c10::impl::tls_local_dispatch_key_set().included_ | c10::default_included_set) != c10::default_included_set;
}

static at::Tensor empty(at::IntArrayRef sizes, at::ScalarType type, const at::Tensor& same_device_as) {
  return at::detail::empty_cuda(sizes, type, same_device_as.device(), std::nullopt);
}

static Job job_for(Op op, const at::Tensor& x, const at::Tensor& out) {
  return {op, element_of(x).value(), c10::cuda::getCurrentCUDAStream(), x.const_data_ptr(), nullptr, out.data_ptr(),
          x.numel()};
}

// Runs an elementwise op on inputs of any shape, offset or stride.
// torch's TensorIterator broadcasts them, merges dimensions and lays out a dense result.
static at::Tensor run_any_layout(Op op, at::TensorList inputs) {
  at::Tensor out;
  at::TensorIteratorConfig config;
  config.add_output(out);
  for (const at::Tensor& input : inputs) config.add_const_input(input);
  auto it = config.build();
  if (it.numel() == 0) return it.output();
  TORCH_CHECK(it.ndim() <= tuned::Strides::MAX_DIMS,
              "The tensors have too many dimensions. Call .contiguous() first.");
  // A tensor with no dimensions counts as one dimension of size 1.
  tuned::Strides s{{}, std::max(it.ndim(), 1), {{1, UINT64_MAX}}};
  for (size_t j = 0; j < inputs.size(); ++j) s.inputs[j] = inputs[j].const_data_ptr();
  for (int d = 0; d < it.ndim(); ++d) {
    s.dim[d].size = it.shape()[d];
    s.dim[d].reciprocal = UINT64_MAX / s.dim[d].size;
    for (size_t j = 0; j < inputs.size(); ++j) s.dim[d].stride[j] = it.strides(j + 1)[d] / it.element_size(0);
  }
  Job job = job_for(op, inputs[0], it.output());
  job.b = s.inputs[1];
  job.n = it.numel();
  bool suits_dense_kernel = it.is_contiguous() && inputs.size() == 2;
  job.strides = suits_dense_kernel ? nullptr : &s;
  C10_CUDA_CHECK(launch(job));
  return it.output();
}

static at::Tensor sum_of(const at::Tensor& x) {
  // The order of the elements does not matter, but gaps between them do. torch skips gaps without a copy.
  if (!x.is_non_overlapping_and_dense()) return x.sum(at::kFloat);
  at::Tensor out = empty({}, at::kFloat, x);
  // Freeing this on return is safe: the allocator reuses it only for later work on the same stream.
  auto scratch = c10::cuda::CUDACachingAllocator::get()->allocate(tuned::SumTuning::MAX_BLOCKS * sizeof(float));
  Job job = job_for(SUM, x, out);
  job.workspace = static_cast<float*>(scratch.get());
  C10_CUDA_CHECK(launch(job));
  return out;
}

static at::Tensor transposed(const at::Tensor& x) {
  at::Tensor view = x.dim() < 2 ? x : x.mT();
  bool fills_tiles = x.dim() >= 2 && tuned::TransposeTuning::fills_tiles(x.size(-2), x.size(-1));
  if (!fills_tiles || !x.is_contiguous()) return view.clone(at::MemoryFormat::Contiguous);
  at::Tensor out = empty(view.sizes(), x.scalar_type(), x);
  Job job = job_for(TRANSPOSE, x, out);
  job.rows = x.size(-2);
  job.cols = x.size(-1);
  C10_CUDA_CHECK(launch(job));
  return out;
}

// Runs softmax or rms_norm. If `scales` is given, it gets each row's scale.
static at::Tensor along_rows(Op op, const at::Tensor& given, const at::Tensor& weight, double eps, at::Tensor* scales) {
  at::Tensor out = empty(given.sizes(), given.scalar_type(), given);
  if (out.numel() == 0) return out;
  int64_t cols = given.dim() ? given.size(-1) : 1;
  bool is_aligned = uintptr_t(given.const_data_ptr()) % 16 == 0;
  bool needs_copy = !given.is_contiguous() || (cols > tuned::LONGEST_SCALAR_ROW && !is_aligned);
  at::Tensor x = needs_copy ? given.clone(at::MemoryFormat::Contiguous) : given;
  at::Tensor w = weight.defined() ? weight.contiguous() : weight;
  Job job = job_for(op, x, out);
  job.cols = cols;
  job.rows = job.n / cols;
  job.eps = eps;
  if (w.defined()) job.b = w.const_data_ptr();
  if (scales) {
    at::DimVector sizes(x.sizes());
    sizes.back() = 1;
    *scales = empty(sizes, at::kFloat, x);
    job.workspace = scales->data_ptr<float>();
  }
  C10_CUDA_CHECK(launch(job));
  return out;
}
