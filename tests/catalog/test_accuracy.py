"""What float32 itself loses is allowed, and a real slip is not. NumPy in float32 stands in for the kernels."""

import functools
import tracemalloc

import numpy as np
import pytest

from bytes_in_flight.catalog import accuracy, dependence
from bytes_in_flight.catalog.op import Op
from bytes_in_flight.catalog.registry import DTYPES, OPS
from support import float32_sums as sums
from support.float32_sums import FORMULAS, LONG_SHAPES, ORDERS, SHAPES, VALUES, in_one_loop, in_pairs

F32 = DTYPES["f32"]


def count_wrong(name, shape, values="ordinary", seed=0, total=in_pairs, formula=None, dtype=F32):
    op, right = FORMULAS[name]
    inputs = sums.inputs_for(op, dtype, shape, values, seed)
    return len(accuracy.wrong_elements(op, dtype, inputs, sums.in_float32(op, dtype, formula or right, total, inputs)))


@pytest.mark.parametrize("name", FORMULAS)
def test_a_right_answer_passes_in_any_order_of_summation(name):
    settings = [*((shape, "ordinary") for shape in SHAPES), *(((6, 200), values) for values in VALUES)]
    for seed, dtype in enumerate([F32] * 8 + [DTYPES["f16"], DTYPES["bf16"]]):
        for shape, values in settings:
            assert not count_wrong(name, shape, values, seed, ORDERS[seed % 3], dtype=dtype), (seed, shape, values)
    for shape in LONG_SHAPES:
        assert not count_wrong(name, shape, total=in_one_loop), shape


@pytest.mark.parametrize("cols", [2, 3])
def test_a_layer_norm_passes_on_the_rare_row_whose_values_nearly_agree(cols):
    assert not count_wrong("layer norm", (2**17, cols))


def without_the_last_term(terms):
    return in_pairs(terms[..., :-1])


def in_half_precision(terms):
    return in_one_loop(terms.astype(np.float16)).astype(np.float32)


@pytest.mark.parametrize(("slip", "shape"), [(without_the_last_term, (4, 9)), (in_half_precision, (8, 65))])
@pytest.mark.parametrize("name", [name for name in FORMULAS if "prefix" not in name])
def test_a_slip_in_a_sum_fails(name, slip, shape):
    for seed in range(3):
        assert count_wrong(name, shape, seed=seed, total=slip), seed


def sample_variance(total, x):
    return sums.variance(total, x) * x.shape[-1] / (x.shape[-1] - 1)


def one_pass_variance(total, x):
    return total(x * x) / x.shape[-1] - (total(x) / x.shape[-1]) ** 2


def without_a_warps_share(terms):
    return in_pairs(terms[..., np.arange(terms.shape[-1]) % 1024 >= 32])


SLIPS = {
    "n − 1 for n": ("layer norm", (2, 4100), "ordinary", functools.partial(sums.layer_norm, variance=sample_variance)),
    "n − 1 for n, alone": ("variance", (2, 4100), "ordinary", sample_variance),
    "no eps": ("layer norm", (6, 200), "tiny", functools.partial(sums.layer_norm, eps=0)),
    "no eps in rms_norm": ("the course's rms_norm", (6, 200), "tiny", functools.partial(sums.rms_norm, eps=0)),
    "one pass": (
        "layer norm",
        (6, 200),
        "far from zero",
        functools.partial(sums.layer_norm, variance=one_pass_variance),
    ),
    "one pass, alone": ("variance", (6, 200), "far from zero", one_pass_variance),
    "a scan that drops a term": (
        "flat prefix sum",
        (1, 70001),
        "ordinary",
        lambda total, x: np.where(np.arange(x.size) // 4 == 16384, np.float32(0), x).cumsum(),
    ),
    "a tail of a long dot": ("dot", (1, 2**20 + 64), "ordinary", lambda total, a, b: total((a * b)[: 2**20])),
    **{
        f"a warp's share of {name}": (
            name,
            (2, 262144),
            "ordinary",
            lambda _, *x, f=formula: f(without_a_warps_share, *x),
        )
        for name, (_, formula) in FORMULAS.items()
        if name in ("the course's softmax", "the course's rms_norm", "softmax", "layer norm", "gemv")
    },
}


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_in_a_formula_fails(slip):
    name, shape, values, formula = SLIPS[slip]
    for seed in range(3):
        assert count_wrong(name, shape, values, seed, formula=formula), seed


def test_an_index_is_allowed_nothing_even_at_a_tie():
    argmax = Op("argmax", sums.X, lambda x: x.argmax(-1), output="rows")
    x = np.zeros((3, 50257), np.float32)
    x[:, [50000, 50001, 50002]] = 1
    assert accuracy.wrong_elements(argmax, F32, [x], np.float32([50000, 50001, 49999])).tolist() == [1, 2]


def test_a_gather_by_float_indices_is_allowed_nothing_for_its_jumps():
    gather = Op("gather", {"at": "n", "table": "8"}, lambda at, table: table[at.astype(int) % 8])
    at, table = np.float32([1, 2, 3, 4] * 8), np.arange(8, dtype=np.float32)
    assert len(accuracy.wrong_elements(gather, F32, [at, table], at - 1)) == 32


def test_stated_ulps_hold_where_nothing_is_added_up_or_correct_rounding_is_demanded():
    x = np.float32([[1, 2, 3, 4]] * 2)
    scaled = Op("scaled", sums.X | {"w": "cols"}, np.multiply, 1)
    assert len(accuracy.wrong_elements(scaled, F32, [x, x[0]], x * x * np.float32(1 + 2**-21))) == 8
    rounded = Op("row_sum", sums.X, lambda x: x.sum(-1), 0, output="rows")
    assert accuracy.wrong_elements(rounded, F32, [x], np.float32([10, 10.000001])).tolist() == [1]


def test_the_reference_tells_how_many_terms_an_output_has():
    ops = [OPS["transpose"], OPS["bias_add"], Op("row_max", sums.X, lambda x: x.max(-1), output="rows"), OPS["softmax"]]
    ops += [FORMULAS["column sum"][0], Op("total", sums.X, np.sum, output="1")]
    assert [dependence.terms(op, {"rows": 30, "cols": 500}) for op in ops] == [1, 1, 1, 500, 30, 15000]


def test_a_flat_op_that_mixes_its_elements_is_not_elementwise():
    mixing = [np.cumsum, np.flip, lambda x: x / np.abs(x).max(), lambda x: x * min(1, 100 / np.linalg.norm(x))]
    assert not any(Op("own", 1, reference).elementwise for reference in mixing)
    assert Op("own", 1, np.log).elementwise and Op("own", 2, np.maximum).elementwise


@pytest.mark.parametrize("name", ["add", "softmax", "rms_norm"])
def test_a_large_array_is_judged_in_parts(name):
    op = OPS[name]
    inputs = sums.inputs_for(op, F32, (2**13, 256), "ordinary", 0)
    out = accuracy.exact(op, inputs).astype(np.float32)
    out.flat[[70_000, -1]] += 1
    tracemalloc.start()
    wrong = accuracy.wrong_elements(op, F32, inputs, out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert wrong.tolist() == [70_000, out.size - 1] and peak < out.nbytes
