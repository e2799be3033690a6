"""PTX's arithmetic, as the engine's instructions. A modifier that no line here takes makes a statement unknown."""

import functools
from collections.abc import Callable

from ....compiler.ptx import type_bits
from ..layout import FINITE, FORMATS, FTZ, RELU, ROUNDINGS, SATURATE, ZERO
from .emitter import Emitter, Unknown

INTEGERS = tuple(f"{sign}{bits}" for sign in "bsu" for bits in (8, 16, 32, 64))
REALS = ("f16", "f16x2", "bf16", "bf16x2", "f32", "f64")
LESS, EQUAL, GREATER, UNORDERED = 1, 2, 4, 8
_ORDERED = {"eq": EQUAL, "ne": LESS | GREATER, "lt": LESS, "le": LESS | EQUAL, "gt": GREATER, "ge": GREATER | EQUAL}
_COMPARISONS = {
    **_ORDERED,
    **{f"{name}u": outcomes | UNORDERED for name, outcomes in _ORDERED.items()},
    **{unsigned: _ORDERED[name] for unsigned, name in (("lo", "lt"), ("ls", "le"), ("hi", "gt"), ("hs", "ge"))},
    "num": LESS | EQUAL | GREATER,
    "nan": UNORDERED,
}
_LOGIC = {"and": "both", "or": "either", "xor": "differ"}
_ONES = {"f32": 0x3F800000, "f16": 0x3C00, "bf16": 0x3F80}
_FRACTION_BITS = {"f32": 23, "f64": 52}
# The opcodes that are one engine operation on integers, with how many sources each has.
_PLAIN = {"div": 2, "rem": 2, "abs": 1, "min": 2, "max": 2, "sad": 3, "shl": 2, "shr": 2, "popc": 1, "clz": 1}
_PLAIN |= {"brev": 1, "bfe": 3, "bfi": 4, "prmt": 3, "lop3": 4, "fns": 3, "and": 2, "or": 2, "xor": 2}
_REAL_SOURCES = dict.fromkeys(("add", "sub", "mul", "div", "min", "max"), 2) | {"fma": 3, "mad": 3}
_REAL_SOURCES |= dict.fromkeys(("rcp", "sqrt", "rsqrt", "neg", "abs", "ex2", "lg2", "sin", "cos", "tanh"), 1)
_ONLY_APPROXIMATE = {"ex2", "lg2", "sin", "cos", "tanh"}
_APPROXIMATE = {*_ONLY_APPROXIMATE, "rcp", "sqrt", "rsqrt", "div"}
_CARRY = (0, "carry")


def typed(kind: str) -> dict[str, int]:
    if kind.removesuffix("x2") in FORMATS:
        return {"bits": type_bits(kind.removesuffix("x2")), "format": FORMATS[kind.removesuffix("x2")]}
    return {"bits": 1 if kind == "pred" else type_bits(kind), "is_signed": kind[0] == "s"}


def _flags(e: Emitter) -> int:
    names = {"ftz": FTZ, "sat": SATURATE, "relu": RELU, "satfinite": FINITE}
    return sum(flag for name, flag in names.items() if e.take(name))


def _sources(e: Emitter, count: int, kind: str) -> tuple[int, list[int]]:
    d, *s = e.operands(count + 1)
    return e.destination(d), [e.source(text, kind) for text in s]


def _upper(e: Emitter, s: list[int], bits: int = 16) -> list[int]:
    return [e.compute("shr", source, e.number(bits), bits=2 * bits) for source in s]


def _each_half(e: Emitter, op: str, d: int, s: list[int], is_pair: bool, **fields: int) -> None:
    if is_pair:
        e.emit("pack", d, [e.compute(op, *s, **fields), e.compute(op, *_upper(e, s), **fields)], bits=16)
    else:
        e.emit(op, d, s, **fields)


