import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

from bytes_in_flight.catalog import accuracy
from bytes_in_flight.devices import course_kernels
from bytes_in_flight.devices.kernel import Kernel
from bytes_in_flight.devices.tensors import as_numpy
from bytes_in_flight.system.errors import InputError
from support import EVERY_KERNEL, TEACHING, TUNED, environment, name_of

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("built_kernels")]
every_kernel = pytest.mark.parametrize("kernel", EVERY_KERNEL, ids=name_of)
SIZES = [*range(18), 255, 256, 257, 1023, 1025, 2047, 2049, 4095, 4096, 4097, 8191, 8193, 100_003, 3_000_005]


def torch_dtype(kernel):
    return getattr(torch, kernel.dtype.full_name)


def random_inputs(kernel, n):
    return [torch.randn(n, device="cuda", dtype=torch_dtype(kernel)).mul_(3) for _ in range(kernel.op.inputs)]


def assert_right(kernel, inputs, out):
    arrays = [as_numpy(x).ravel() for x in inputs]
    assert accuracy.wrong_elements(kernel.op, kernel.dtype, arrays, as_numpy(out).ravel()).tolist() == []


@every_kernel
def test_right_at_every_size_and_nothing_else_is_written(kernel):
    for n in SIZES:
        inputs = random_inputs(kernel, n)
        arena = torch.full((n + 128,), -777, device="cuda", dtype=torch_dtype(kernel))
        assert_right(kernel, inputs, kernel(*inputs, out=arena[64 : 64 + n]))
        assert (arena[:64] == -777).all() and (arena[64 + n :] == -777).all()


@every_kernel
def test_accuracy_over_the_whole_range(kernel):
    rng = np.random.default_rng(0)
    if kernel.dtype.size == 2:
        values = np.arange(2**16, dtype=np.uint16).view(np.int16)
    else:
        patterns = rng.integers(2**32, size=2**19, dtype=np.uint32).view(np.float32)
        values = np.concatenate([patterns, rng.uniform(-4, 4, 2**19).astype(np.float32)])
    arrays = (values, rng.permutation(values))[: kernel.op.inputs]
    inputs = [torch.from_numpy(x).cuda().view(torch_dtype(kernel)) for x in arrays]
    assert_right(kernel, inputs, kernel(*inputs))


@every_kernel
def test_nan_and_infinities_as_in_torch(kernel):
    special = torch.tensor([torch.nan, torch.inf, -torch.inf, 0.0], device="cuda", dtype=torch_dtype(kernel))
    inputs = [special.repeat(4 * 1025), special.repeat_interleave(4).repeat(1025)][: kernel.op.inputs]
    expected = course_kernels.kernel(kernel.op.name, f"{kernel.dtype.name}_torch")(*inputs)
    torch.testing.assert_close(kernel(*inputs), expected, rtol=0, atol=0, equal_nan=True)


@every_kernel
@pytest.mark.xdist_group("20 GB at a time")
def test_past_two_to_the_31(kernel):
    period, repeats = 2**20 + 8, 2049
    n = period * repeats - 3
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < (2 * kernel.dtype.size + 2) * n:
        pytest.skip("this GPU is too small for 2^31 elements")
    (pattern, *_) = random_inputs(kernel, period)
    expected = kernel(*[pattern] * kernel.op.inputs)
    assert_right(kernel, [pattern] * kernel.op.inputs, expected)
    out = torch.full((repeats, period), torch.nan, device="cuda", dtype=pattern.dtype)
    kernel(*[pattern.repeat(repeats)[:n]] * kernel.op.inputs, out=out.view(-1)[:n])
    assert (out[:-1] == expected).all()
    assert torch.equal(out[-1, :-3], expected[:-3]) and out[-1, -3:].isnan().all()


@every_kernel
def test_in_place_in_a_graph_captured_on_a_side_stream(kernel):
    inputs = random_inputs(kernel, 50_001)
    graph, fresh = torch.cuda.CUDAGraph(), random_inputs(kernel, 50_001)
    kernel(*inputs)
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        graph.capture_begin()
        kernel(*inputs, out=inputs[0])
        graph.capture_end()
    torch.cuda.synchronize()
    for old, new in zip(inputs, fresh, strict=True):
        old.copy_(new)
    graph.replay()
    assert_right(kernel, fresh, inputs[0])


@pytest.mark.parametrize("kernel", TEACHING, ids=name_of)
def test_any_block_size(kernel):
    inputs = random_inputs(kernel, 20_011)
    for block in (1, 32, 100, 1024):
        assert_right(kernel, inputs, kernel(*inputs, block=block))


@every_kernel
def test_offset_views_are_right_or_refused(kernel):
    for offset in range(1, 9):
        inputs = [x[offset:] for x in random_inputs(kernel, 20_011)]
        if offset * kernel.dtype.size % kernel.align:
            assert kernel not in TUNED
            with pytest.raises(InputError, match="boundary"):
                kernel(*inputs)
        else:
            assert_right(kernel, inputs, kernel(*inputs))


def test_runs_on_the_device_of_its_tensors():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    kernel, x = course_kernels.kernel("relu", "f32x4"), torch.randn(1001, device="cuda:1")
    assert torch.equal(kernel(x), x.relu()) and torch.cuda.current_device() == 0


def test_cpu_tensors_run_on_the_virtual_gpu_even_beside_a_real_one():
    assert TEACHING[0](torch.ones(4), torch.ones(4)).tolist() == [2] * 4


def test_a_count_too_large_for_its_type_is_refused():
    source = "__global__ void k(const float* x, float* y, short n) { if (threadIdx.x < n) y[0] = x[0]; }"
    with pytest.raises(InputError, match="cannot hold 40,000"):
        Kernel(source, "copy")(torch.ones(40_000, device="cuda"))


def test_blocks_per_sm_is_what_was_asked():
    limited = [TEACHING[0].using(blocks_per_sm=limit).resident_blocks() for limit in (1, 2, 3, 4)]
    assert limited == [1, 2, 3, 4]


def test_compute_sanitizer_finds_nothing():
    sanitizer = shutil.which("compute-sanitizer")
    if not sanitizer:
        pytest.skip("compute-sanitizer is not on PATH: it comes with the full CUDA toolkit")
    script = """
import torch
from support import EVERY_KERNEL
for k in EVERY_KERNEL:
    for n in (1, 3, 7, 9, 1025, 4099, 8192, 20011):
        x = torch.ones(n, dtype=getattr(torch, k.dtype.full_name)).cuda()
        k(*[x] * k.op.inputs)
        if k.align == k.dtype.size:
            k(*[x[1:]] * k.op.inputs)
torch.cuda.synchronize()
"""
    command = [sanitizer, "--tool=memcheck", "--error-exitcode=9", sys.executable, "-c", script]
    # Without the caching allocator, each tensor is an allocation with bounds of its own.
    env = environment(PYTORCH_NO_CUDA_MEMORY_CACHING=1)
    run = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0 and "0 errors" in run.stdout, run.stdout[-3000:] + run.stderr[-3000:]
