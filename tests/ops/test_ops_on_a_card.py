import random

import pytest
import torch
import torch.nn.functional as F
import torch.utils.flop_counter

from bytes_in_flight import ops
from bytes_in_flight.devices.course_kernels import kernel
from bytes_in_flight.system.errors import InputError

pytestmark = pytest.mark.gpu
DTYPES = [torch.float32, torch.float16, torch.bfloat16]
every_op = pytest.mark.parametrize("name", ops.NAMES)
every_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)
LAYOUTS = {
    "dense": lambda x: x,
    "offset": lambda x: x.flatten()[1:],
    "transposed": lambda x: x.transpose(0, 2),
    "stepped": lambda x: x[::2, 1:, ::3],
    "expanded": lambda x: x[:, :1].expand(-1, 5, -1),
    "half of each row": lambda x: x.view(-1)[: 24 * 64].view(24, 64).chunk(2, 1)[1],
    "empty": lambda x: x[:0],
    "scalar": lambda x: x[1, 2, 3],
}


def reference(name, *inputs):
    values = [x.double() for x in inputs]
    for step in name.split("_"):
        values = [(values[0] + values[1]).float().double() if step == "add" else getattr(F, step)(values[0])]
    return values[0]


def make(name, dtype, shape=(6, 33, 65), **options):
    count = 2 if name.startswith("add") else 1
    return [
        torch.randn(shape, device="cuda", dtype=dtype).mul(3).requires_grad_(options.get("grad", False))
        for _ in range(count)
    ]


def assert_within_bound(actual, exact):
    info, ulps = torch.finfo(actual.dtype), 4 if actual.dtype == torch.float32 else 1
    rounded = exact.to(actual.dtype)
    gap = info.eps * torch.exp2(exact.abs().clamp_min(info.tiny).log2().floor())
    right = (actual == rounded) | (actual.isnan() & rounded.isnan()) | ((actual.double() - exact).abs() <= ulps * gap)
    assert actual.shape == exact.shape and right.all()


@every_op
@every_dtype
def test_any_layout(name, dtype):
    for layout in LAYOUTS.values():
        inputs = [layout(x) for x in make(name, dtype)]
        for function in (getattr(ops, name), getattr(torch.ops.bif, name)):
            assert_within_bound(function(*inputs), reference(name, *inputs))


@every_op
@pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)
def test_every_16_bit_value(name, dtype):
    x = torch.arange(-(2**15), 2**15, device="cuda").short().view(dtype)
    inputs = [x, x[torch.randperm(len(x))]] if name.startswith("add") else [x]
    assert_within_bound(getattr(ops, name)(*inputs), reference(name, *inputs))


@every_dtype
def test_broadcasts_of_every_width(dtype):
    for cols in (1, 3, 8, 15, 64, 72, 1001, 4096):
        x = torch.randn(5, 37, cols, device="cuda", dtype=dtype)
        for other in (
            x[0, 0],
            x[0, :, :1],
            x[:, :1],
            x[1, 2, 0],
            x.flatten()[1 : cols + 1],
            x.flip(0).mT.contiguous().mT,
        ):
            assert torch.equal(ops.add(x, other), x + other) and torch.equal(ops.add_relu(other, x), F.relu(x + other))


def test_broadcasting_and_mixed_layouts_have_torchs_values_and_gradients():
    a = torch.randn(40, 40, device="cuda", requires_grad=True)
    for b in (
        torch.randn(40, device="cuda"),
        torch.randn(40, 40, device="cuda").t(),
        torch.randn(3, 1, 1, device="cuda"),
    ):
        b.requires_grad_()
        ours, theirs = ops.add_elu(a, b), F.elu(a + b)
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), (a, b)) for y in (ours, theirs)))


@every_op
@every_dtype
def test_opcheck(name, dtype):
    inputs = make(name, dtype, (3, 4, 5), grad=True)
    if dtype == torch.float16:
        inputs = [x.detach().transpose(0, 2)[1:].requires_grad_() for x in inputs]
    assert set(torch.library.opcheck(getattr(torch.ops.bif, name).default, tuple(inputs)).values()) == {"SUCCESS"}