def _real_operation(name: str, accuracy: str, is_refined: bool) -> str:
    """ptxas refines an approximate double to nearly full precision, unless it has .ftz."""
    if name not in (_APPROXIMATE if accuracy else _REAL_SOURCES.keys() - _ONLY_APPROXIMATE):
        raise Unknown
    if accuracy == "full" and name == "div":
        return "full_div"
    if accuracy and not (is_refined and name == "rsqrt"):
        return f"approximate_{name}"
    return "fma" if name == "mad" else name


def _with_xor_of_signs(e: Emitter, op: str, d: int, s: list[int], is_pair: bool, **fields: int) -> None:
    """The min or the max of two magnitudes, with the XOR of their signs. tl.clamp(x, -limit, limit) becomes this."""
    e.require("abs")
    sign_bits = e.number(0x80008000 if is_pair else 1 << fields["bits"] - 1)
    signs = [e.compute("both", one, sign_bits) for one in s]
    magnitudes, chosen = [e.compute("differ", one, sign) for one, sign in zip(s, signs, strict=True)], e.spare()
    _each_half(e, op, chosen, magnitudes, is_pair, **fields)
    e.emit("differ", d, [chosen, e.compute("differ", *signs)])


def _real(e: Emitter, name: str, kind: str) -> None:
    d, s = _sources(e, _REAL_SOURCES[name], kind)
    fields = typed(kind) | {"rounding": ROUNDINGS[e.take("rn", "rz", "rm", "rp") or "rn"], "flags": _flags(e)}
    fields["mode"] = bool(name in ("min", "max") and e.take("NaN"))
    accuracy = e.take("approx", "full")
    if accuracy and fields["bits"] == 16:
        fields["rounding"] = ROUNDINGS["rz"]
    fused = e.fused.get(e.statement.site)
    if fused == 0:
        factors = e.products[d] = (e.symbols.new_register(), e.symbols.new_register())
        for factor, source in zip(factors, s, strict=True):
            e.emit("mov", factor, [source])
    elif fused and s[fused - 1] in e.products:
        if name != "add":  # The mode's bits negate the product (1) or the addend (2).
            fields["mode"] = 2 if fused == 1 else 1
        name, s = "fma", [*e.products[s[fused - 1]], s[2 - fused]]
    op = _real_operation(name, accuracy, is_refined=kind == "f64" and not fields["flags"] & FTZ)
    if accuracy and kind == "f64" and fields["flags"] & FTZ:  # The hardware's table sees the upper word alone.
        upper = e.number(-(2**32))
        e.emit("both", d, [e.compute(f"real_{op}", e.compute("both", s[0], upper), **fields), upper])
        return
    emit = _with_xor_of_signs if name in ("min", "max") and e.take("xorsign") else _each_half
    emit(e, f"real_{op}", d, s, kind.endswith("x2"), **fields)


def _add(e: Emitter, name: str, d: int, s: list[int], fields: dict[str, int]) -> None:
    """add and sub, with the carry that addc and subc take in and that .cc puts out."""
    subtracts = name.startswith("sub")
    s = [*s, e.named_register(_CARRY) if name.endswith("c") else ZERO]
    carry = e.compute("borrow" if subtracts else "carry", *s, **fields) if e.take("cc") else None
    e.emit(("sub" if subtracts else "add") + ("_sat" if e.take("sat") else ""), d, s, **fields)
    if carry is not None:
        e.emit("mov", e.named_register(_CARRY), [carry])


def _multiply(e: Emitter, name: str, kind: str) -> None:
    d, s = _sources(e, 3 if name.startswith("mad") else 2, kind)
    part, fields = e.require("lo", "hi", "wide"), typed(kind)
    if name.endswith("24"):
        product = e.compute("mad", *s[:2], **fields | {"bits": 24})
        e.emit("add", d, [e.compute("shr", product, e.number(16 if part == "hi" else 0)), *s[2:]])
    elif name == "madc" or "cc" in e.modifiers:
        _add(e, name, d, [e.compute("mad_hi" if part == "hi" else "mad", *s[:2], **fields), s[-1]], fields)
    else:
        e.emit("mad_hi" if part == "hi" else "mad", d, s, **fields)


