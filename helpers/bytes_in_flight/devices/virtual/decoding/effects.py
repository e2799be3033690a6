"""PTX's memory, control and cooperation, as the engine's instructions."""

import functools
from collections.abc import Callable

from ....compiler.ptx import type_bits
from ...execution import Kind, Space
from ..layout import (
    ACQUIRES,
    ALIGNED,
    BLOCK_SCOPE,
    FRAME,
    FTZ,
    LOCAL_WINDOW,
    NON_COHERENT,
    OBSERVES,
    RELEASES,
    SHARED_WINDOW,
    SINK,
    STRONG,
    SYSTEM_SCOPE,
    UNCACHED,
    UNIFORM,
    VOLATILE,
    ZERO,
)
from .arithmetic import EQUAL, INTEGERS, REALS, typed
from .emitter import Emitter, Unknown

_SPACES = {"global": Space.GLOBAL, "const": Space.GLOBAL, "local": Space.LOCAL}
_SPACES |= {"shared": Space.SHARED, "shared::cta": Space.SHARED}
_WINDOWS = {Space.SHARED: SHARED_WINDOW, Space.LOCAL: LOCAL_WINDOW}
# A launch with no clusters has one block in each.
_SCOPES = {"cta": BLOCK_SCOPE, "cluster": BLOCK_SCOPE, "gpu": 0, "gl": 0, "sys": SYSTEM_SCOPE}
_ORDERS = {"relaxed": 0, "acquire": ACQUIRES, "release": RELEASES, "acq_rel": ACQUIRES | RELEASES}
_CACHE_HINTS = ("nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "weak")
# In the order of the engine's enums.
_UPDATES = ("add", "min", "max", "inc", "dec", "and", "or", "xor", "exch", "cas")
_COLLECTIVES = (
    *("sync", "shfl.up", "shfl.down", "shfl.bfly", "shfl.idx", "vote.all", "vote.any", "vote.uni", "vote.ballot"),
    *("match.any", "match.all", "redux.add", "redux.min", "redux.max", "redux.and", "redux.or", "redux.xor"),
)
_BARRIERS = ("sync", "arrive", "popc", "and", "or")
_LONGEST_VECTOR = 4  # Elements, in one of the engine's instructions.


def _drop_hints(e: Emitter) -> int:
    """Hints change no value. Returns how many operands they add."""
    policy = "L2::cache_hint" in e.modifiers
    e.modifiers = [m for m in e.modifiers if m not in _CACHE_HINTS and not m.startswith(("L1::", "L2::"))]
    return int(policy)


def place(e: Emitter, text: str) -> tuple[int, dict[str, int]]:
    """The register that holds the address, and the instruction's fields that go with it."""
    if not text.startswith("["):
        raise Unknown
    base, offset, own_space = e.address(text)
    space = e.take(*_SPACES, "param", "param::entry", "param::func")
    if not space.startswith("param"):
        return base, {"offset": offset, "space": _SPACES.get(space) or own_space or Space.GENERIC}
    if base == FRAME or not e.function.is_kernel:
        return base, {"offset": offset, "space": Space.LOCAL}
    return base, {"offset": offset, "space": Space.GLOBAL, "flags": UNIFORM if own_space else 0}


def _elements(e: Emitter, *longer: str) -> tuple[str, int]:
    kind, count = e.require(*INTEGERS, *REALS), int(e.take("v2", "v4", *longer)[1:] or 1)
    if type_bits(kind) * count > 128:
        raise Unknown
    return kind, count


def _scope(e: Emitter) -> int:
    return _SCOPES[e.take(*_SCOPES) or "gpu"]


def _fence_if(e: Emitter, mode: int, scope: int) -> None:
    """A release is a fence before the access, and an acquire is one after it."""
    if mode:
        e.emit("fence", mode=mode, flags=scope)


def _release_masked(e: Emitter, values: list[int], space: int) -> None:
    if e.loads_without_other and space not in (Space.SHARED, Space.LOCAL):
        e.emit("release_masked", [], values, count=len(values))


def _load_or_store(op: str, e: Emitter) -> None:
    flags = (UNCACHED if e.take("cg", "cv") else 0) | (NON_COHERENT if e.take("nc") else 0)
    operands = e.operands(2 + _drop_hints(e))
    values, address = operands[:2] if op == "load" else operands[1::-1]
    kind, count = _elements(e)
    order, scope = e.take(*_ORDERS), _scope(e)
    if e.take("volatile"):
        flags |= VOLATILE | UNCACHED
    if order or e.statement.site in e.observers:
        flags |= STRONG | UNCACHED | scope | (OBSERVES if op == "load" else 0)
    base, fields = place(e, address)
    fields |= {"bits": type_bits(kind), "is_signed": kind[0] == "s", "count": count}
    fields["flags"] = fields.get("flags", 0) | flags
    _fence_if(e, _ORDERS.get(order, 0) & RELEASES, scope)
    if op == "load":
        d = [e.destination(part) for part in e.vector(values, count)]
        e.emit(op, d, [base], **fields)
        if e.statement.site in e.loads_without_other and e.statement.guard:
            e.emit("mask_off", d, count=count, negate=not e.statement.negated)
    else:
        s = [e.source(part, kind) for part in e.vector(values, count)]
        _release_masked(e, s, fields["space"])
        e.emit(op, [], [base, *s], **fields)
    _fence_if(e, _ORDERS.get(order, 0) & ACQUIRES, scope)


def _atomic(has_result: bool, e: Emitter) -> None:
    extra, update = _drop_hints(e), e.require(*_UPDATES)
    operands = e.operands(2 + has_result + (update == "cas") + extra)
    address, values, *compared = operands[has_result : len(operands) - extra]
    kind, count = _elements(e, "v8")
    order, scope = _ORDERS[e.take(*_ORDERS) or "relaxed"], _scope(e)
    _fence_if(e, order & RELEASES, scope)
    base, fields = place(e, address)
    fields |= typed(kind) | {"mode": _UPDATES.index(update)}
    fields["flags"] = scope | (OBSERVES if e.statement.site in e.observers else 0)
    e.take("noftz")
    if kind == "f32" and fields["space"] != Space.SHARED:  # L2's adder flushes subnormal floats.
        fields["flags"] |= FTZ
    s = [e.source(part, kind) for part in (*e.vector(values, count), *compared)]
    d = [e.destination(part) for part in e.vector(operands[0], count)] if has_result else [SINK] * count
    results = d
    if kind.endswith("x2"):  # Each half is an element of its own.
        s = [half for pair in s for half in (pair, e.compute("shr", pair, e.number(16)))]
        results = [e.spare() for _ in s]
    for at in range(0, len(results), _LONGEST_VECTOR):
        part = slice(at, at + _LONGEST_VECTOR)
        own = {"count": len(results[part]), "offset": fields["offset"] + at * fields["bits"] // 8}
        _release_masked(e, s[part], fields["space"])
        e.emit("atomic", results[part], [base, *s[part]], **fields | own)
    if kind.endswith("x2"):
        for at, pair in enumerate(d):
            e.emit("pack", pair, results[2 * at : 2 * at + 2], bits=16)
    _fence_if(e, order & ACQUIRES, scope)


def _cvta(e: Emitter) -> None:
    inwards, space = e.take("to"), _SPACES.get(e.require(*_SPACES, "param"), Space.GLOBAL)
    e.require("u64")
    d, a = e.operands(2)
    address = e.source(a)
    if space not in _WINDOWS:
        e.emit("mov", e.destination(d), [address])
    else:
        e.emit("pack", e.destination(d), [address, e.number(0 if inwards else _WINDOWS[space] >> 32)], bits=32)


def _isspacep(e: Emitter) -> None:
    space, (d, a) = _SPACES[e.require("global", "shared", "shared::cta", "local")], e.operands(2)
    window = e.compute("max", e.compute("shr", e.source(a), e.number(56)), e.number(1))
    e.emit("compare", e.destination(d), [window, e.number(space)], mode=EQUAL)


def _copy(e: Emitter) -> None:
    e.require("async")
    if e.modifiers[:2] == ["bulk", "prefetch"]:
        return _ignore(e)
    if step := e.take("commit_group", "wait_group", "wait_all"):
        if step != "wait_group":
            e.emit("commit_copies")
        if step != "commit_group":
            e.emit("wait_for_copies", count=e.whole_number(e.operands(1)[0]) if step == "wait_group" else 0)
        return
    extra = _drop_hints(e)
    e.require("shared", "shared::cta"), e.require("global")
    operands = e.operands(3 + extra, 4 + extra)
    to, start, size, *wanted = operands[: len(operands) - extra]
    if e.whole_number(size) not in (4, 8, 16):
        raise Unknown
    length = e.source(wanted[0] if wanted else size)
    if wanted and e.is_predicate(wanted[0]):
        length = e.compute("select", ZERO, e.source(size), length)
    e.emit(
        "start_copy", [], [e.source(to.strip("[]")), e.source(start.strip("[]")), length], count=e.whole_number(size)
    )


def _branch(e: Emitter) -> None:
    e.take("uni")
    target = e.label(e.operands(1)[0])
    e.emit("branch")
    e.steps[-1].target = target


def _return(e: Emitter) -> None:
    e.take("uni")
    e.emit("exit_thread" if e.function.is_kernel else "come_back")


def _call(e: Emitter) -> None:
    e.take("uni")
    operands = list(e.operands(1, 2, 3, 4))
    results = operands.pop(0) if operands[0].startswith("(") and operands[1:] else ""
    name, arguments = operands[0], operands[1].strip("()").split(",") if operands[1:] else []
    if name == "__assertfail":
        e.emit("stop", mode=Kind.ASSERTION)
    elif name == "vprintf" and len(arguments) == 2 and results:
        values = [e.spare(), e.spare()]
        for value, argument in zip(values, arguments, strict=True):
            e.emit("load", value, [FRAME], offset=e.address(argument)[1], space=Space.LOCAL, count=1)
        e.emit("print", [], values)
        e.emit("store", [], [FRAME], offset=e.address(results.strip("()"))[1], space=Space.LOCAL, count=1, bits=32)
    else:
        e.emit("call", [], [e.source(name)], offset=e.frame_bytes)


def _collective(name: str, e: Emitter) -> None:
    e.require("sync")
    mode = e.require(*(entry.partition(".")[2] for entry in _COLLECTIVES if entry.startswith(name)))
    kind = e.require("b32", "b64", "s32", "u32", "pred")
    d, *values, members = e.operands(5 if name == "shfl" else 3)
    s = [*map(e.source, values), ZERO, ZERO][:3]
    fields = typed("pred" if name == "vote" else kind) | {"mode": _COLLECTIVES.index(f"{name}.{mode}")}
    e.emit("collective", [e.destination(part) for part in d.split("|")[:2]], [*s, e.source(members)], **fields)


def _barrier(is_aligned: bool, e: Emitter) -> None:
    if e.take("warp"):
        e.require("sync")
        e.emit("collective", [], [ZERO, ZERO, ZERO, e.source(e.operands(1)[0])])
        return
    e.take("cta")
    flags = ALIGNED if e.take("aligned") or is_aligned else 0
    if e.take("red"):
        mode, _ = e.require("popc", "and", "or"), e.require("u32", "pred")
        d, number, *count, vote = e.operands(3, 4)
    else:
        mode, d, vote = e.require("sync", "arrive"), "_", "0"
        number, *count = e.operands(2) if mode == "arrive" else e.operands(1, 2)
    s = [e.source(text) for text in (number, *(count or ["0"]), vote)]
    e.emit("barrier", e.destination(d), s, mode=_BARRIERS.index(mode), flags=flags)


def _fence(e: Emitter) -> None:
    order = e.take("sc", "acq_rel", "acquire", "release")
    _fence_if(e, _ORDERS.get(order, ACQUIRES | RELEASES), _SCOPES[e.require(*_SCOPES)])


def _grid_dependency(e: Emitter) -> None:
    e.emit("wait_for_grid" if e.require("wait", "launch_dependents") == "wait" else "trigger_dependents")


def _active_mask(e: Emitter) -> None:
    e.require("b32")
    e.emit("active_mask", e.destination(e.operands(1)[0]))


def _ignore(e: Emitter) -> None:
    """Decode an instruction that affects only timing, and so does nothing here."""
    e.modifiers.clear()
    e.emit("nothing")


def _create_policy(e: Emitter) -> None:
    e.modifiers.clear()
    e.emit("mov", e.destination(e.operands(1, 2, 3, 4)[0]))


HANDLERS: dict[str, Callable[[Emitter], None]] = {
    "ld": functools.partial(_load_or_store, "load"),
    "ldu": functools.partial(_load_or_store, "load"),
    "st": functools.partial(_load_or_store, "store"),
    "atom": functools.partial(_atomic, True),
    "red": functools.partial(_atomic, False),
    "bar": functools.partial(_barrier, True),
    "barrier": functools.partial(_barrier, False),
    "exit": lambda e: e.emit("exit_thread"),
    "trap": lambda e: e.emit("stop", mode=Kind.TRAP),
    **{"cvta": _cvta, "isspacep": _isspacep, "cp": _copy, "bra": _branch, "ret": _return, "call": _call},
    **{"membar": _fence, "fence": _fence, "activemask": _active_mask, "createpolicy": _create_policy},
    **{name: functools.partial(_collective, name) for name in ("shfl", "vote", "match", "redux")},
    **dict.fromkeys(("prefetch", "prefetchu", "nanosleep"), _ignore),
    "griddepcontrol": _grid_dependency,
}
