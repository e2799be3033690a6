"""What a row's name says: the dtype, and whether it is a variant of the course's, torch's or the learner's own."""

import re
from dataclasses import dataclass

from ...catalog.registry import DTYPES, OPS, VARIANTS
from ...system.language import Listed, Message, later
from . import NotUnderstood

_SPELLINGS = {
    "bf16": "bfloat16|bfloat|bf16",
    "f16": "float16|fp16|f16|half",
    "f64": "float64|fp64|f64|double(?![ _]?buf)",
    "f8": "float8(?=_e)|fp8|f8",
    later("an integer type"): "u?int(?:8|16|32|64)|[iu](?:8|32)",
    "f32": "float32|fp32|f32|float",
}
_TYPE = re.compile(
    rf"(?<![a-z\d])(?:{'|'.join(f'({one})' for one in _SPELLINGS.values())})"
    r"(?:(?:[_ ]?[x×*]|, ?(?=\d\d?>))?(?P<width>\d{1,2})(?![\d.]))?(?![a-z\d])",
    re.I,
)
_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=\d)(?=[A-WYZa-wyz][A-Za-z])|(?:(?<=[a-z]{3})|(?<=\d))(?=fp?(?:16|32))")
_COURSE = {name.replace("_", ""): name for name in VARIANTS}
_TORCH = {"th", "torch", "pytorch", "aten"}
_IDLE = {"out", "elementwise", "kernel", "cuda", "gpu", "op", "name", "variant", "running", "testing", "benchmark"}
_OFF_THE_GPU = r"cpu|host|numpy|warm[ _-]?up|(?:cuda)?(?:malloc|memcpy|memset)|h2d|d2h|htod|dtoh"
_CHORES = (  # These may also be part of a kernel's name, as in f32_no_check.
    r"compil[a-z]{1,6}|build(?:ing)?|built|jit|load(?:ing|ed)|import|setup|init[a-z]{0,12}|fill|alloc[a-z]{0,6}"
    r"|transfer|overhead|verif[a-z]{1,8}|check|sleep|wait|timeout|finished|done|real|user|sys|wall|eta|epoch|step|ping"
)
_OTHER_WORK = re.compile(rf"(?<![a-z])(?:(?P<sure>{_OFF_THE_GPU})|{_CHORES})(?![a-z])|编译|预热", re.I)


@dataclass(frozen=True)
class RowName:
    variant: str
    dtype: str | None


def other_work(text: str) -> str | None:
    """The word that shows a time to be of something else than the kernel."""
    is_a_name = re.fullmatch(r" *\w+ *", text) and (dtype_in(text) or text.lstrip().startswith("out_"))
    words = _OTHER_WORK.finditer(_JOINT.sub(" ", text))
    return next((word[0] for word in words if word["sure"] or not is_a_name), None)


def _dtype(found: re.Match[str]) -> str:
    return next(dtype for dtype, spelling in zip(_SPELLINGS, found.groups(), strict=False) if spelling)


def dtype_in(text: str) -> str | None:
    """The first dtype that the text names, whether or not the course knows it."""
    found = _TYPE.search(_JOINT.sub(" ", text))
    return _dtype(found) if found else None


def require_known(dtype: str) -> str:
    if dtype not in DTYPES:
        raise NotUnderstood(
            Message("it is in {dtype}, and only {known} are understood", dtype=Message(dtype), known=Listed(*DTYPES))
        )
    return dtype


def parse(label: str, op: str) -> RowName:
    if work := other_work(label):
        raise NotUnderstood(Message('the word "{work}" shows that it times something else than the kernel', work=work))
    text = _JOINT.sub(" ", label).lower().replace("re lu", "relu").replace("py torch", "torch")
    text = re.sub("hard[ _]swish", "hardswish", text)
    dtype, stem = None, []
    if typed := _TYPE.search(text):
        dtype = require_known(_dtype(typed))
        stem = [f"{dtype}x{typed['width']}" if typed["width"] not in (None, "1") else dtype]
        text = f"{text[: typed.start()]} {text[typed.end() :]}"
    words = re.findall(r"[^\W_]+", text)
    if other := next((word for word in words if word in OPS and word not in op.split("_")), None):
        raise NotUnderstood(Message("it is a row of {other}, not of {op}", other=other, op=op))
    own = [word for word in words if word not in _IDLE and word not in op.split("_")]
    if own and (set(own) <= _TORCH or own[0] == "th"):
        return RowName("torch", dtype)
    if dtype is None:
        return RowName("_".join(word for word in words if word != "out") or "out", None)
    return RowName(_COURSE.get("".join(stem + own), "_".join(stem + own)), dtype)
