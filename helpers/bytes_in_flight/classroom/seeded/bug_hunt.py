"""The bugs that can be planted in assignment 2. Each goes unseen on whole blocks of ordinary values."""

Bug = tuple[str, str]  # Text of the solution, and what the starter has in its place.
_BEGIN, _END = "// BEGIN SOLUTION\n", "// END SOLUTION"
_ADDRESSES = "(uintptr_t(a) | uintptr_t(b) | uintptr_t(out))"

BUGS: dict[str, list[Bug]] = {
    "leaky": [
        ("out[4 * vectors + t] = f(x[4 * vectors + t])", "out[vectors + t] = f(x[vectors + t])"),
        ("t < n % 4", "t < n % 2"),
        ("vectors = n / 4", "vectors = (n + 3) / 4"),
        ("x > 0.0f ? x : {{slope}}f * x", "fmaxf(x, 0.0f) + {{slope}}f * fminf(x, 0.0f)"),
    ],
    "distance": [
        ("if (i < n) out", "out"),
        ("if (i < n)", "if (i <= n)"),
        ("first >= n", "first + blockDim.x >= n"),
        ("fabsf(a[i] - b[i])", "sqrtf((a[i] - b[i]) * (a[i] - b[i]))"),
    ],
    "capped": [
        ("__hmin2_nan(__hmax2_nan(", "__hmin2(__hmax2("),
        ("else if (2 * t < n)", "else if (2 * t + 1 < n)"),
        ("2 * t + 2 <= n", "2 * t + 1 <= n"),
        ("__half2half2(x[2 * t])", "__half2half2(x[t])"),
    ],
    "blend": [
        ("(__half2float(a) + __half2float(b))", "__half2float(a + b)"),
        ("f(a[2 * t], b[2 * t])", "f(a[2 * t], b[t])"),
        ("else if (2 * t < n)", "else if (2 * t <= n)"),
    ],
    "product": [
        (_ADDRESSES, "uintptr_t(a)"),
        (_ADDRESSES, "(uintptr_t(a) | uintptr_t(b))"),
        (_ADDRESSES, "(uintptr_t(a) & uintptr_t(b) & uintptr_t(out))"),
        ("% 16", "% 8"),
    ],
}


def planted(cell: str, bug: Bug) -> str:
    """The cell, with a starter that is its solution but for the bug."""
    solution = cell.partition(_BEGIN)[2].partition(_END)[0]
    starter = "".join(f"//> {line}".rstrip() + "\n" for line in solution.replace(*bug).splitlines())
    return cell.replace(_END, starter + _END)
