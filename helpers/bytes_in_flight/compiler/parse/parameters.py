"""Work out which of an op's arrays, sizes and scalars each parameter of a function stands for."""

import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...catalog.dtypes import Dtype
from ...catalog.op import OUT, Op
from ...catalog.registry import BLOCK
from ...system.language import sentences, tr
from . import naming
from .declarations import Declaration, Words, closing
from .naming import Match

STREAM, ROWS, COLUMNS = "<stream>", "<rows>", "<columns>"  # The last two: an op's one size, given as a matrix.
FIXED = "="  # A role such as "=256" is a parameter that always gets that number.
BLOCK_NAME = re.compile(r"(?i)(k|num_?|n_?)?(threads?(_?per_?block)?|block_?(size|dim|threads)?(_?x)?|tpb|nt|bs)")
_BATCH_NAME = re.compile(r"(?i)b|bsz|batch\w*")
_QUALIFIERS = {
    "const",
    "volatile",
    "__restrict__",
    "__restrict",
    "restrict",
    "__grid_constant__",
    "std",
    "::",
    "struct",
}
_ELEMENTS = {"float": "f32", "half": "f16", "__half": "f16", "nv_half": "f16", "Half": "f16"}
_ELEMENTS |= {"__nv_bfloat16": "bf16", "nv_bfloat16": "bf16", "BFloat16": "bf16"}
_PAIRS = {"half2": "f16", "__half2": "f16", "__nv_bfloat162": "bf16", "nv_bfloat162": "bf16"}
_INTEGER = re.compile(
    r"u?(int|long|short|char)|signed|unsigned|u?int(_fast|_least)?\d+_t|s?size_t|ptrdiff_t|u?intptr_t"
)
_OUTPUT_NAME = re.compile(r"(?i)(d_|dev_|g_)?(o|y|z|c|r|out\w*|\w*_out|odata|dst|dest\w*|res(ult)?s?)(_d|_dev|_ptr)?")
_LETTERS_FOR_COLUMNS_AND_ROWS = ("w", "h")
_MOST_ALTERNATIVES = 24
_ASSIGNMENTS = ("=", "+=", "-=", "*=", "/=")


class Misfit(Exception):
    """The argument says why the function cannot compute the op."""


@dataclass(frozen=True)
class Parameter:
    name: str
    type: Words  # Without qualifiers, stars or aliases.
    is_pointer: bool
    is_const: bool
    default: str = ""  # Its default value, if that is a plain whole number.

    @property
    def is_integer(self) -> bool:
        return not self.is_pointer and all(map(_INTEGER.fullmatch, self.type))

    @property
    def is_real(self) -> bool:
        return not self.is_pointer and self.type[-1] in (*_ELEMENTS, "double")

    def holds(self, dtype: Dtype) -> bool:
        """A vector type such as float4 may carry any elements. Another scalar type may not."""
        kind = self.type[-1]
        if kind in _ELEMENTS or kind in _PAIRS:
            return (_ELEMENTS | _PAIRS)[kind] == dtype.name
        return not (kind in ("double", "bool") or _INTEGER.fullmatch(kind))

    @property
    def dtype_name(self) -> str | None:
        return (_ELEMENTS | _PAIRS).get(self.type[-1])

    @property
    def largest(self) -> int:
        """The largest count that it can hold."""
        spelling = " ".join(self.type)
        widths = {"char|int8": 8, "short|int16": 16, r"\bu?int(32_t)?$|signed$": 32}
        bits = next((bits for pattern, bits in widths.items() if re.search(pattern, spelling)), 64)
        if "long" in self.type:
            bits = 64
        is_unsigned = any(word.startswith("u") for word in self.type)
        return min(2 ** (bits if is_unsigned else bits - 1) - 1, 2**62)


@dataclass(frozen=True)
class Roles:
    """What each parameter stands for."""

    chosen: tuple[str, ...]
    alternatives: tuple[tuple[str, ...], ...]  # Other readings that neither the types nor the names rule out.
    overwritten: str  # The input that the function turns into the output, if it works in place.


def aliases_in(declarations: Sequence[Declaration]) -> dict[str, Words]:
    found = {}
    for words in (declaration.words for declaration in declarations):
        if words[0] == "typedef" and "{" not in words:
            found[words[-2]] = words[1:-2]
        elif words[0] == "using" and words[2:3] == ("=",):
            found[words[1]] = words[3:-1]
    return found


def without_default(words: Words) -> Words:
    return words[: words.index("=")] if "=" in words else words


