"""The cases and the numbers of assignment 3. The times are kept here, so that a seed's course never changes."""

from random import Random
from typing import NamedTuple

_LETTERS = "GHJKLMNPQRSTUVWXYZ"
_N = 1024


class Measurement(NamedTuple):
    """A measured time, whose bottleneck the student has to name."""

    card: str
    computes: str
    inputs: int
    shape: tuple[int, int]
    size: int
    per_thread: int
    block: int | None
    blocks_per_sm: int | None
    us: float

    def row(self, letter: str) -> str:
        card, computes, inputs, (rows, cols), *rest = self
        return f'("{letter}", "{card}", "{computes}", {inputs}, {rows} * {cols}, {", ".join(map(str, rest))}),'


def _add(card: str, shape: tuple[int, int], block: int, blocks_per_sm: int, us: float) -> Measurement:
    return Measurement(card, "f32 add", 2, shape, 4, 1, block, blocks_per_sm, us)


_BIG = (8 * _N, 8 * _N)
# By bottleneck. Those with no launch are from LeetCUDA's logs, and the rest from the course's recordings.
CASES = {
    "launch": [
        _add(card, (rows, _N), 256, 8, us)
        for card, times in {"H100": (1.78, 1.76, 1.84), "H200": (1.66, 1.75, 1.82)}.items()
        for rows, us in zip((2, 4, 8), times, strict=True)
    ],
    "blocks": [_add(card, _BIG, block, 32, us) for card in ("H100", "H200") for block, us in ((32, 1264), (64, 632.2))],
    "in_flight": [
        _add(card, _BIG, 256, blocks, us)
        for card, times in {"H100": (1387, 774.4, 549.3, 432.4), "H200": (1324, 709.1, 497.8, 389.6)}.items()
        for blocks, us in enumerate(times, 1)
    ],
    "dram": [
        Measurement("RTX 2080 Ti", "f32 add", 2, (2 * _N, 4 * _N), 4, 1, None, None, 201),
        Measurement("RTX 2080 Ti", "f32 add", 2, (4 * _N, 4 * _N), 4, 1, None, None, 398.3),
        Measurement("RTX 2080 Ti", "f16 add", 2, (4 * _N, 2 * _N), 2, 2, None, None, 106.4),
        Measurement("RTX 2080 Ti", "f16 add", 2, (4 * _N, 4 * _N), 2, 2, None, None, 207),
    ],
    "l2": [
        Measurement("Ada", "f32 relu", 1, (2 * _N, 4 * _N), 4, 4, None, None, 15.3),
        Measurement("Ada", "f32 hardswish", 1, (4 * _N, 2 * _N), 4, 4, None, None, 18.27),
        Measurement("Ada", "f16 relu", 1, (4 * _N, 4 * _N), 2, 8, None, None, 14.7),
        Measurement("Ada", "f16 hardswish", 1, (4 * _N, 4 * _N), 2, 8, None, None, 16.8),
    ],
    "compute": [
        Measurement("H200", "f16 elu", 1, _BIG, 2, 8, 256, 8, 93.35),
        Measurement("H200", "f16 elu", 1, (4 * _N, 4 * _N), 2, 8, 256, 8, 25.31),
    ],
}
WIDTH_HELPS = {"launch": False, "blocks": True, "in_flight": True, "dram": False}  # The others' are vectorized.
_PEAK_GB_PER_S = {"H100": 3352, "H200": 4814}


def _as_python(answers: dict[str, object]) -> str:
    return repr(answers).replace("'", '"')


def _cases(rng: Random) -> dict[str, object]:
    letters, order = sorted(rng.sample(_LETTERS, len(CASES))), rng.sample(list(CASES), len(CASES))
    limits = dict(zip(letters, order, strict=True))
    helps = {letter: WIDTH_HELPS[limit] for letter, limit in limits.items() if limit in WIDTH_HELPS}
    return {
        "rows": "\n    ".join(rng.choice(CASES[limit]).row(letter) for letter, limit in limits.items()).rstrip(","),
        "letters": "".join(limits),
        "limits": _as_python({**limits}),
        "blank_limits": _as_python(dict.fromkeys(limits, "?")),
        "narrow_letters": "".join(helps),
        "helps": _as_python({**helps}),
        "blank_helps": _as_python(dict.fromkeys(helps)),
    }


def _image(rng: Random) -> dict[str, object]:
    width, channels, top, left = rng.randrange(201, 999), rng.randint(3, 7), rng.randint(2, 40), rng.randint(1, 9)
    first, lanes = (top * width + left) * channels, rng.randint(12, 31)
    return {
        "height": rng.randrange(100, 999),
        "width": width,
        "channels": channels,
        "top": top,
        "left": left,
        "lanes": lanes,
        "first_position": first,
        "first_sectors": len({(first + 2 * channels * lane) // 16 for lane in range(lanes)}),
    }


def _advice(rng: Random) -> dict[str, object]:
    (op, inputs), card = rng.choice([("relu", 1), ("add", 2)]), rng.choice(list(_PEAK_GB_PER_S))
    reads = round(0.9 * _PEAK_GB_PER_S[card] * inputs / (inputs + 1), -2)
    return {
        "op": op,
        "card": card,
        "thread_bytes": 4 * inputs,
        "sm_kib": 8 * inputs,
        "old_kib": 4 * inputs,
        "reads": f"{reads:,.0f}",
        "needed_kib": round(reads * 600 / 132 / 1024),
    }


def values(rng: Random) -> dict[str, object]:
    calls = rng.randrange(20, 900, 5)
    return {
        "calls": calls,
        "example_ms": f"{0.39832 * calls:.5g}",
        "most_blocks": rng.randint(9, 31),
        "launches": rng.randint(3, 99),
        **_image(rng),
        **_cases(rng),
        **_advice(rng),
    }
