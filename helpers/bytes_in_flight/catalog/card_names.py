"""Take a card's name apart, however nvidia-smi or a person spelled it."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

LONGEST = 200
# In order. Each turns one way of writing a word into the usual one.
_RESPELLINGS = [
    (r"titan[ _-]*rtx|rtx[ _-]*titan", " titanturing "),
    (r"\bdgx spark\b", " gb10 "),
    (r"\bmax[ _-]?q", " maxq "),
    (r"pci[ -]?e(?:xpress)?", " pcie "),
    (r"sxm(?:\d(?!\d))?|\b(?:hgx|dgxs?)\b", " sxm "),
    (r"(gddr\dx?|hbm\de?|nvl|super|laptop)", r" \1 "),
    (r"mobile|notebook|笔记本|移动版", " laptop "),
    (r"nvidia|geforce|tesla|[rg]tx|英伟达|显卡", " "),
    (r"(?<=\d{4})ti(s?)(?![a-z])", r" ti \1 "),
    (r"(?<![a-z\d])(\d{4}) ?(?:s\b)|(?<=ti) +s\b", r"\1 super "),
    (r"(?<![a-z\d])(\d{4})m\b", r"\1 laptop "),
    (r"(?<![a-z\d])(\d{4})(d|ada)\b", r"\1 \2 "),
    (r"(?<![a-z\d])(\d{1,3}) ?g(?:i?b)?(?![a-z])", r" \1gb "),
    (r"\ba(\d000) +ada\b", r"\1 ada"),
    (r"\bquadro +(?=a\d)", ""),
    (r"\b(mx|pro) ?(?=\d)", r"\1 "),
    (r"blackwell", " pro "),
]
_IDLE_WORDS = frozenset(
    "gpu card graphics generation gen edition with design yours desktop founders fe lhr oc gaming ac "  # noqa: SIM905
    "asus msi gigabyte evga zotac pny palit rog strix tuf".split()
)
_DETAIL = re.compile(r"\d+gb|gddr\dx?|lpddr\dx?|hbm\de?|pcie|sxm|nvl|maxq|workstation|server")

_MODEL = (
    r"(?:[rg]tx[ -]?(?:pro )?a?\d{3,4}|mx ?\d{3}|titan[ -](?:v|rtx)|(?:g?[bh]|[alt]|g?v)\d{1,4}[sg]?|[1-5]\d[3-9]0)"
)
_QUALIFIER = (
    r"ti|super|laptop|mobile|notebook|笔记本|(?:with )?max-?q|pci-?e|sxm\d?|nvl|\d{1,3} ?gb?|gddr\dx?|hbm\de?|"
    r"ada|generation|blackwell|server|workstation|sff|v2|mig|[dsm]"
)
_MENTION = re.compile(
    rf"(?:(?<![a-z\d_=.])|(?<=gpu=))(?:quadro )?{_MODEL}(?:[ -]?(?:{_QUALIFIER})){{0,5}}(?![a-z\d_]|\.\d)", re.I
)
_OWNED = re.compile(r"(?:\b(?:my|an?|on|the|gpu|card|geforce)[ :=]{1,3}|[\u4e00-\u9fff] ?)$", re.I)


@dataclass(frozen=True)
class CardName:
    model: frozenset[str]  # Words that make it another card: 4070, ti, super, laptop.
    details: frozenset[str]  # Words that choose among one model's versions: 40gb, pcie.


def parse(name: str) -> CardName:
    text = unicodedata.normalize("NFKC", name[:LONGEST]).lower().replace("_", " ")
    for pattern, usual in _RESPELLINGS:
        text = re.sub(pattern, usual, text)
    words = set(re.findall(r"[^\W_]+", text)) - _IDLE_WORDS
    if "maxq" in words and "pro" not in words:
        words.add("laptop")
    if "pro" in words and any(word[0] in "bg" and word[-1].isdigit() for word in words):
        words.remove("pro")  # "Blackwell B200" is no RTX PRO.
    details = {word for word in words if _DETAIL.fullmatch(word)}
    return CardName(frozenset(words - details), frozenset(details))


def mentions(text: str) -> Iterator[str]:
    """Whatever may be a card's name, with all the words that qualify it. A bare number needs a word such as "my"."""
    for found in _MENTION.finditer(text):
        before = text[max(0, found.start() - 12) : found.start()]
        if not found[0].isdigit() or _OWNED.search(before):
            yield found[0]
