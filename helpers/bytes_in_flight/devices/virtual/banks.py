"""How shared memory's banks serve a warp. The profiler's counts and the pictures both follow this rule."""

import numpy as np

from ...catalog.registry import WARP
from ..execution import WarpAccess

BANKS, BANK_BYTES = 32, 4
_LANES = np.arange(WARP)


def lanes_at_once(address: np.ndarray, active: np.ndarray, width: int) -> np.ndarray:
    """How many lanes are served together, for each row of 32 addresses.

    A vectorized access is served a half or a quarter of the warp at a time. Two such parts go together where the lanes
    ask for the same address in pairs.
    """
    unit = max(width, BANK_BYTES)
    units, part = address // unit, BANKS * BANK_BYTES // unit
    in_pairs = [((units == units[:, _LANES ^ gap]) | ~active | ~active[:, _LANES ^ gap]).all(axis=1) for gap in (1, 2)]
    return np.where(in_pairs[0] | in_pairs[1], min(WARP, 2 * part), part)


def _lane_groups(access: WarpAccess) -> list[list[int]]:
    """The active lanes, in the groups that are served together."""
    address = np.array([[access.start + access.offsets.get(lane, 0) for lane in range(WARP)]])
    size = int(lanes_at_once(address, np.isin([range(WARP)], list(access.offsets)), access.width)[0])
    groups = ([lane for lane in access.offsets if lane // size == group] for group in range(WARP // size))
    return [group for group in groups if group]


def fewest_wavefronts(access: WarpAccess) -> int:
    """The wavefronts that this access would take with no bank conflict."""
    return len(_lane_groups(access))


def wavefronts(access: WarpAccess) -> list[dict[int, list[int]]]:
    """For each wavefront of an access, the lanes that each bank answers.

    In one wavefront a bank gives one word, to any number of lanes.
    """
    found: list[dict[int, list[int]]] = []
    for group in _lane_groups(access):
        wanted: dict[int, dict[int, list[int]]] = {}  # By bank and then by word, the lanes that ask for it.
        for lane in group:
            first = (access.start + access.offsets[lane]) // BANK_BYTES
            for word in range(first, first + -(-access.width // BANK_BYTES)):
                wanted.setdefault(word % BANKS, {}).setdefault(word, []).append(lane)
        for turn in range(max(map(len, wanted.values()))):
            found.append({bank: list(words.values())[turn] for bank, words in wanted.items() if turn < len(words)})
    return found
