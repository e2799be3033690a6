"""Kernels with one planted bug each: name -> (op, dtype, per thread, the expected kind, source)."""

INDEX = "int64_t t = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;"


def unary(body, element="float", head=""):
    return f"{head}__global__ void k(const {element}* x, {element}* y, int64_t n) {{\n{INDEX}\n{body}\n}}\n"


WIDE_COPY = "((float4*)y)[t] = ((const float4*)x)[t];"
TAIL = "else for (int64_t i = 4 * t; i < n; ++i) y[i] = x[i];"
PLANTED = {
    "right scalar": ("copy", "f32", 1, None, unary("if (t < n) y[t] = x[t];")),
    "right wide": ("copy", "f32", 4, None, unary(f"if (4 * t + 4 <= n) {WIDE_COPY} {TAIL}")),
    "right half": (
        "elu",
        "f16",
        1,
        None,
        unary("if (t < n) { float v = x[t]; y[t] = v > 0 ? v : expm1f(v); }", "half"),
    ),
    "typo": ("copy", "f32", 1, "compile", unary("if (t < n) y[t] = z[t];")),
    "no tail": ("copy", "f32", 4, "unwritten", unary(f"if (4 * t + 4 <= n) {WIDE_COPY}")),
    "no guard": ("copy", "f32", 1, "out_of_bounds", unary("y[t] = t < n ? x[t] : 0;")),
    "partial vector": ("copy", "f32", 4, "out_of_bounds", unary(f"if (4 * t < n) {WIDE_COPY}")),
    "unscaled index": (
        "copy",
        "f32",
        4,
        "misaligned",
        unary("if (t + 4 <= n) *(float4*)(y + t) = *(const float4*)(x + t); else if (t < n) y[t] = x[t];"),
    ),
    "drops NaN": ("relu", "f32", 1, "wrong_value", unary("if (t < n) y[t] = fmaxf(x[t], 0.0f);")),
    "cancels": ("elu", "f32", 1, "wrong_value", unary("if (t < n) y[t] = x[t] > 0 ? x[t] : expf(x[t]) - 1;")),
    "half maths": (
        "hardswish",
        "f16",
        1,
        "wrong_value",
        unary("if (t < n) y[t] = x[t] * __hmin(__hmax(x[t] + half(3), half(0)), half(6)) / half(6);", "half"),
    ),
    "scribbles": ("copy", "f32", 1, "modified_input", unary("if (t < n) { y[t] = x[t]; ((float*)x)[t] = 0; }")),
}
ENDLESS = unary("for (volatile int64_t i = t; i < n; i = i + 0) y[i] = x[i];")  # Never for a GPU.
NEVER_MODELLED = unary('asm volatile("pmevent 1;"); if (t < n) y[t] = x[t];')
