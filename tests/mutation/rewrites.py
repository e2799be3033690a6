"""Changes that keep a kernel's meaning, whether it is right or has a bug. Each takes a Draft and a random generator."""

import re
from dataclasses import dataclass


@dataclass
class Draft:
    text: str
    wrapper: str  # The name of the host function that launches the kernels.
    arguments: list[str]  # What it takes, in order, by the op's names.
    is_reordered: bool = False  # If so, only their names tell its parameters apart.

    def sub(self, pattern, replacement):
        self.text, count = re.subn(pattern, replacement, self.text, flags=re.M)
        return count

    def define(self, line):
        self.text = f"{line}\n{self.text}"

    def rename(self, old, new):
        self.sub(rf"(?<![\w.]){old}\b", new)


def _permute(draft, before, order):
    """Reorder the bracketed list that follows each match of `before`."""

    def reordered(match):
        items = match[2].split(", ")
        return f"{match[1]}({', '.join(items[at] for at in order)})"

    draft.sub(rf"({before})\(([^()]*)\)", reordered)


def while_loops(draft, rng):
    def converted(match):
        indent, start, condition, step, body = match.groups()
        if rng.random() < 0.3:
            return match[0]
        lines = [f"{{ {start};", f"while ({condition}) {{", f"  {body.lstrip()}", f"  {step};", "}}"]
        return "\n".join(indent + line for line in lines)

    header = r"^( +)for \(([^;]+); ([^;]+); ([^;()]+)\) "
    draft.sub(header + r"(.*;)$", converted)
    draft.sub(header + r"\{\n((?:\1.*\n)*?\1.*)\n\1\}$", converted)


def unrolling(draft, rng):
    draft.sub(r"^(?= +for )", lambda _: rng.choice(["", "#pragma unroll 1\n", "#pragma unroll 2\n"]))


def other_operators(draft, rng):
    draft.sub(r"; \+\+(\w+)\)", rng.choice([r"; \1++)", r"; \1 += 1)", r"; \1 = \1 + 1)"]))
    draft.sub(r"step /= 2", "step >>= 1")
    draft.sub(r"if \((\w+) < (\w+)\)", rng.choice([r"if (\2 > \1)", r"if (!(\1 >= \2))"]))
    draft.sub(r"\btid % 32", "(tid & 31)")
    draft.sub(r"\((\w+) \+ (\w+) - 1\) / \2", r"(\1 / \2 + (\1 % \2 != 0))")


def kernel_parameter_order(draft, rng):
    for name, parameters in re.findall(r"__global__ void (\w+)\((.*)\)", draft.text):
        count = parameters.count(",") + 1
        _permute(draft, rf"\b{name}(?:<<<.*>>>)?", rng.sample(range(count), count))


def wrapper_parameter_order(draft, rng):
    count = len(draft.arguments) - 1
    order = [*rng.sample(range(count), count), count]
    _permute(draft, "void launch", order)
    draft.arguments = [draft.arguments[at] for at in order]
    draft.is_reordered = True


def default_stream(draft, rng):
    """As online judges have it: no stream, and a wait at the end."""
    draft.sub(r"^(void launch\(.*), cudaStream_t stream\) \{$", r"\1) {\n  cudaStream_t stream = 0;")
    draft.text = draft.text.rstrip().removesuffix("}") + "  cudaDeviceSynchronize();\n}\n"
    draft.arguments.remove("stream")


def wrapper_name(draft, rng):
    draft.wrapper = rng.choice(["solve", "forward", "run_kernels", "compute_on_gpu"])
    draft.sub(r"^void launch\(", rng.choice(["", 'extern "C" ']) + f"void {draft.wrapper}(")


def templates(draft, rng):
    def generic(match):
        if not re.search(r"\bT\b", match[0].partition("\n")[0]):
            return match[0]
        return "template <typename Scalar>\n" + re.sub(r"\bT\b", "Scalar", match[0])

    draft.sub(r"^__global__ .*\n(?:[^}].*\n)*\}$", generic)


