"""What the order of a function's statements implies: basic blocks, their order, and fused multiply-adds."""

import collections
import contextlib
import itertools
import re
from collections.abc import Container, Iterable, Sequence

from .emitter import Emitter, Unknown

Graph = Sequence[Sequence[int]]  # Each node's successors.
_FUSABLE = re.compile(r"(mul|add|sub)((?:\.ftz)?\.(?:f32|f64|b?f16(?:x2)?))")


def _walk(successors: Graph, depth: Sequence[int]) -> tuple[list[int], list[tuple[int, int]]]:
    """The reverse postorder of a search that goes to the shallowest successor first, and the back edges."""
    finished, back_edges, on_path, seen = [], [], {0}, {0}
    stack = [(0, iter(sorted(successors[0], key=lambda block: (depth[block], -block))))]
    while stack:
        block, rest = stack[-1]
        following = next(rest, None)
        if following is None:
            on_path.remove(stack.pop()[0])
            finished.append(block)
        elif following in on_path:
            back_edges.append((block, following))
        elif following not in seen:
            seen.add(following)
            on_path.add(following)
            stack.append((following, iter(sorted(successors[following], key=lambda b: (depth[b], -b)))))
    return finished[::-1], back_edges


def reachable(successors: Graph, starts: Iterable[int], avoiding: Container[int] = ()) -> set[int]:
    found, pending = set(), list(starts)
    while pending:
        if (node := pending.pop()) not in found and node not in avoiding:
            found.add(node)
            pending += successors[node]
    return found


def natural_loops(successors: Graph) -> list[set[int]]:
    """The members of each loop."""
    predecessors: list[list[int]] = [[] for _ in successors]
    for block, targets in enumerate(successors):
        for target in targets:
            predecessors[target].append(block)
    tails = collections.defaultdict(list)
    for tail, head in _walk(successors, [0] * len(successors))[1]:
        tails[head].append(tail)
    return [{head} | reachable(predecessors, own, avoiding={head}) for head, own in tails.items()]


def running_order(successors: Graph) -> list[int]:
    """Basic blocks in an order that puts a loop before what follows it, and both sides of an `if` before their join.

    A warp always runs the path that is earliest in this order, so paths that part meet again as soon as they can.
    """
    depth = collections.Counter(block for members in natural_loops(successors) for block in members)
    return _walk(successors, [depth[block] for block in range(len(successors))])[0]


def find_fusions(e: Emitter) -> dict[int, int]:
    """ptxas joins a multiply and the add that uses it into one rounding, unless either names its rounding
    or two paths join between them.

    Gives 0 for the site of each such multiply, and for each add, which of its sources is the product.
    """
    statements = e.function.statements
    if not any(statement.opcode.startswith("mul") and _FUSABLE.fullmatch(statement.opcode) for statement in statements):
        return {}
    mentions = collections.defaultdict(list)
    for at, statement in enumerate(statements):
        with contextlib.suppress(Unknown):
            e.begin(statement)
        for position, operand in enumerate(statement.operands):
            for name in re.findall(r"[\w$%]+", operand):
                mentions[e.register(name)].append((at, position))
    mentions.pop(None, None)
    starts = set(e.function.labels.values())
    block = list(itertools.accumulate(at in starts for at in range(len(statements))))
    fused: dict[int, int] = {}
    for (made_at, position), *uses in sorted(mentions.values(), key=lambda found: found[-1]):
        product = _FUSABLE.fullmatch(statements[made_at].opcode)
        if position or not product or product[1] != "mul" or statements[made_at].guard or not uses:
            continue
        adds = (f"add{product[2]}", f"sub{product[2]}")
        if all(
            at_position and statements[at].opcode in adds and block[at] == block[made_at] for at, at_position in uses
        ):
            fused[statements[made_at].site] = 0
            for at, at_position in uses:
                fused.setdefault(statements[at].site, at_position)
    return fused
