"""Know other tools' output by sight, and say what to type in its place."""

import re
from dataclasses import dataclass

from ...catalog.registry import Shape
from ...system.language import later, sentences, tr, translated


@dataclass(frozen=True)
class Tool:
    name: str
    sign: str
    time: str  # Where it gives the time of one call.


_TOOLS = [
    Tool("Nsight Systems", r"Total Time \(\w{1,2}\)|cuda_gpu_kern_sum|gpukernsum", later("the kernel's Avg")),
    Tool("nvprof", r"GPU activities:|==\d{1,9}== (?:NVPROF|Profiling result)", later("the kernel's Avg")),
    Tool(later("torch's profiler"), r"Self (?:CPU|CUDA) (?:%|time total)", later("the kernel's CUDA time avg")),
    Tool("torch.utils.benchmark", r"common\.Measurement object|Times are in \w{1,9}seconds", later("the median")),
    Tool("NVBench", r"Samples {0,9}\| {0,9}CPU Time|Cold: [\d.]{1,20}ms GPU", later("the GPU Time")),
    Tool("Google Benchmark", r"Benchmark {1,200}Time {1,40}CPU {1,20}Iterations", later("the Time")),
    Tool("BabelStream", r"Function {1,20}[MG]i?Bytes/sec", later("Add's Average, which is in seconds")),
    Tool(later("Triton's perf_report"), r"-performance:\s{1,200}(?:size|N)\b", later("do_bench's, and not the GB/s")),
    Tool("timeit", r"per loop \(mean|loops?, best of \d", later("the time per loop, if the loop waits for the GPU")),
    Tool(
        "Nsight Compute", r"==PROF==|Section: GPU Speed Of Light", later("the Duration, which `ncu --set basic` prints")
    ),
]


def recognise(text: str) -> Tool | None:
    return next((tool for tool in _TOOLS if re.search(tool.sign, text)), None)


def what_to_type(tool: Tool | None, shape: Shape | None) -> str:
    rows, columns = shape or (4096, 4096)
    opening = tr("This looks like the output of {tool}.", tool=translated(tool.name)) if tool else ""
    time = translated(tool.time) if tool else tr("that of one call")
    request = tr("Type these two lines instead, with your own shape, dtype and time ({time}):", time=time)
    return f"{sentences(opening, request)}\n  S={rows}, K={columns}\n  out_f32: time:0.398ms"