def read_parameter(words: Words, aliases: Mapping[str, Words]) -> Parameter:
    default = words[-1] if words[-2:-1] == ("=",) and words[-1].isdigit() else ""
    words = without_default(words)
    is_array = words[-1] == "]"
    words = words[: words.index("[")] if is_array else words
    plain = [word for word in words if word not in (*_QUALIFIERS, "*", "&")]
    is_named = len(plain) > 1 and words[-1] == plain[-1] and words[-2] != "::" and not _INTEGER.fullmatch(words[-1])
    name, spelling = (words[-1], words[:-1]) if is_named else ("", words)
    for _ in range(8):  # An alias may stand for another.
        spelling = tuple(part for word in spelling for part in aliases.get(word, (word,)))
    pointee = spelling[: spelling.index("*")] if "*" in spelling else spelling
    kind = tuple(word for word in pointee if word not in (*_QUALIFIERS, "&")) or ("int",)
    return Parameter(name, kind, is_array or "*" in spelling, "const" in pointee, default)


def _use(body: Words, name: str) -> tuple[bool, bool]:
    """Whether the body plainly stores through this pointer, and whether it plainly loads through it."""
    stores = loads = False
    for at, word in enumerate(body):
        if word != name or body[at - 1] in (".", "->"):
            continue
        if any(before.startswith("atomic") for before in body[max(0, at - 3) : at]):
            stores = True
        elif body[at + 1] == "[":
            after = closing(body, at + 1) + 1
            while body[after : after + 1] in ((")",), ("[",), (".",)):  # As in (cast(&(y[i]))[0]).x = ...
                after = closing(body, after) + 1 if body[after] == "[" else after + (2 if body[after] == "." else 1)
            sign = body[after] if after < len(body) else ""
            stores |= sign in _ASSIGNMENTS
            loads |= sign != "=" and body[at - 1] != "&"
    return stores, loads


def _possible_outputs(pointers: Sequence[Parameter], body: Words) -> list[int]:
    """By const, then by what the body stores to, then by name. Of those that are left, the last is the likeliest."""
    places = [at for at, pointer in enumerate(pointers) if not pointer.is_const] or list(range(len(pointers)))
    places = [at for at in places if _use(body, pointers[at].name)[0]] or places
    if len(places) > 1 and not any(_use(body, pointers[at].name)[0] for at in places):
        places = [at for at in places if _OUTPUT_NAME.fullmatch(pointers[at].name)] or places
    return places


def _inputs(pointers: Sequence[Parameter], inputs: Sequence[str]) -> Match:
    names = [pointer.name for pointer in pointers]
    if len(set(inputs)) < len(inputs):  # The course's variants take a lone input twice.
        return Match(list(inputs), [])
    is_only_lettered = "abcdefgh".startswith("".join(inputs))  # The op was given a count of inputs, and no names.
    if is_only_lettered and sorted(names) != sorted(inputs):
        return naming.by_position(inputs)
    return naming.by_name(names, inputs)


def _arrays(pointers: Sequence[Parameter], body: Words, op: Op, inputs: Sequence[str]) -> tuple[Match, str]:
    """Each pointer's array, and the input that the function overwrites, if it works in place."""
    if len(pointers) == len(inputs) + 1:
        outputs = _possible_outputs(pointers, body)
        out = outputs[-1]
        others = [at for at in range(len(pointers)) if at != out]
        match = _inputs([pointers[at] for at in others], inputs)
        guessed = {others[at] for at in match.guessed}
        if len(outputs) > 1:
            guessed.update(outputs)
        return Match([*match.roles[:out], OUT, *match.roles[out:]], sorted(guessed)), ""
    if len(pointers) == len(inputs):
        out = _possible_outputs(pointers, body)[-1]
        roles = _inputs(pointers, inputs).roles
        overwritten = next(array for array in op.arrays if array.name == roles[out])
        is_read = len(pointers) == 1 or all(_use(body, pointers[out].name))
        if is_read and not pointers[out].is_const and overwritten.sides == op.output.sides:
            return Match([*roles[:out], OUT, *roles[out + 1 :]], []), overwritten.name
    raise Misfit(
        tr(
            "It takes {count} pointer(s), and {op} has {inputs} input(s) and an output.",
            count=len(pointers),
            op=op.name,
            inputs=op.inputs,
        )
    )


def _rows_and_columns(names: Sequence[str]) -> Match:
    if tuple(name.lower() for name in names) == _LETTERS_FOR_COLUMNS_AND_ROWS:
        return Match(["cols", "rows"], [])
    return naming.by_name(names, ["rows", "cols"])


def _sizes(integers: Sequence[Parameter], op: Op) -> Match:
    names = [integer.name for integer in integers]
    # Two numbers are rows and columns if their names say so, or say nothing. A count and a stride are not.
    match = _rows_and_columns(names) if len(op.sizes) == 1 and len(names) == 2 else None
    if match and (not match.guessed or all(len(name) <= 2 for name in names)):
        return Match([ROWS if role == "rows" else COLUMNS for role in match.roles], match.guessed)
    if len(names) == len(op.sizes):
        return _rows_and_columns(names) if op.sizes == ["rows", "cols"] else naming.by_name(names, op.sizes)
    if len(names) == 1 and op.works_along_rows:
        return Match(op.sizes[-1:], [])  # The grid says how many rows there are.
    raise Misfit(
        tr(
            "It takes {count} whole numbers, and {op} has {sizes}, counted in elements."
            if integers
            else "It takes no count, and {op} has {sizes}, counted in elements.",
            count=len(integers),
            op=op.name,
            sizes=functools.reduce(lambda one, other: tr("{one} and {other}", one=one, other=other), op.sizes),
        )
    )


