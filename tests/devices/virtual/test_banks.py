"""The pictures and the profiler count the same wavefronts."""

import numpy as np
import pytest

from bytes_in_flight.devices.execution import NO_ARRAY, AccessKind, Space, WarpAccess
from bytes_in_flight.devices.virtual import banks
from bytes_in_flight.speed.estimate import requests

LANES = np.arange(32)


def passes(elements, width, active):
    offsets = {int(lane): int(elements[lane]) * width for lane in LANES[active]}
    drawn = WarpAccess(0, 0, 0, 0, None, 0, AccessKind.LOAD, Space.SHARED, NO_ARRAY, width, 4, offsets)
    counted = requests._wavefronts(elements[None] * width, active[None], width)[:, 0].tolist()
    assert [len(banks.wavefronts(drawn)), banks.fewest_wavefronts(drawn)] == counted
    return counted[0]


@pytest.mark.parametrize(
    ("elements", "width", "expected"),
    [(LANES, 4, 1), (32 * LANES, 4, 32), (33 * LANES, 4, 1), (LANES, 16, 4), (LANES // 2, 16, 2), (LANES // 2, 8, 1)],
)
def test_known_patterns(elements, width, expected):
    assert passes(elements, width, LANES >= 0) == expected


@pytest.mark.parametrize("width", [1, 2, 4, 8, 16])
def test_random_patterns(width):
    rng = np.random.default_rng(width)
    for share in (1, 2) * 20:
        elements = rng.integers(200, size=32)[LANES // share]
        assert 1 <= passes(elements, width, (rng.random(32) < 0.8) | (LANES == 0)) <= 32
