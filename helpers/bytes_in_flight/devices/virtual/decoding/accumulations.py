"""Find the loads and stores that add to a value in memory, as `total[0] += x` does. It only chooses a race's advice."""

import collections

import numpy as np

from .. import engine
from ..layout import FIRST_FREE

# The operations through which a loaded value may pass on its way to being one term of the stored sum.
_ADDITIONS = ("add", "sub", "mad", "real_add", "real_sub", "real_fma")
_CARRIERS = (*_ADDITIONS, "mov", "convert", "pack", "select")


def sites(code: np.ndarray) -> frozenset[int]:
    """The PTX statements of each store whose value is a sum with a load from the same address, and of those loads."""
    names = list(engine.operations())
    ops, sources = [names[op] for op in code["op"]], code["s"].tolist()
    writers = collections.defaultdict(list)
    for step, position in zip(*np.nonzero(code["d"] >= FIRST_FREE), strict=True):
        writers[int(code["d"][step, position])].append(int(step))

    def address(step: int) -> tuple[int, int]:
        return sources[step][0], int(code["offset"][step])

    found: set[int] = set()
    for store in (step for step, op in enumerate(ops) if op == "store"):
        behind, registers = set[int](), sources[store][1:]
        while registers:
            for step in set(writers[registers.pop()]) - behind:
                behind.add(step)
                registers += sources[step] if ops[step] in _CARRIERS else []
        loads = [step for step in behind if ops[step] == "load" and address(step) == address(store)]
        if loads and any(ops[step] in _ADDITIONS for step in behind):
            found.update(code["site"][[store, *loads]].tolist())
    return frozenset(found)
