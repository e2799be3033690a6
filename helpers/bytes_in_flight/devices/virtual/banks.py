"""How shared memory serves a warp. The profiler's counts and the pictures both follow this rule."""

import numpy as np

from ...catalog.registry import WARP

BANKS, BANK_BYTES = 32, 4
_LANES = np.arange(WARP)


def lanes_at_once(address: np.ndarray, active: np.ndarray, width: int) -> np.ndarray:
    """For each row of 32 addresses. Wide accesses go a half or a quarter of the warp at a time, or two such parts at
    once where lanes ask for the same thing in pairs."""
    unit = max(width, BANK_BYTES)
    units, part = address // unit, BANKS * BANK_BYTES // unit
    in_pairs = [((units == units[:, _LANES ^ gap]) | ~active | ~active[:, _LANES ^ gap]).all(axis=1) for gap in (1, 2)]
    return np.where(in_pairs[0] | in_pairs[1], min(WARP, 2 * part), part)
