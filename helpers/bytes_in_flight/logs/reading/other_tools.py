"""Recognise other tools' output, and say what to type in its place."""

import re
from dataclasses import dataclass

from ...catalog.registry import Shape
from ...system.language import Lines, Message, Sentences, Words, later


@dataclass(frozen=True)
class OtherTool:
    name: str
    pattern: str  # Found in its output, and in no script's.
    time: str  # Where it gives the time of one call.


_TOOLS = [
    OtherTool("Nsight Systems", r"Total Time \(\w{1,2}\)|cuda_gpu_kern_sum|gpukernsum", later("the kernel's Avg")),
    OtherTool("nvprof", r"GPU activities:|==\d{1,9}== (?:NVPROF|Profiling result)", later("the kernel's Avg")),
    OtherTool(later("torch's profiler"), r"Self (?:CPU|CUDA) (?:%|time total)", later("the kernel's CUDA time avg")),
    OtherTool("torch.utils.benchmark", r"common\.Measurement object|Times are in \w{1,9}seconds", later("the median")),
    OtherTool("NVBench", r"Samples {0,9}\| {0,9}CPU Time|Cold: [\d.]{1,20}ms GPU", later("the GPU Time")),
    OtherTool("Google Benchmark", r"Benchmark {1,200}Time {1,40}CPU {1,20}Iterations", later("the Time")),
    OtherTool("BabelStream", r"Function {1,20}[MG]i?Bytes/sec", later("Add's Average, which is in seconds")),
    OtherTool(
        later("Triton's perf_report"), r"-performance:\s{1,200}(?:size|N)\b", later("do_bench's, and not the GB/s")
    ),
    OtherTool(
        "timeit", r"per loop \(mean|loops?, best of \d", later("the time per loop, if the loop waits for the GPU")
    ),
    OtherTool(
        "Nsight Compute", r"==PROF==|Section: GPU Speed Of Light", later("the Duration, which `ncu --set basic` prints")
    ),
]


def recognise(text: str) -> OtherTool | None:
    return next((tool for tool in _TOOLS if re.search(tool.pattern, text)), None)


def what_to_type(tool: OtherTool | None, shape: Shape | None) -> Words:
    rows, columns = shape or (4096, 4096)
    opening = Message("This looks like the output of {tool}.", tool=Message(tool.name)) if tool else ""
    time = Message(tool.time) if tool else Message("that of one call")
    request = Message("Type these two lines instead, with your own shape, dtype and time ({time}):", time=time)
    return Lines(Sentences(opening, request), f"  S={rows}, K={columns}", "  out_f32: time:0.398ms")
