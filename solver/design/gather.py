"""Copies any number of a table's columns into a block in one call.

A Python loop over columns would hold the GIL for longer than the arithmetic on the block takes, and
numba compiles a list of arrays anew in each process. So the kernel takes the columns' addresses.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numba
import numpy as np

from solver.arrays import Indices, Mask, Matrix, Vector
from solver.compiled import kernel

TILE = 64  # Rows of a row-major matrix that stay in the first-level cache while each column is picked out.


def _define_pointer(_context: Any, _address: Any) -> Any:
    pointer = numba.types.CPointer(numba.types.float64)

    def generate(target: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], target.get_value_type(pointer))

    return pointer(numba.types.int64), generate


_pointer_at = numba.extending.intrinsic(_define_pointer)


@kernel("b1[::1](i8[:, ::1], i8, V, f8[:, ::1])")
def _copy(plan: Indices, start: int, shift: Vector, out: Matrix) -> Mask:
    height = out.shape[1]
    irregular = np.zeros(len(plan), np.bool_)
    for first in range(0, height, TILE):
        for k in range(len(plan)):
            address, stride, place = plan[k, 0], plan[k, 1], plan[k, 2]
            if stride != 8:
                values, target, amount = (
                    _pointer_at(address + (start + first) * stride),
                    out[place, first:],
                    shift[place],
                )
                for i in range(min(TILE, height - first)):
                    target[i] = values[i * (stride // 8)] - amount
    for k in range(len(plan)):
        address, stride, place = plan[k, 0], plan[k, 1], plan[k, 2]
        target, amount, found = out[place], shift[place], False
        if stride == 8:
            values = _pointer_at(address + 8 * start)
            for i in range(height):
                target[i] = values[i] - amount
        for i in range(height):
            found |= not abs(target[i]) < np.inf
        irregular[k] = found
    return irregular


class Gather:
    """`arrays` are vectors or matrices of `n_rows` rows, and `places` the first design column of each."""

    def __init__(self, arrays: Sequence[Matrix], places: Iterable[int], n_rows: int) -> None:
        self._arrays = [
            array if array.flags.aligned else array.copy() for array in arrays
        ]  # Keeps them alive.
        self._n_rows = n_rows
        self.owners: list[int] = []
        plan: list[tuple[int, int, int]] = []
        for owner, (array, place) in enumerate(zip(self._arrays, places, strict=True)):
            if array.dtype != np.float64 or len(array) != n_rows:
                raise TypeError(
                    f"A column must hold {n_rows} float64 values, not {len(array)} of {array.dtype}."
                )
            address, strides = array.ctypes.data, array.strides
            for k in range(array.shape[1] if array.ndim == 2 else 1):
                plan.append((address + k * strides[-1], strides[0], place + k))
                self.owners.append(owner)
        self._plan = np.array(plan, np.int64).reshape(-1, 3)
        self._reach = max((place + 1 for _, _, place in plan), default=0)

    def copy(self, start: int, shift: Vector, columns: Matrix) -> set[int]:
        """Write rows from `start` on, less `shift`. Returns which arrays held NaN or infinity there."""
        if start + columns.shape[1] > self._n_rows or min(len(columns), len(shift)) < self._reach:
            raise IndexError("The block lies outside the table.")
        return {self.owners[k] for k in _copy(self._plan, start, shift, columns).nonzero()[0]}
