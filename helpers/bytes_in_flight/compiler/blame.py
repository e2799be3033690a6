"""When a build fails, decide whether the source or the machine is at fault."""

import re
from collections.abc import Callable
from pathlib import Path

from ..system import places, resources
from ..system.child import Outcome
from ..system.errors import BuildError, CourseError, MissingTool
from ..system.language import later, sentences, tr
from . import diagnostics

# It uses what every kernel does: CUDA's headers, the C and C++ libraries' own, and C++20.
KNOWN_GOOD = """
#include <cuda_fp16.h>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstdio>
#include <limits>
#include <utility>
template <std::integral Index> __device__ float root(const __half* x, Index i) { return rsqrtf(__half2float(x[i])); }
__global__ void known_good(const __half* x, float* out) { out[threadIdx.x] = root(x, int64_t(threadIdx.x)); }
"""
_CRASHED = later("The compiler crashed, as it does when memory is short. Close other programs, and try again.")
_SIGNS = {
    r"File size limit exceeded|signal 25\b": resources.FILE_SIZE,
    r"CPU time limit exceeded|signal 24\b": resources.CPU_TIME,
    r"out of memory|memory exhausted|bad_alloc|allocation fail|cannot allocate|failed to map segment": resources.MEMORY,
    r"cannot v?fork": resources.PROCESSES,
    r"^(Killed|Terminated)\b|(Killed|Terminated) signal|signal (9|15)\b|\bKilled +\S": resources.KILLED,
    r"due to signal|internal (compiler )?error|Segmentation fault|Bus error|^Aborted": _CRASHED,
}
_LOCATED = re.compile(r"(?P<file>[^(:]+)(?:\(\d+\)|(?::\d+)+): (?P<fatal>catastrophic |fatal |internal )?error\b")
_COMPLAINT = re.compile(r"\berror\b|\bfatal\b|\bundefined\b|\bcannot find\b", re.I)
# What the assemblers, the code generator and the linker say of a source, without a place in it.
_UNLOCATED = re.compile(
    r"^ptxas\b.*\b(error|fatal)|(^|: )(Error|error): |undefined (reference|symbol)|multiple definition"
)
_NINJAS_OWN = re.compile(r"\[\d+/\d+\] |FAILED: |ninja: build stopped|.* -isystem ")


def _said(log: str) -> list[str]:
    """The tools' own words: no command lines, and none of the source that they quote."""
    lines = (line for line in log.splitlines() if line and not line[0].isspace())
    return [line for line in lines if not _NINJAS_OWN.match(line) and not re.search(r": (warning|note|remark)\b", line)]


def _gist(said: list[str]) -> str:
    telling = [line for line in said if _COMPLAINT.search(line) and not line.startswith("collect2")]
    return " ".join((telling or said or [tr("no message")])[0].split())[:300]


def _about_the_source(line: str) -> bool:
    """A fatal error does not count, because compilers report a full disk at whatever line they had reached."""
    match = _LOCATED.match(line)
    return match is not None and not match["fatal"]


def _finds_fault(line: str) -> bool:
    from_a_driver = line.startswith(("nvcc", "collect2", "ninja")) or re.match(r"\S*(\+\+|gcc|cc1plus)\S*: ", line)
    return bool(_LOCATED.match(line) or (_UNLOCATED.search(line) and not from_a_driver))


def _plainly_the_authors(said: list[str], label: str) -> bool:
    first = next(filter(None, map(_LOCATED.match, said)), None)
    return first is not None and _about_the_source(first.string) and Path(first["file"]).name == label


def shortage(outcome: Outcome, folder: Path) -> CourseError | None:
    """The error for a tool that failed for want of disk, memory or the like, if this one did."""
    said = "\n".join(line for line in _said(outcome.log) if not _about_the_source(line))
    if advice := resources.shortage_in(said):
        return resources.fault(advice)
    for sign, advice in _SIGNS.items():
        if re.search(sign, said, re.I | re.M):
            return resources.fault(advice)
    try:
        places.require_room(folder)  # On a full disk the log itself is lost.
    except OSError as error:
        return resources.fault(resources.SHORTAGES.get(error.errno or 0, resources.BAD_DISK))
    return None


def broken_toolchain(outcome: Outcome, folder: Path) -> CourseError:
    """The error for a failed build of source that is known to be right."""
    if error := shortage(outcome, folder):
        return error
    if "unsupported GNU version" in outcome.log:
        return MissingTool(tr("This g++ is newer than nvcc accepts. Install an older one and set CXX to it."))
    return MissingTool(
        resources.with_limits(
            tr(
                "This machine cannot build even a kernel that is known to be right ({said}). "
                "Reinstall g++ and the C library's headers, or set CXX to a g++ that nvcc accepts, 11 or later.",
                said=_gist(_said(outcome.log)),
            )
        )
    )


def for_failure(
    outcome: Outcome, folder: Path, label: str, signature: str, build_known_good: Callable[[], object]
) -> CourseError:
    """A BuildError only where a compiler that works has found fault with the source. Otherwise a MachineError.

    `build_known_good` builds KNOWN_GOOD with the same tools, and raises MachineError if it cannot.
    """
    said = _said(outcome.log)
    if _plainly_the_authors(said, label):
        return diagnostics.explain(outcome.log, label, signature)
    if error := shortage(outcome, folder):
        return error
    build_known_good()
    if outcome.exceeded:
        return BuildError(
            sentences(
                tr(
                    "The compiler ran out of time on {label}."
                    if outcome.exceeded == "time"
                    else "The compiler ran out of memory on {label}.",
                    label=label,
                ),
                tr("Look for a huge unrolled loop, or a template or macro that expands without end."),
            )
        )
    if any(map(_finds_fault, said)):
        return diagnostics.explain(outcome.log, label, signature)
    return resources.fault(
        tr(
            "The compiler failed without finding fault with {label} ({said}). Try again, then run `bif doctor`.",
            label=label,
            said=_gist(said),
        )
    )