def _scalars(reals: Sequence[Parameter], op: Op) -> Match:
    if len(reals) == len(op.scalars):
        return naming.by_name([real.name for real in reals], list(op.scalars))
    if stray := [real.name for real in reals if real.name not in op.scalars]:
        raise Misfit(
            tr(
                "{op} has no value for {name}. Make that a constant, or give a bif.Op scalars.",
                op=op.name,
                name=stray[0] or tr("a float"),
            )
        )
    return Match([real.name for real in reals], [])


def _settings(parameters: Sequence[Parameter], roles: Mapping[int, str], op: Op, block: int) -> dict[int, str]:
    """The whole numbers beyond the op's sizes that can be given a value: a block's size, a default, or a batch of 1."""
    integers = {at: one for at, one in enumerate(parameters) if one.is_integer and at not in roles}
    found: dict[int, str] = {}
    for at, one in reversed(integers.items()):
        is_spare = len(integers) - len(found) > len(op.sizes)
        if is_spare and BLOCK_NAME.fullmatch(one.name):
            found[at] = f"{FIXED}{block or one.default or BLOCK}"
        elif is_spare and one.default:
            found[at] = f"{FIXED}{one.default}"
        elif is_spare and op.works_along_rows and _BATCH_NAME.fullmatch(one.name):
            found[at] = f"{FIXED}1"
    return found


def _alternatives(chosen: Sequence[str], groups: Sequence[Sequence[int]]) -> Iterator[tuple[str, ...]]:
    """Each other way to deal out the roles within each group of parameters."""
    places = [at for group in groups for at in group]
    deals = itertools.product(*(itertools.permutations(chosen[at] for at in group) for group in groups))
    for deal in itertools.islice(deals, 1, _MOST_ALTERNATIVES + 1):
        changes = dict(zip(places, itertools.chain(*deal), strict=True))
        yield tuple(changes.get(at, role) for at, role in enumerate(chosen))


def roles_of(
    parameters: Sequence[Parameter], body: Words, op: Op, dtype: Dtype, inputs: Sequence[str], block: int = 0
) -> Roles:
    """`block` is the number of threads in a block, if one has been chosen."""
    roles = {at: STREAM for at, one in enumerate(parameters) if one.type[-1] in ("cudaStream_t", "CUstream")}
    roles |= {at: one.name for at, one in enumerate(parameters) if one.is_integer and one.name in op.scalars}
    roles |= _settings(parameters, roles, op, block)
    free = {at: one for at, one in enumerate(parameters) if at not in roles}
    pointers = {at: one for at, one in free.items() if one.is_pointer}
    reals = {at: one for at, one in free.items() if one.is_real}
    integers = {at: one for at, one in free.items() if at not in pointers and at not in reals}
    for one in integers.values():
        if not one.is_integer and (len(one.type) > 1 or one.type == ("dim3",)):
            raise Misfit(tr("Its parameter {name} is neither a pointer nor a number.", name=one.name))
    arrays, overwritten = _arrays(list(pointers.values()), body, op, inputs)
    for pointer, role in zip(pointers.values(), arrays.roles, strict=True):
        held = op.out_dtype(dtype) if role == OUT else dtype
        if not pointer.holds(held):
            cause = tr(
                "The types do not fit: {name} points to {kind}, and that array holds {dtype}.",
                name=pointer.name or tr("a parameter"),
                kind=" ".join(pointer.type),
                dtype=held.name,
            )
            cure = tr(
                "Declare it as {kind}*, or give --dtype {dtype}."
                if pointer.dtype_name and held is dtype
                else "Declare it as {kind}*.",
                kind=held.spelling,
                dtype=pointer.dtype_name,
            )
            raise Misfit(sentences(cause, cure))
    matches = [arrays, _sizes(list(integers.values()), op), _scalars(list(reals.values()), op)]
    guessed = []
    for places, match in zip(map(list, (pointers, integers, reals)), matches, strict=True):
        roles |= zip(places, match.roles, strict=True)
        guessed.append([places[at] for at in match.guessed])
    chosen = tuple(roles[at] for at in range(len(parameters)))
    alternatives = (other for other in _alternatives(chosen, guessed) if not parameters[other.index(OUT)].is_const)
    return Roles(chosen, tuple(alternatives), overwritten)