def _arithmetic(name: str, e: Emitter) -> None:
    if name in _REAL_SOURCES and (kind := e.take(*REALS)):
        return _real(e, name, kind)
    kind = e.require(*INTEGERS, "pred", "s16x2", "u16x2")
    fields, is_pair = typed(kind.removesuffix("x2")), kind.endswith("x2")
    if name in _PLAIN or (is_pair and name == "add"):
        d, s = _sources(e, _PLAIN.get(name, 2), kind)
        _each_half(e, _LOGIC.get(name, name), d, s, is_pair, **fields)
        if name in ("min", "max") and e.take("relu"):
            _each_half(e, "max", d, [d, ZERO], is_pair, **fields)
    elif is_pair:
        raise Unknown
    elif name in ("add", "sub", "addc", "subc"):
        _add(e, name, *_sources(e, 2, kind), fields)
    elif name in ("mul", "mad", "mul24", "mad24", "madc"):
        _multiply(e, name, kind)
    elif name in ("neg", "not", "cnot", "bfind"):
        d, (a,) = _sources(e, 1, kind)
        op, s = {"neg": ("sub", [ZERO, a]), "not": ("differ", [a, e.number(-1)]), "cnot": ("compare", [a])}.get(
            name, (name, [a])
        )
        e.emit(op, d, s, mode=EQUAL if name == "cnot" else bool(e.take("shiftamt")), **fields)
    else:
        raise Unknown


def _mov(e: Emitter) -> None:
    kind, (d, a) = e.require(*INTEGERS, *REALS, "pred"), e.operands(2)
    count = (d + a).count(",") + 1
    bits = type_bits(kind) // count
    if count not in (1, 2, 4):
        raise Unknown
    if d.startswith("{"):
        whole = e.source(a.strip("{}"), kind)
        for at, part in enumerate(e.vector(d, count)):
            e.emit("shr", e.destination(part), [whole, e.number(at * bits)])
        return
    parts = [e.source(part, kind if count == 1 else "") for part in e.vector(a, count)]
    if count == 4:
        parts, bits = [e.compute("pack", *parts[:2], bits=bits), e.compute("pack", *parts[2:], bits=bits)], 2 * bits
    e.emit("mov" if count == 1 else "pack", e.destination(d), parts, bits=bits)


def _outcomes(e: Emitter, kind: str) -> list[int]:
    """A comparison's result, and then that of its upper halves or else its complement."""
    fields = typed(kind) | {"mode": _COMPARISONS[e.require(*_COMPARISONS)], "flags": _flags(e)}
    logic = e.take(*_LOGIC)
    _, a, b, *c = e.operands(4 if logic else 3)
    op, s = "compare_reals" if kind in REALS else "compare", [e.source(a, kind), e.source(b, kind)]
    found = [e.compute(op, *s, **fields)]
    if kind.endswith("x2"):
        found.append(e.compute(op, *_upper(e, s), **fields))
    elif "|" in e.statement.operands[0]:
        found.append(e.compute("differ", found[0], e.number(1)))
    return [e.compute(_LOGIC[logic], one, e.source(c[0])) for one in found] if logic else found


def _setp(e: Emitter) -> None:
    found = _outcomes(e, e.require(*INTEGERS, *REALS))
    names = e.statement.operands[0].split("|")
    if len(found) == 1:  # The common case needs no copy.
        e.steps[-1].d = [e.destination(names[0])]
        return
    for name, outcome in zip(names, found, strict=False):
        e.emit("mov", e.destination(name), [outcome])


def _set(e: Emitter) -> None:
    result, kind = e.require(*INTEGERS, *REALS), e.require(*INTEGERS, *REALS)
    true = e.number(_ONES.get(result.removesuffix("x2"), -1))
    found = [e.compute("select", true, ZERO, outcome) for outcome in _outcomes(e, kind)]
    e.emit("pack" if len(found) == 2 else "mov", e.destination(e.statement.operands[0]), found, bits=16)


