"""What figures and tables call a DataFrame's columns and values. The data is English in every language."""

from ..catalog.results import ESTIMATE_SUFFIX
from ..system.language import ENGLISH, current, later, tr, translated

AXES = {
    "gb_per_s": later("Bandwidth (GB/s)"),
    "us": later("Time per call (µs)"),
    "speedup": later("Speed-up (×)"),
    "of_ceiling": later("Share of the measured ceiling"),
    "of_peak": later("Share of peak bandwidth"),
    "error": later("Predicted time against measured"),
    "mb": later("Data moved per call (MB)"),
    "in_flight_kib": later("Bytes in flight per SM (KiB)"),
    "block": later("Threads per block"),
    "blocks_per_sm": later("Blocks per SM"),
    "tokens_per_s": later("Tokens a second"),
    "context": later("Context (tokens)"),
    "shape": later("Shape (rows × columns)"),
}
SELF_EVIDENT = (later("variant"), later("op"), later("gpu"))  # Their ticks need no label under them.
# What the columns of the package's tables mean. In another language, this is shown above the column's own name.
_MEANINGS = {
    "op": later("op"),
    "variant": later("variant"),
    "kernel": later("the kernel's name"),
    "dtype": later("data type"),
    "shape": later("rows × columns"),
    "mode": later("timing mode"),
    "memory": later("where the arrays lie"),
    "mb": later("data moved"),
    "block": later("block size"),
    "blocks_per_sm": later("Blocks per SM"),
    "in_flight_kib": later("bytes in flight"),
    "us": later("time taken"),
    "ms": later("time taken"),
    "predicted_us": later("predicted time"),
    "error": later("prediction's error"),
    "spread": later("spread of the timings"),
    "gb_per_s": later("bandwidth reached"),
    "gflop_per_s": later("arithmetic's rate"),
    "of_ceiling": later("share of the ceiling"),
    "of_peak": later("share of the peak"),
    "speedup": later("speed-up"),
    "against torch": later("speed-up over torch"),
    "verdict": later("who won"),
    "limit": later("bottleneck"),
    "basis": later("basis of the figures"),
    "dram_read_mb": later("read from DRAM"),
    "sectors_loaded": later("sectors loaded"),
    "load_instructions": later("load instructions"),
    "all_instructions": later("all instructions"),
    "loads": later("loads by width"),
    "stores": later("stores by width"),
    "attempt": later("which attempt"),
    "current": later("the current attempt"),
    "goals": later("goals met"),
    "lesson": later("which lesson"),
    "exercise": later("exercise"),
    "task": later("the task"),
    "result": later("the result"),
    "model": later("model"),
    "weights": later("the weights' format"),
    "context": later("tokens so far"),
    "launches": later("launches for one token"),
    "bytes": later("bytes moved"),
    "tokens": later("tokens predicted"),
    "share": later("share of the whole"),
    "per_weight": later("instructions for each weight"),
    "per_byte": later("instructions for each byte"),
    "us_per_launch": later("time of a launch"),
    "tokens_per_s": later("tokens a second"),
    "perplexity": later("perplexity"),
    "kl": later("divergence from bf16"),
    "top1": later("same choice as bf16"),
}
# The columns and the values that the lessons and assignments make up.
_OF_LESSONS = (
    later("timed"),
    later("Latency (ns)"),
    later("Weights in a group"),
    later("Error of y (%)"),
    later("Rows and columns"),
    later("Batch"),
    later("best int4"),
    later("measured"),
    later("our elu_f32x4"),
    later("torch's elu"),
    later("elu spelled out"),
    later("50% negative, sorted"),
    later("50% negative, random order"),
    later("all negative"),
    later("no attribute"),
    later("the bare kernel"),
    later("the registered op"),
    later("Step"),
    later("Loss"),
    later("Floats in a row"),
    later("a plain copy"),
    later("differing elements"),
    later("largest difference"),
    later("yours"),
    later("eager PyTorch"),
    later("+ CUDA graph"),
    later("+ compiler"),
    later("our kernels"),
    later("+ PDL"),
    later("+ early loads"),
    later("the starter"),
    later("the solution"),
    later("the course's own"),
)
_IN_THE_COURSES_WORDS = ("gpu", "mode", "memory", "limit", "verdict")


def of_column(name: str) -> str:
    return translated(AXES.get(name, name)) if name in (*AXES, *SELF_EVIDENT, *_OF_LESSONS) else name


def of_heading(name: str) -> str:
    """A table's heading. A program needs the column's own name, so that stays, on a second line."""
    if current() == ENGLISH:
        return name
    if name in _MEANINGS:
        return f"{translated(_MEANINGS[name])}\n{name}"
    return of_value(name, None)


def of_axis(name: str) -> str:
    return "" if name in SELF_EVIDENT else of_column(name)


def of_value(value: object, column: str | None) -> str:
    """Any other name, such as a kernel's, is left alone."""
    name = str(value).removesuffix(ESTIMATE_SUFFIX)
    suffix = "" if name == str(value) else translated(ESTIMATE_SUFFIX)
    if (column, name) == ("memory", "dram"):  # As a bottleneck, the same word means its bandwidth.
        return (name if current() == ENGLISH else tr("DRAM")) + suffix
    return (translated(name) if name in _OF_LESSONS or column in _IN_THE_COURSES_WORDS else name) + suffix
