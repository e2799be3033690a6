"""Find what a line says about the arrays' shape. Block sizes, counts of runs and the like say nothing."""

import enum
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ...catalog.registry import Shape
from ...system.language import Message
from . import NotUnderstood

_KEYS = {
    "R": r"(?:n(?:um)?_?)?rows|行数",
    "C": r"(?:n(?:um)?_?)?col(?:umn)?s|列数",
    "H": r"height",
    "W": r"width",
    "B": r"batch(?:[_ ]size)?",
    "S": r"seq(?:_?len)?",
    "D": r"hidden(?:[_ ](?:size|dim))?|dim",
    "N": r"numel|len|(?:n|num|number of|total)?[_ ]?elem(?:ent)?s|element count|元素个?数量?",
}
_USUAL = {"SK", "KS", "HW", "WH", "MN", "NM", "RC", "CR"}
_OTHER_PAIRS = {"MK", "MD", "NK", "ND", "NC", "NH", "BN", "BD", "BK", "BH", "BS", "BC", "SD", "SH", "TD", "TC"}
_WHOLE = _USUAL | _OTHER_PAIRS | {"N", "BSK", "BSD", "BSH", "BTC", "BHW", "BCHW", "NCHW"}

_INTEGER = r"\d{1,3}(?:,\d{3}){1,4}(?!\d)|\d{1,15}(?:[_']\d{3}){0,4}"
_FACTOR = rf"\d(?:\.\d{{1,9}})?e\+?\d{{1,2}}|(?:{_INTEGER})(?: ?(?:\*\*|\^|<<) ?\d{{1,2}})?"
_PRODUCT = rf"(?:{_FACTOR})(?: ?[x×*] ?(?:{_FACTOR})){{0,4}}"
# Takes in whatever would change the number's meaning, so that it is refused whole and never read in part.
_VALUE = (
    rf"(?:\d{{1,4}}[KMG] \(|\()?(?:\d{{1,3}}(?: \d{{2,3}}(?![\d.])){{1,4}}|-?(?:{_PRODUCT}))"
    r"(?:[a-z\d_万亿]|[.,']\d|\)? ?[-+/*^] ?\(?\d| (?:[kmg]i?b?|bytes|million|billion)\b(?! ?[=:])){0,20}"
)
_PAIR = re.compile(
    rf"(?<![a-z\d_])(?P<key>{'|'.join(_KEYS.values())}|[SKHWMNBCDRT])[\"']? {{0,3}}"
    rf"(?:= {{0,9}}(?P<value>{_VALUE})?|: {{0,9}}(?P<after_colon>{_VALUE}))",
    re.I,
)
_LIST = (
    r"[(\[] ?\d{1,12}(?: ?, {0,3}\d{1,12}){0,4},? ?[)\]]"  # (4096, 4096)
    r"|\d{1,12}(?:, \d{1,12}|,\d{4,12}){1,4}(?![\w.])"  # 4096, 4096
)
_WORDED = re.compile(
    r"(?P<word>(?<![a-z])(?:shape|size|length|dims|dimensions?)|形状|大小|尺寸|规模|长度)"
    rf"(?: is| of| ?\(elements\))?[\"']?[ :=]{{0,12}}(?:torch\.Size\(|\((?=\[))?(?P<value>{_LIST}|{_VALUE})",
    re.I,
)
_COUNTED = re.compile(
    rf"(?<![\w.,])(?P<value>{_VALUE}) (?:elements|个?元素)(?! ?(?:per|/|each|a thread|differ|mism))", re.I
)
_BARE = re.compile(r"(?<![\w.,])(?P<value>\d{2,12}(?: ?[x×*] ?\d{2,12}){1,3})(?![\w.])")
_SEPARATOR = re.compile(r"[ ,;|x×\"']{0,12}")

_OF_ARRAYS = re.compile(
    r"(?:^|[^a-z\d_ \u4e00-\u9fff]|  |(?<![a-z])\d|\b(?:arrays?|vector|matrix|matrices|tensor|input|output|data|problem"
    r"|test|testing|benchmark|benchmarking|running|with|for|at|of|the)|数组|向量|矩阵|张量|数据|输入)[ _]?$",
    re.I,
)
_OF_OTHERS = re.compile(
    r"(?:block|grid|tile|thread|warp|cluster|warm-?up|iter|repeat|runs|loop|seed|unroll|cache|window|screen|mismatch"
    r"|error|checked|verified|first|last|线程|网格)[a-z]{0,7}(?:[ _.](?:size|shape|dims?))?[ _.:=(\[]{0,3}$",
    re.I,
)
_COUNTS_OTHERS = re.compile(
    r" ?\(?(?:iter|run|time|rep|loop|sample|trial|warm|thread|block|warp|launch|call|per |次)[a-z]{0,8}+(?! ?[:=_(])",
    re.I,
)
SMALL = 2**14  # Fewer elements than this are more often a block, a tile or a count of runs than an array.


class Trust(enum.IntEnum):
    """How surely such words mean the arrays' shape."""

    FRAGMENT = 0  # K=4096
    BARE = 1  # 4096x4096
    COUNT = 2  # N=16777216
    SIDES = 3  # shape: (4096, 4096)
    USUAL = 4  # S=4096, K=4096


