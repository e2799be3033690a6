"""Keep what one function needs of a file. Host code, torch's bindings and unused headers go, and no line moves."""

import collections
import re
from collections.abc import Iterable, Sequence

from .declarations import Declaration

MISSING = "bif: no header"  # The compiler's log says this of a header that it could not find.
_TORCH_SCOPES, _TORCH_MACROS = "torch|at|c10|py|pybind11", "(?:TORCH|AT|C10|PYBIND11)_"
_TORCH_HEADER = re.compile(r"(torch|ATen|c10|pybind11)/.*|Python\.h")
LIBRARIES = "cublas|cudnn|curand|cufft|cusparse|cusolver|nccl"
# Other headers that are slow to compile, and the names that show that one is used.
_HEAVY = {
    r"thrust/.*": "thrust",
    r"cub/.*": "cub|CUB_\\w+",
    r"cooperative_groups.*": "cooperative_groups",
    r"mma\.h": "wmma",
    r"cuda_fp[468]\.h": r"__nv_\w*(fp[468]|e8m0)\w*",
    rf"({LIBRARIES}).*": rf"(?i:{LIBRARIES})\w*",
    r"iostream|iomanip|[fs]stream|vector|string|chrono|random|algorithm|numeric|functional|memory|map|thread": "std",
}
# What people use without including it, because some other header has always brought it along.
_IMPLIED = {
    r"f?printf": ["cstdio"],
    r"assert": ["cassert"],
    r"(FLT|DBL)_\w+": ["cfloat"],
    r"\w*bfloat16\w*": ["cuda_bf16.h"],
}
_WITH_STD = ["algorithm", "cmath", "limits", "type_traits"]
_INCLUDE = re.compile(r'\s*#\s*include\s*([<"]([^>"]+)[>"])')
_LINE = re.compile(r'#line (\d+) (".*")')


def _mentions(words: Iterable[str], pattern: str) -> bool:
    return any(map(re.compile(pattern).fullmatch, words))


def uses_torch(declaration: Declaration) -> bool:
    text = " ".join(declaration.words)
    return bool(re.search(rf"\b(?:{_TORCH_SCOPES}) ::|\bnamespace (?:{_TORCH_SCOPES})\b|\b{_TORCH_MACROS}", text))


def reached(declarations: Sequence[Declaration], roots: Iterable[Declaration]) -> list[Declaration]:
    """The roots, and the functions that they name, directly or not."""
    functions = collections.defaultdict(list)
    for declaration in declarations:
        functions[declaration.defined_name].append(declaration)
    found = list(roots)
    for declaration in found:
        for word in set(declaration.words) - {declaration.defined_name}:
            found += functions.pop(word, [])
    return found


def _is_optional(declaration: Declaration) -> bool:
    """Kernels and host functions are kept only where needed. Types, variables and device functions cost little."""
    if uses_torch(declaration):
        return True
    is_function = declaration.body or declaration.is_kernel
    return bool(is_function) and not {"__device__", "constexpr"} & set(declaration.head)


def _blank_unneeded(lines: list[str], declarations: Sequence[Declaration], kept: Sequence[Declaration]) -> None:
    needed = {line for declaration in kept for line in range(declaration.lines[0], declaration.lines[1] + 1)}
    kept_ids = set(map(id, kept))
    in_directive = [False] * len(lines)
    for at, line in enumerate(lines):
        continued = at and in_directive[at - 1] and lines[at - 1].endswith("\\")
        in_directive[at] = bool(continued or line.lstrip().startswith("#"))
    following = [declaration.lines[0] for declaration in declarations[1:]] + [len(lines)]
    for declaration, next_line in zip(declarations, following, strict=False):
        first, last = declaration.lines
        if id(declaration) in kept_ids or first in needed or last in needed:
            continue
        # A macro's arguments may run on past the line on which its expansion is placed.
        text = " ".join(lines[at] for at in range(first, last + 1) if not in_directive[at])
        unclosed = text.count("(") - text.count(")")
        while unclosed > 0 and last + 1 < next_line and declaration.lines[0] == declaration.lines[1]:
            last += 1
            unclosed += lines[last].count("(") - lines[last].count(")")
        if declaration.scope and lines[last].count("}") > lines[last].count("{") + (first != last):
            continue  # The line closes a namespace too.
        if "namespace" in lines[first] and declaration.scope:
            continue
        for at in range(first, last + 1):
            if not in_directive[at] or re.match(r"\s*#\s*pragma\s+(unroll|omp)", lines[at]):
                lines[at] = ""


def _is_unused(header: str, kept: Sequence[Declaration], words: set[str]) -> bool:
    if _TORCH_HEADER.fullmatch(header):
        return not any(map(uses_torch, kept))
    return any(re.fullmatch(heavy, header) and not _mentions(words, sign) for heavy, sign in _HEAVY.items())


def with_headers(lines: Sequence[str], kept: Sequence[Declaration], also: Iterable[str] = ()) -> str:
    """Drop the heavy headers that `kept` does not need, make the others optional, and add those that are implied."""
    words = {*also, *(word for declaration in kept for word in declaration.words)}
    added = [header for pattern, headers in _IMPLIED.items() if _mentions(words, pattern) for header in headers]
    result, number, file = [], 0, '""'
    for line in lines:
        number += 1
        if mark := _LINE.fullmatch(line):
            number, file = int(mark[1]) - 1, mark[2]
        elif include := _INCLUDE.match(line):
            if _is_unused(include[2], kept, words):
                added += _WITH_STD if "std" in words else []
                line = ""
            else:
                name = re.sub(r"[^\w./-]", "_", include[2], flags=re.A)
                line = (
                    f"#if __has_include({include[1]})\n#line {number} {file}\n{line}\n"
                    f'#else\n#warning "{MISSING} {name}"\n#endif\n#line {number + 1} {file}'
                )
        result.append(line)
    return "\n".join([*(f"#include <{header}>" for header in dict.fromkeys(added)), *result])


def trimmed(code: str, declarations: Sequence[Declaration], entry: Declaration, also: Sequence[str] = ()) -> str:
    """`also` are words that the call of `entry` adds, as template arguments."""

    def is_rival(other: Declaration) -> bool:
        """Another overload or instance of the kernel. Its specializations stay."""
        is_twin = entry.is_kernel and other.name == entry.name and other is not entry
        return is_twin and other.words[:3] != ("template", "<", ">")

    offered = [declaration for declaration in declarations if not is_rival(declaration)]
    roots = [d for d in offered if not _is_optional(d) or (d.name == entry.name and not uses_torch(d))]
    kept = reached(offered, [entry, *roots])
    lines = code.split("\n")
    _blank_unneeded(lines, declarations, kept)
    return with_headers(lines, kept, also)
