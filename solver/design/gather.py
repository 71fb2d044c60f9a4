"""Copies any number of a table's columns into a block in one call.

A Python loop over columns would hold the GIL for longer than the arithmetic on the block takes, and
numba compiles a list of arrays anew in each process. So the kernel takes the columns' addresses.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np

from solver.arrays import Indices, Matrix, Vector
from solver.compiled import kernel

TILE = 64  # Rows of a row-major matrix that stay in the first-level cache while each column is picked out.


def _define_pointer(_context: Any, _address: Any) -> Any:
    pointer = numba.types.CPointer(numba.types.float64)

    def generate(target: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], target.get_value_type(pointer))

    return pointer(numba.types.int64), generate


_pointer_at = numba.extending.intrinsic(_define_pointer)


@kernel()
def _copy_run(address: int, step: int, target: Vector) -> None:
    values = _pointer_at(address)
    for i in range(target.size):
        target[i] = values[i * step]


@kernel("void(i8[:, ::1], i8, f8[:, ::1])")
def _copy(plan: Indices, start: int, out: Matrix) -> None:
    for k in range(len(plan)):
        if plan[k, 1] == 8:
            _copy_run(plan[k, 0] + 8 * start, 1, out[plan[k, 2]])
    for first in range(0, out.shape[1], TILE):
        for k in range(len(plan)):
            if plan[k, 1] != 8:
                address = plan[k, 0] + (start + first) * plan[k, 1]
                _copy_run(address, plan[k, 1] // 8, out[plan[k, 2]][first : first + TILE])


@kernel("i8[::1](i8[::1], V, f8[:, ::1])")
def _shift(places: Indices, shift: Vector, out: Matrix) -> Indices:
    irregular, count = np.empty(len(places), np.int64), 0
    for place in places:
        column, amount, found = out[place], shift[place], False
        for i in range(column.size):
            column[i] -= amount
            found |= not abs(column[i]) < np.inf
        irregular[count] = place
        count += found
    return irregular[:count]


class Gather:
    """`arrays` are vectors or matrices of `n_rows` rows, each with the first design column that it fills."""

    def __init__(self, arrays: Sequence[tuple[Matrix, int]], places: Indices, n_rows: int) -> None:
        """`places` are all of the columns that they fill."""
        self._arrays, self._places, self._n_rows = arrays, places, n_rows
        self._plan: Indices | None = None

    def copy(self, start: int, shift: Vector, columns: Matrix) -> Indices:
        """Write rows from `start` on, less `shift`. Returns the design columns that hold NaN or infinity."""
        if columns.shape[1] == self._n_rows:
            for array, place in self._arrays:
                columns[place if array.ndim == 1 else slice(place, place + array.shape[1])] = array.T
        elif start + columns.shape[1] <= self._n_rows:
            self._plan = self._addresses() if self._plan is None else self._plan
            _copy(self._plan, start, columns)
        else:
            raise IndexError("The block lies outside the table.")
        return _shift(self._places, shift, columns)

    def _addresses(self) -> Indices:
        plan: list[tuple[int, int, int]] = []
        for array, place in self._arrays:
            if array.dtype != np.float64 or len(array) != self._n_rows or not array.flags.aligned:
                raise TypeError(f"A column must hold {self._n_rows} aligned float64 values.")
            address, strides = array.ctypes.data, array.strides
            width = array.shape[1] if array.ndim == 2 else 1
            plan += [(address + k * strides[-1], strides[0], place + k) for k in range(width)]
        if [place for _, _, place in plan] != self._places.tolist():
            raise IndexError("The arrays do not match the design's columns.")
        return np.array(plan, np.int64).reshape(-1, 3)