def qualifiers(draft, rng):
    draft.sub(r"^__global__ .*", lambda match: match[0].replace("* ", "* __restrict__ "))
    draft.sub(r"^__global__ void ", rng.choice(["static __global__ void ", "__global__ void __launch_bounds__(512) "]))


def stronger_ordering(draft, rng):
    draft.sub(r"__threadfence\(\)", "__threadfence_system()")
    others = ["__syncthreads(); __syncthreads();", "__syncthreads_or(0);", 'asm volatile("bar.sync 0;" ::: "memory");']
    draft.sub(r"__syncthreads\(\);", rng.choice(others))


def helper_functions(draft, rng):
    inlining = rng.choice(["__forceinline__", "inline", "__noinline__"])
    if draft.sub(r"__syncthreads\(\)", "wait_for_the_block()"):
        draft.define(f"__device__ {inlining} void wait_for_the_block() {{ __syncthreads(); }}")
    if draft.sub(r"\bthreadIdx\.x", "thread_in_block()"):
        draft.define(f"__device__ {inlining} unsigned thread_in_block() {{ return threadIdx.x; }}")
    if draft.sub(r"\((\w+) \+ (\w+) - 1\) / \2", r"divide_up(\1, \2)"):
        draft.define("inline int64_t divide_up(int64_t top, int64_t bottom) { return (top + bottom - 1) / bottom; }")


def renaming(draft, rng):
    names = {"tid": "t", "lane": "lane_id", "sum": "acc", "i": "idx", "c": "j", "row": "r", "step": "offset"}
    names |= {"partial": "sdata", "blocks": "grid", "BLOCK": "kThreads", "stream": "s", "largest": "m", "T": "real"}
    if not draft.is_reordered:
        names |= {"x": "input", "out": "result", "a": "lhs", "b": "rhs", "n": "count", "rows": "M", "cols": "N"}
    for old, new in names.items():
        if rng.random() < 0.7:
            draft.rename(old, new)


def index_type(draft, rng):
    draft.rename("int64_t", "Index")
    draft.define(rng.choice(["using Index = long long;", "typedef ptrdiff_t Index;"]))


def macros(draft, rng):
    draft.sub(r"^constexpr int (\w+) = (.+);$", r"#define \1 (int(\2))")
    for pattern, replacement, definition in [
        (r"__syncthreads\(\);", "SYNC();", "SYNC() do { __syncthreads(); } while (0)"),
        (r"__threadfence\(\);", "FENCE;", "FENCE __threadfence()"),
        (r"\bthreadIdx\.x", "TID", "TID threadIdx.x"),
        (r"if \((.*)\) return;", r"RETURN_IF(\1);", "RETURN_IF(test) if (test) return"),
        (r"\((\w+) \+ (\w+) - 1\) / \2", r"CEIL_DIV(\1, \2)", "CEIL_DIV(p, q) (((p) + (q) - 1) / (q))"),
        (r"(\w+)<<<(.*)>>>", r"LAUNCH(\1, \2)", "LAUNCH(kernel, ...) kernel<<<__VA_ARGS__>>>"),
    ]:
        if rng.random() < 0.7 and draft.sub(pattern, replacement):
            draft.define(f"#define {definition}")


def layout(draft, rng):
    def laid_out(line):
        if line.startswith("#"):
            return f"\n{line}\n"
        if style == "one line":
            return f"{line.strip()} "
        if style == "narrow":
            return line.replace(", ", ",\n\t").replace(") ", ")\n\t").replace(" = ", " =\n\t") + "\n"
        return line + rng.choice(["", "", "\n", "  // __syncthreads(); return;", "  /* if (i < n) { */"]) + "\n"

    style = rng.choice(["one line", "narrow", "comments"])
    draft.text = "".join(map(laid_out, draft.text.splitlines())) + "\n"


# They are applied in this order, since each relies on some of the style that a later one destroys.
REWRITES = [
    while_loops,
    unrolling,
    other_operators,
    kernel_parameter_order,
    wrapper_parameter_order,
    default_stream,
    wrapper_name,
    templates,
    qualifiers,
    stronger_ordering,
    helper_functions,
    renaming,
    index_type,
    macros,
    layout,
]
