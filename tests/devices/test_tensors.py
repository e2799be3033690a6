"""What a kernel refuses before any launch, and the ops' behaviour on CPU tensors."""

import pytest
import torch
import torch.nn.functional as F

import bytes_in_flight as bif
from bytes_in_flight import ops
from bytes_in_flight.catalog.registry import DTYPES, OPS
from bytes_in_flight.speed.live import buffers
from bytes_in_flight.system.errors import InputError
from support import python

X = torch.ones(8, 8)
FLAT = torch.ones(64)


@pytest.mark.parametrize(
    ("a", "b", "out", "words"),
    [
        (X, X.half(), None, "takes torch.float32"),
        (X, X[:4], None, "do not broadcast"),
        (X, X.to("meta"), None, "one device"),
        (X, X.t(), None, "strided view"),
        (X, X[:1].expand(8, 8), None, "strided view"),
        (FLAT[1:], FLAT[1:], None, "4 bytes past a 16-byte boundary"),
        (FLAT[:32], FLAT[:32], FLAT[4:36], "partly overlaps"),
        (X, X.clone().requires_grad_(), None, "requires a gradient"),
        (X, X.numpy(), None, "not a tensor"),
        (X, X.to_sparse(), None, "sparse"),
    ],
)
def test_wrong_tensors_are_refused(a, b, out, words):
    with pytest.raises(InputError, match=words):
        bif.add_f32x4(a, b, out=out)


def test_a_positional_output_is_refused():
    with pytest.raises(InputError, match="out="):
        bif.relu_f32(X, X)


@pytest.mark.parametrize("name", ops.NAMES)
def test_ops_on_the_cpu_have_torchs_values_and_true_gradients(name):
    torch.manual_seed(0)
    shapes = [(3, 5), (5,)] if name.startswith("add") else [(3, 5)]
    inputs = [(3 * torch.randn(shape, dtype=torch.float64)).requires_grad_() for shape in shapes]
    expected = sum(inputs) if name == "add" else getattr(F, name.rpartition("_")[2])(sum(inputs))
    torch.testing.assert_close(getattr(ops, name)(*inputs), expected)
    assert torch.autograd.gradcheck(getattr(ops, name), inputs)


def test_bf16_crosses_to_numpy_before_anything_else_has_used_that_type():
    code = (
        "import torch; from bytes_in_flight.devices.tensors import as_numpy;"
        "print(as_numpy(torch.tensor([1.5]).bfloat16()))"
    )
    assert python("-c", code).stdout == "[1.5]\n"


def test_a_timed_transpose_is_held_to_every_element():
    op, x = OPS["transpose"], torch.randn(40, 70)
    slot = buffers.Slot((x,), x.t().contiguous())
    assert buffers._wrong_in_a_sample(slot, op, DTYPES["f32"]) == []
    slot.out[50, 7] = torch.nan
    assert buffers._wrong_in_a_sample(slot, op, DTYPES["f32"]) == [50 * 40 + 7]