@dataclass(frozen=True)
class ShapeMention:
    start: int
    end: int
    form: tuple[str, ...]  # Its words without its numbers. One script prints every shape in one form.
    trust: Trust
    values: tuple[str, ...]

    @property
    def is_keyed(self) -> bool:
        return len(self.form) == len(self.values)

    def shape(self) -> Shape:
        """The rows and columns. If there are more than two sides, all but the last count as rows."""
        sides = [side for value in self.values for side in _sides(value)]
        letters = _letters(self.form)
        if self.is_keyed and letters not in _WHOLE:
            if not (letters[:-1] in _WHOLE and sides[-1] == math.prod(sides[:-1])):
                raise NotUnderstood(Message("a shape is two sides, as in S=4096, K=4096, or a count, as in N=16777216"))
            sides.pop()
        elif len(self.values) > 1:
            sides = [math.prod(_sides(value)) for value in self.values]
        if not 0 < math.prod(sides) <= 2**40:
            raise NotUnderstood(Message("no array has {sides} elements", sides=" × ".join(self.values)))
        return math.prod(sides[:-1]), sides[-1]


def _letters(keys: tuple[str, ...]) -> str:
    return "".join(
        next((k for k, words in _KEYS.items() if re.fullmatch(words, key, re.I)), key.upper()) for key in keys
    )


def _factor(text: str) -> int:
    if "e" in text.lower():
        return round(float(text))
    base, *power = (int(re.sub(r"\D", "", part)) for part in re.split(r"\*\*|\^|<<", text))
    if not power:
        return base
    return base << power[0] if "<<" in text else int(base ** power[0])


def _sides(value: str) -> list[int]:
    if re.fullmatch(_LIST, value):
        return [int(side) for side in re.findall(r"\d+", value)]
    plain = re.sub(r"^(?:\d+[KMG] )?\(", "", value, flags=re.I)
    if not value:
        raise NotUnderstood(Message("a shape needs whole numbers, as in S=4096, K=4096"))
    if not re.fullmatch(_PRODUCT, plain, re.I):
        raise NotUnderstood(
            Message("{value} is not a plain count of elements; write it in full, as in 4096", value=value)
        )
    return [_factor(factor) for factor in re.findall(_FACTOR, plain, re.I)]


def keyed(start: int, end: int, keys: tuple[str, ...], values: tuple[str, ...]) -> ShapeMention:
    letters = _letters(keys)
    if letters[:2] in _USUAL:
        trust = Trust.USUAL
    elif letters == "N":
        trust = Trust.COUNT
    else:
        trust = Trust.SIDES if letters in _WHOLE else Trust.FRAGMENT
    return ShapeMention(start, end, keys, trust, values)


def _keyed_runs(line: str) -> Iterator[ShapeMention]:
    runs: list[list[re.Match[str]]] = []
    for pair in _PAIR.finditer(line):
        follows = runs and _SEPARATOR.fullmatch(line, runs[-1][-1].end(), pair.start())
        if follows and all(pair["key"] != other["key"] for other in runs[-1]):
            runs[-1].append(pair)
        else:
            runs.append([pair])
    for run in runs:
        values = tuple(pair["value"] or pair["after_colon"] or "" for pair in run)
        size = keyed(run[0].start(), run[-1].end(), tuple(pair["key"].strip() for pair in run), values)
        are_variables = all(len(key) == 1 and key.islower() for key in size.form)  # As in b=2, c=3.
        if size.trust in (Trust.COUNT, Trust.USUAL) or not are_variables:
            yield size


def _unkeyed(line: str) -> Iterator[ShapeMention]:
    for found in _WORDED.finditer(line):
        word, value = found["word"].lower(), found["value"]
        if word in ("shape", "形状") or _OF_ARRAYS.search(line[max(0, found.start() - 16) : found.start()]):
            several = re.search(r"[x×]|, \d|,\d{4}|^[(\[]\d+,\d", value)
            yield ShapeMention(*found.span(), (word, "…"), Trust.SIDES if several else Trust.COUNT, (value,))
    for found in _COUNTED.finditer(line):
        yield ShapeMention(*found.span(), ("…", "elements"), Trust.COUNT, (found["value"],))
    for found in _BARE.finditer(line):
        if math.prod(_sides(found["value"])) >= SMALL:
            yield ShapeMention(*found.span(), ("…", "×"), Trust.BARE, (found["value"],))


def find(line: str) -> list[ShapeMention]:
    """The shapes that a line mentions, in order and without overlaps."""
    sizes: list[ShapeMention] = []
    reached = 0
    for size in sorted([*_keyed_runs(line), *_unkeyed(line)], key=lambda size: size.start):
        of_others = _OF_OTHERS.search(line[max(0, size.start - 24) : size.start])
        counts_others = size.trust < Trust.SIDES and _COUNTS_OTHERS.match(line, size.end)
        if size.start >= reached and not of_others and not counts_others:
            sizes.append(size)
        reached = max(reached, size.end)
    return sizes
