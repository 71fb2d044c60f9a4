"""Names for the arrays that the mathematics passes around, and for the limits of their numbers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.integer[Any]]

EPSILON = float(np.finfo(np.float64).eps)
TINY = 1e-300  # Stands in for 0 as a divisor, and is still a normal double.


def aligned(size: int) -> Vector:
    """An empty vector that starts on a cache line."""
    room = np.empty(size + 8)
    return room[-room.ctypes.data % 64 // 8 :][:size]
