"""A kernel's printf, formatted from the bytes of its arguments."""

import re
import struct
from collections.abc import Callable

from .decoding.emitter import aligned

_CONVERSION = re.compile(r"%([-+ #0]*)(\*|\d{0,4})(?:\.(\*|\d{0,4}))?(hh|h|ll|l|z|j|t|L)?([diouxXcsfFeEgGaAp%])")


def format_text(template: str, arguments: bytes, text_at: Callable[[int], str]) -> str:
    used = 0

    def take(code: str) -> int:
        nonlocal used
        size = struct.calcsize(code)
        used = aligned(used, size) + size
        return struct.unpack(code, arguments[used - size : used].ljust(size, b"\0"))[0]  # type: ignore[no-any-return]

    def convert(match: re.Match[str]) -> str:
        flags, width, precision, length, kind = match.groups()
        if kind == "%":
            return "%"
        width, precision = (str(take("i") % 1000) if part == "*" else part for part in (width, precision))
        form = f"%{flags}{width}" + ("" if precision is None else f".{precision}")
        if kind in "fFeEgG":
            return (form + kind) % take("d")
        if kind in "aA":
            return float(take("d")).hex()
        if kind == "p":
            return hex(take("Q"))
        if kind in "cs":
            return (form + "s") % (chr(take("I") % 256) if kind == "c" else text_at(take("Q")))
        code = "q" if length in ("l", "ll", "z", "j", "t") else "i"
        return (form + kind) % take(code if kind in "di" else code.upper())

    return _CONVERSION.sub(convert, template)