def _selp(e: Emitter) -> None:
    e.emit("select", *_sources(e, 3, e.require(*INTEGERS, *REALS)))


def _slct(e: Emitter) -> None:
    kind, test = e.require(*INTEGERS, *REALS), e.require("s32", "f32")
    d, a, b, c = e.operands(4)
    fields = typed(test) | {"mode": GREATER | EQUAL, "flags": _flags(e)}
    outcome = e.compute("compare" if test == "s32" else "compare_reals", e.source(c, test), **fields)
    e.emit("select", e.destination(d), [e.source(a, kind), e.source(b, kind), outcome])


def _testp(e: Emitter) -> None:
    kind = e.require("f32", "f64")
    d, (a,) = _sources(e, 1, kind)
    normal, top = 1 << _FRACTION_BITS[kind], (1 << type_bits(kind) - 1) - 1
    infinity = top - normal + 1
    ranges = {"finite": (0, infinity - 1), "infinite": (infinity, infinity), "number": (0, infinity)}
    ranges |= {"notanumber": (infinity + 1, top), "subnormal": (1, normal - 1)}
    low, high = ranges[e.require(*ranges)]
    above_low = e.compute("sub", e.compute("both", a, e.number(top)), e.number(low))
    e.emit("compare", d, [above_low, e.number(high - low)], mode=LESS | EQUAL)


def _copysign(e: Emitter) -> None:
    kind = e.require("f32", "f64")
    d, (sign, size) = _sources(e, 2, kind)
    e.emit("bfi", d, [size, sign, ZERO, e.number(type_bits(kind) - 1)])


def _shf(e: Emitter) -> None:
    mode = (e.require("l", "r") == "l") + 2 * (e.require("wrap", "clamp") == "clamp")
    e.emit("funnel", *_sources(e, 3, e.require("b32")), mode=mode)


def _dot_product(name: str, e: Emitter) -> None:
    is_high = name == "dp2a" and e.require("lo", "hi") == "hi"
    mode = (e.require("s32", "u32") == "s32") + 2 * (e.require("s32", "u32") == "s32") + 4 * is_high
    e.emit(name, *_sources(e, 3, "b32"), mode=mode)


def _cvt(e: Emitter) -> None:
    kinds = (*INTEGERS, *REALS, "tf32", "e4m3x2", "e5m2x2")
    to, start = e.require(*kinds), e.require(*kinds)
    whole = e.take("rni", "rzi", "rmi", "rpi")
    fields = typed(to) | {"rounding": ROUNDINGS[whole[:2] or e.take(*ROUNDINGS) or "rn"], "mode": bool(whole)}
    origin = typed(start)
    fields |= {"from_bits": origin["bits"], "from_signed": origin.get("is_signed", 0)}
    fields |= {"from_format": origin.get("format", 0), "flags": _flags(e)}
    if not to.endswith("x2"):
        d, s = _sources(e, 1, start)
        e.emit("convert", d, s, **fields)
        return
    d, s = _sources(e, 1 if start.endswith("x2") else 2, start)
    high, low = s if len(s) == 2 else (*_upper(e, s, origin["bits"]), *s)
    e.emit("pack", d, [e.compute("convert", part, **fields) for part in (low, high)], bits=fields["bits"])


_ARITHMETIC = {*_PLAIN, *_REAL_SOURCES, "addc", "subc", "mul24", "mad24", "madc", "not", "cnot", "bfind"}
HANDLERS: dict[str, Callable[[Emitter], None]] = {
    **{name: functools.partial(_arithmetic, name) for name in _ARITHMETIC},
    **{"mov": _mov, "setp": _setp, "set": _set, "selp": _selp, "slct": _slct, "testp": _testp},
    **{"copysign": _copysign, "shf": _shf, "cvt": _cvt},
    **{name: functools.partial(_dot_product, name) for name in ("dp4a", "dp2a")},
}
