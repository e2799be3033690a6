"""The numbers in the assignments' formulas. None is the value that would make the formula a well-known one."""

from random import Random


def _fraction(rng: Random, low: float, high: float, parts: int) -> float:
    """An odd number of parts. If `parts` is a power of two a float holds it exactly, so it adds no rounding."""
    return rng.randrange(round(low * parts) | 1, round(high * parts), 2) / parts


def softplus(rng: Random) -> dict[str, object]:
    return {"height": _fraction(rng, 0.51, 0.99, 100_000)}  # Below 1, so that no answer overflows.


def bug_hunt(rng: Random) -> dict[str, object]:
    return {
        "slope": _fraction(rng, 0.01, 0.3, 1000),
        "scale": _fraction(rng, 1.1, 4, 100),  # Above 1, so that the answer overflows wherever a − b does.
        "top": _fraction(rng, 2, 14, 16),
        "divisor": _fraction(rng, 2, 14, 8),  # Above 2, so that the answer always fits in a half.
        "shift": _fraction(rng, 1, 9, 16),
    }


def capstone(rng: Random) -> dict[str, object]:
    cost = _fraction(rng, 0.1, 0.9, 100)
    speedup = (5 + 2 * cost) / (3 + cost)
    return {"gain": _fraction(rng, 1.1, 3, 64), "launch_cost": cost, "gate_speedup": f"{speedup:.4f}"}


def layout(rng: Random) -> dict[str, object]:
    return {"shift": _fraction(rng, 1, 9, 16), "centre": _fraction(rng, 0.25, 3, 64)}


def rows(rng: Random) -> dict[str, object]:
    return {"temperature": _fraction(rng, 1.1, 3, 64), "share": _fraction(rng, 0.25, 0.9, 128)}