def test_under_torch_compile_with_no_graph_break():
    def ours(a, b):
        return ops.add(ops.hardswish(ops.add_relu(a, b)), ops.elu(a.t()).t()) * 2

    a, b = make("add", torch.float32, (64, 48), grad=True)
    results = [torch.compile(ours, fullgraph=True)(a, b), (F.hardswish(F.relu(a + b)) + F.elu(a)) * 2]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), (a, b)) for y in results))


def test_in_a_cuda_graph():
    a, b = make("add", torch.float16)
    ops.relu(a)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = ops.relu(ops.add(ops.add(a, b) * 2, b))
    a.normal_()
    graph.replay()
    assert torch.equal(out, F.relu((a + b) * 2 + b))


def test_on_a_side_stream():
    x = torch.zeros(2**20, device="cuda")
    ops.relu(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        out = ops.relu(x.add_(1))
    torch.cuda.synchronize()
    assert (out == 1).all()


@pytest.mark.parametrize("n", [1000, 2**16 + 3, 2**20, 2**24 + 5])
@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_long_dependent_chains_equal_synchronised_ones(n, dtype):
    add, relu, elu = (kernel(op, f"{dtype}_tuned") for op in ("add", "relu", "elu"))
    half = n // 16 * 8
    steps = [
        lambda x, y, z: add(x, y, out=z),
        lambda x, y, z: add(x, y, out=x),
        lambda x, y, z: elu(x, out=x),
        lambda x, y, z: relu(x, out=y),
        lambda x, y, z: elu(x[half : 2 * half], out=y[:half]),  # Reads what the last blocks wrote.
        lambda x, y, z: add(x[1:], y[:-1], out=z[1:]),
        lambda x, y, z: x.mul_(-0.7).sin_(),
        lambda x, y, z: x.copy_(ops.add_hardswish(y.flip(0), ops.elu(z))).clamp_(-2, 2),
    ]

    def run(synchronised):
        torch.manual_seed(0)
        arrays, chooser = (
            list(torch.randn(3, n + 8 - n % 8, device="cuda", dtype=getattr(torch, add.dtype.full_name))[:, :n]),
            random.Random(1),
        )
        for count in range(600):
            if not synchronised and count % 100 == 0:
                torch.cuda._sleep(20_000_000)  # Let the launches pile up, so that they really overlap.
            chooser.choice(steps)(*chooser.sample(arrays, 3))
            if synchronised:
                torch.cuda.synchronize()
        return torch.stack(arrays)

    expected = run(synchronised=True)
    assert expected.isfinite().all() and expected.std() > 0.01
    assert torch.equal(run(synchronised=False), expected)


@pytest.mark.parametrize("layout", ["dense", "offset", "transposed", "stepped"])
def test_allocates_nothing_but_the_output(layout):
    a, b = (LAYOUTS[layout](x) for x in make("add", torch.float32))
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    out = ops.add_relu(a, b)
    assert torch.cuda.max_memory_allocated() - before == -(-out.nbytes // 512) * 512


def test_wrong_tensors_are_refused():
    x = torch.ones(4, device="cuda")
    for a, b, words in ((x, x.cpu(), "alike"), (x.double(), x.double(), "float32")):
        with pytest.raises(InputError, match=words):
            ops.add(a, b)


def test_a_plain_call_takes_the_fast_path_and_a_watched_one_does_not():
    x = torch.ones(4, device="cuda")
    assert ops._fast_path(1, x, x) is not None
    with torch.inference_mode():
        assert ops._fast_path(1, x + 1, x) is not None
    assert ops._fast_path(1, x.clone().requires_grad_()).requires_grad
    with torch.utils.flop_counter.FlopCounterMode(display=False):
        assert ops._fast_path(1, x, x) is None
