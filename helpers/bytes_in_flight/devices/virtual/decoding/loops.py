"""Find the loops whose middle iterations the engine may skip: those that only integer comparisons can end."""

import bisect
import collections
import itertools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .. import engine
from ..layout import FIRST_FREE, LEADER, LOOP
from .linker import LinkedKernel

_LOGIC = ("both", "either", "differ", "mov")
_COUNTING = (0, 3, 4)  # ADD, INC and DEC, in engine/memory.h.


@dataclass(frozen=True)
class Loops:
    code: np.ndarray  # The program's, with each loop's head and comparisons marked.
    table: np.ndarray
    registers: np.ndarray
    margins: int
    takes_tickets: bool  # A loop draws numbers from an atomic counter, so no block stands for another.


class _Finder:
    def __init__(self, program: LinkedKernel) -> None:
        self.code = code = program.code.copy()
        names = list(engine.operations())
        self.ops = [names[op] for op in code["op"]]
        self.writers: Mapping[int, list[int]] = collections.defaultdict(list)
        for at, register in zip(*np.nonzero(code["d"] >= FIRST_FREE), strict=True):
            self.writers[int(code["d"][at, register])].append(int(at))
        self.read = {*code["s"].ravel().tolist(), *code["guard"].tolist()}
        self.edges = [*np.flatnonzero(code["flags"] & LEADER).tolist(), len(code)]

    def successors(self, end: int) -> list[int]:
        """The successors of the basic block that ends there. -1 stands for leaving the function."""
        op, last = self.ops[end - 1], self.code[end - 1]
        taken = {"branch": [int(last["offset"])], "exit_thread": [-1], "come_back": [-1]}.get(op, [])
        return taken if (taken or op == "stop") and not last["guard"] else [*taken, end]

    def bodies(self) -> dict[int, set[int]]:
        """The instructions of each loop, keyed by its first."""
        ends, rank = dict(itertools.pairwise(self.edges)), self.code["rank"]
        before, tails = collections.defaultdict(list), collections.defaultdict(list)
        for start, end in ends.items():
            for target in self.successors(end):
                before[target].append(start)
                if target in ends and 0 < rank[target] <= rank[start]:
                    tails[target].append(start)
        found = {}
        for head, pending in tails.items():
            blocks = {head}
            while pending:
                if (block := pending.pop()) not in blocks:
                    blocks.add(block)
                    pending += before[block]
            found[head] = {at for block in blocks for at in range(block, ends[block])}
        return found

    def deciding(self, body: set[int]) -> set[int]:
        """The comparisons that decide when a loop ends. It is empty if anything else also decides that."""
        exits = (end - 1 for end in self.edges[1:] if end - 1 in body and not body.issuperset(self.successors(end)))
        pending, seen, found = [(at, int(self.code["guard"][at])) for at in exits], set[int](), set[int]()
        while pending:
            for at in self.origins(*pending.pop()) & body - seen:
                seen.add(at)
                if self.ops[at] == "compare":
                    found.add(at)
                elif self.ops[at] in _LOGIC:
                    pending += [(at, source) for source in self.code["s"][at].tolist()]
                else:
                    return set()
        return found

    def origins(self, reader: int, register: int) -> set[int]:
        """The instructions whose result `reader` may find in this register."""
        start = self.edges[bisect.bisect(self.edges, reader) - 1]
        near = [at for at in self.writers[register] if start <= at < reader and not self.code["guard"][at]]
        return set(near[-1:] or self.writers[register])

    def carried(self, body: set[int]) -> list[int]:
        return [
            register
            for register, writers in self.writers.items()
            if 0 < sum(at in body for at in writers) < len(writers)
            and not any(self.ops[at].startswith("real_") for at in writers if at in body)
        ]

    def takes_tickets(self, body: set[int]) -> bool:
        steps = (self.code[at] for at in body if self.ops[at] == "atomic")
        return any(one["mode"] in _COUNTING and not one["format"] and one["d"][0] in self.read for one in steps)


def find(program: LinkedKernel) -> Loops:
    finder = _Finder(program)
    code, bodies = finder.code, finder.bodies()
    rows: list[tuple[int, int, int, int, bool]] = []
    registers: list[int] = []
    margins: dict[int, int] = {}
    for head, body in bodies.items():
        if deciding := finder.deciding(body):
            carried = finder.carried(body)
            compared = [*deciding, *sorted(at for at in body - deciding if finder.ops[at] == "compare")]
            is_outer = len(body & bodies.keys()) > 1
            rows.append((len(registers), len(carried), len(deciding), len(carried) + len(compared), is_outer))
            registers += [*carried, *(margins.setdefault(at, len(margins) + 1) for at in compared)]
            code["loop"][head] = len(rows)
    code["margin"][list(margins)] = list(margins.values())
    takes_tickets = any(map(finder.takes_tickets, bodies.values()))
    return Loops(code, np.array(rows, LOOP), np.array(registers, np.int64), len(margins), takes_tickets)
