"""The bugs that can be planted. Each is a pattern, and every match in a right kernel is a site for it.

Mutants run on real GPUs, so no bug may make a loop endless, or make part of a warp skip a barrier or a shuffle. None of
these reverses a loop, makes its step zero, or brings a thread's index into a condition.
"""

import re
from dataclasses import dataclass

CAPS = (64, 132, 1024, 4096, 65535)


@dataclass(frozen=True)
class Bug:
    kind: str
    pattern: str
    replacement: str  # CAP stands for one of CAPS.


BUGS = [
    Bug("dropped barrier", r"^ +__sync(threads|warp)\(\);\n", ""),
    Bug("narrowed barrier", r"__syncthreads\(\)", "__syncwarp()"),
    Bug("one too many", r" < ", " <= "),
    Bug("one too many", r"(?<=if \()(\w+) >= ", r"\1 > "),
    Bug("one too few", r" < (\w+)(?=[;)]| &&| \?)", r" < \1 - 1"),
    Bug("one too few", r"(?<= >= )(\w+)(?=\) return| &&| \?)", r"\1 - 1"),
    Bug("late start", r"(for \(\w+ (?!step)\w+ = [^;]+);", r"\1 + 1;"),
    Bug("reduction cut short", r"step > 0", "step > 1"),
    Bug("reduction cut short", r"step = (16|BLOCK / 2);", r"step = \1 / 2;"),
    Bug("dropped guard", r"^ +if \(.* >= .*\) return;\n", ""),
    Bug("dropped guard", r"if \([^()]* < [^()]*\) (?!\{)", ""),
    Bug("capped grid", r"(const int64_t blocks = )(?!std::min)(.+);", r"\1std::min<int64_t>(\2, CAP);"),
    Bug("uncapped grid", r"std::min<int64_t>\((.+), (65535|528|MOST_BLOCKS)\);", r"\1;"),
    Bug("rounded-down grid", r"\((\w+) \+ (\w+) - 1\) / \2", r"std::max<int64_t>(\1 / \2, 1)"),
    Bug("loop runs once", r"for \(([^;]+; [^;]+); \w+ \+= [\w.]+\)", r"if (\1)"),
    Bug("doubled stride", r"(; \w+ \+= )([\w.]+\))", r"\g<1>2 * \2"),
    Bug("narrow index", r"const int64_t (\w+ = .*blockIdx)", r"const uint16_t \1"),
    Bug("wrong row length", r"(?<=\) \* )rows(?= \+)", "cols"),
    Bug("wrong row length", r"(?<=out\[row \* )cols", "(cols - 1)"),
    Bug("dropped fence", r"^ +__threadfence\(\);\n", ""),
    Bug("narrowed fence", r"__threadfence\(\)", "__threadfence_block()"),
    Bug("narrowed atomic", r"(atomicAdd|atomicCAS)\((?!&of_block)", r"\1_block("),
    Bug("not atomic", r"atomicAdd\(&([^,]+), (.+)\);", r"\1 += \2;"),
    Bug("not reset", r"^( +)(for .* \{\n) +(float \w+ = (?:0\.0f|-INFINITY);\n)", r"\1\3\1\2"),
    Bug("not reset", r"^ +(finished = 0|cudaMemsetAsync\(.*\)|if \(tid == 0\) of_block = 0\.0f);\n", ""),
    Bug("maximum starts at zero", r"= -(FLT_MAX|INFINITY);", "= 0.0f;"),
    Bug("too little shared memory", r"(shared_bytes = \w+) \* sizeof\(float\)", r"\1 * 2"),
    Bug("too little shared memory", r"(shared_bytes = )(\w+)", r"\1(\2 - 1)"),
    Bug("too little shared memory", r"(__shared__ \w+ \w+\[\w[^\]]*)\]", r"\1 - 1]"),
    Bug("too much shared memory", r"LONGEST_KEPT = 8192", "LONGEST_KEPT = 16384"),
    Bug("missing event", r"^ +cuda(EventRecord|StreamWaitEvent)\(.*\);\n", ""),
]


@dataclass(frozen=True)
class Site:
    original: str
    kind: str
    start: int
    end: int
    replacement: str

    def plant(self, source, rng):
        replacement = re.sub(r"\bCAP\b", str(rng.choice(CAPS)), self.replacement)
        return source[: self.start] + replacement + source[self.end :]


def sites(original, source):
    for bug in BUGS:
        for match in re.finditer(bug.pattern, source, re.M):
            functions = re.findall(r"^\S.* (\w+)\(.*\{$", source[: match.start()], re.M)
            only_large_sizes_run_it = bool(functions) and functions[-1].endswith("_large")
            kind = "wrong path for large sizes" if only_large_sizes_run_it else bug.kind
            yield Site(original, kind, match.start(), match.end(), match.expand(bug.replacement))
