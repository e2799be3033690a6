"""The right kernels in kernels/, and the op that each computes.

The patterns in bugs.py and rewrites.py rely on their style. Each statement, signature and launch is one line. T is the
element type and BLOCK the block size, which the generator defines. Loops count towards their bounds, and no barrier or
shuffle stands under a condition that differs within a warp.
"""

from pathlib import Path

import numpy as np

from bytes_in_flight.catalog import registry
from bytes_in_flight.catalog.op import Op

MATRIX = {"x": "rows cols"}


def layer_norm(x, w, bias):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * w + bias


def stencil(x):
    padded = np.pad(x, ((0, 0), (1, 1)))
    return padded[:, :-2] + x + padded[:, 2:]


# These state no tolerance, as a learner's own would not.
OWN_OPS = [
    Op("layer_norm", MATRIX | {"w": "cols", "bias": "cols"}, layer_norm),
    Op("row_sum", MATRIX, lambda x: x.sum(-1), output="rows"),
    Op("row_max", MATRIX, lambda x: x.max(-1), output="rows"),
    Op("gemv", MATRIX | {"v": "cols"}, lambda x, v: x @ v, output="rows"),
    Op("prefix_sum", MATRIX, lambda x: x.cumsum(-1)),
    Op("column_sum", MATRIX, lambda x: x.sum(0), output="cols", output_dtype="f32"),
    Op("stencil", MATRIX, stencil),
]
OPS = dict(registry.OPS) | {op.name: op for op in OWN_OPS}
SOURCES = {path.stem: path.read_text() for path in sorted(Path(__file__).with_name("kernels").glob("*.cu"))}


def op_of(original):
    """A file's name starts with its op's."""
    return OPS[max((name for name in OPS if original.startswith(f"{name}_")), key=len)]
