"""What one call of a kernel leaves behind."""

from dataclasses import dataclass

import numpy as np

from .virtual.execution import Execution


@dataclass(frozen=True)
class Result:
    execution: Execution
    out: np.ndarray
    states: np.ndarray  # Of each element of `out`, flat.
    inputs_after: tuple[np.ndarray, ...]
