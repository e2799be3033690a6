"""Ops that add up many terms, each written once in NumPy with the summation left open.

In float64, a formula is the reference. In float32 with one of ORDERS, it is what a right kernel gives.
"""

import functools

import numpy as np

from bytes_in_flight.catalog.op import Op
from bytes_in_flight.catalog.registry import OPS


def in_pairs(terms):
    return terms.sum(-1, keepdims=True)


def in_one_loop(terms):
    return terms.cumsum(-1)[..., -1:]


def in_warps_then_atomics(terms):
    padding = [(0, 0)] * (terms.ndim - 1) + [(0, -terms.shape[-1] % 32)]
    return in_one_loop(np.pad(terms, padding).reshape(*terms.shape[:-1], -1, 32).sum(-1)[..., ::-1])


ORDERS = (in_pairs, in_one_loop, in_warps_then_atomics)


def softmax(total, x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / total(powers)


def softmax_gradient(total, grad, x):
    y = softmax(total, x)
    return y * (grad - total(grad * y))


def log_softmax(total, x):
    shifted = x - x.max(-1, keepdims=True)
    return shifted - np.log(total(np.exp(shifted)))


def variance(total, x):
    return total((x - total(x) / x.shape[-1]) ** 2) / x.shape[-1]


def layer_norm(total, x, w, bias, eps=1e-5, variance=variance):
    return (x - total(x) / x.shape[-1]) / np.sqrt(variance(total, x) + eps) * w + bias


def rms_norm(total, x, w, eps=1e-6):
    return x / np.sqrt(total(x * x) / x.shape[-1] + eps) * w


def add_norm(total, x, r, w):
    return rms_norm(total, x + 0.75 * r, w)


def own(name, inputs, formula, **options):
    return Op(name, inputs, functools.partial(formula, in_pairs), **options), formula


X, PAIR, ROWS = {"x": "rows cols"}, {"x": "rows cols", "y": "rows cols"}, {"output": "rows 1"}
FORMULAS = {
    "the course's sum": (OPS["sum"], lambda total, x: total(x)),
    "the course's softmax": (OPS["softmax"], softmax),
    "the course's rms_norm": (OPS["rms_norm"], rms_norm),
    "softmax": own("softmax", X, softmax),
    "softmax with stated ulps": own("softmax", X, softmax, ulps=4, atol=1e-30),
    "softmax gradient": own("softmax_grad", PAIR, softmax_gradient),
    "gradient from kept outputs": own("grad", PAIR, lambda total, x, y: y * (x - total(x * y))),
    "log softmax": own("log_softmax", X, log_softmax),
    "layer norm": own("layer_norm", X | {"w": "cols", "bias": "cols"}, layer_norm),
    "add and norm with stated ulps": own("add_norm", PAIR | {"w": "cols"}, add_norm, ulps=2),
    "row sum": own("row_sum", X, lambda total, x: total(x), **ROWS),
    "row mean": own("row_mean", X, lambda total, x: total(x) / x.shape[-1], **ROWS),
    "column sum": own("column_sum", X, lambda total, x: total(x.T), output="cols 1"),
    "variance": own("variance", X, variance, **ROWS),
    "cosine": own("cosine", PAIR, lambda total, x, y: total(x * y) / np.sqrt(total(x * x) * total(y * y)), **ROWS),
    "gemv": own("gemv", X | {"v": "cols"}, lambda total, x, v: total(x * v), **ROWS),
    "prefix sum of rows": own("scan", X, lambda total, x: x.cumsum(-1)),
    "flat prefix sum": own("scan", 1, lambda total, x: x.cumsum()),
    "flat softmax": own("softmax", 1, softmax),
    "dot": own("dot", 2, lambda total, a, b: total(a * b), output="1"),
    "sum of squares": own("squares", 1, lambda total, x: total(x * x), output="1"),
}
SHAPES = [(1, 1), (2, 3), (300, 2), (5, 7), (33, 65), (3, 1025), (2, 4100)]
LONG_SHAPES = [(2, 50257), (2, 262144)]
VALUES = {
    "ordinary": lambda x: x,
    "far from zero": lambda x: x + 300,
    "tiny": lambda x: x / 4000,
    "spiked": lambda x: np.where(np.arange(x.size).reshape(x.shape) % 211 == 199, 150, x),
}


def inputs_for(op, dtype, shape, values, seed):
    rng = np.random.default_rng(seed)
    first, *rest = (2.5 * rng.standard_normal(array.shape(op.sizes_for(shape)), np.float32) for array in op.arrays)
    return [x.astype(dtype.numpy) for x in (VALUES[values](first), *rest)]


def in_float32(op, dtype, formula, total, inputs):
    with np.errstate(all="ignore"):
        out = formula(total, *(x.astype(np.float32) for x in inputs))
        assert out.dtype == np.float32
        return out.astype(op.out_dtype(dtype).numpy)
