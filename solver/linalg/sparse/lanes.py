"""Four right-hand sides at once, one in each lane of a vector register.

A pass over a sparse matrix is bound by its scattered loads and stores, and one of those moves four doubles as fast
as one. numba does not vectorise so short a loop, so the four operations that the kernels need are spelled out here.

`Sides` has the shape (groups, size, LANES): side k is `[k // LANES, :, k % LANES]`, and spare lanes are 0.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _untyped
from numba.extending import models, register_model

from ...base.arrays import Matrix, aligned

LANES = 4
Sides: TypeAlias = Matrix

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = _untyped
_REGISTER, _LANE = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)


def empty_sides(*shape: int) -> Sides:
    return aligned(int(np.prod(shape)) * LANES).reshape(*shape, LANES)


def interleaved(rows: Matrix) -> Sides:
    sides = empty_sides(-(-len(rows) // LANES), rows.shape[1])
    sides[len(rows) // LANES :] = 0.0
    for k, row in enumerate(rows):
        sides[k // LANES, :, k % LANES] = row
    return sides


def separated(sides: Sides, count: int | None = None) -> Matrix:
    """The first `count` sides, as rows."""
    rows = np.empty((len(sides) * LANES if count is None else count, sides.shape[1]))
    for k, row in enumerate(rows):
        row[:] = sides[k // LANES, :, k % LANES]
    return rows


class _Lanes(types.Type):  # type: ignore[misc]
    """What a kernel holds in a register."""


@register_model(_Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _REGISTER)


_FOUR = _Lanes("lanes")


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of row j of a contiguous array with LANES columns."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, arguments[1], builder.extract_value(array.shape, 0))
    return builder.gep(builder.bitcast(array.data, _REGISTER.as_pointer()), [arguments[1]])


@intrinsic
def zeros(_typing: Any) -> Any:
    return _FOUR(), lambda *_: ir.Constant(_REGISTER, [0.0] * LANES)


@intrinsic
def load(_typing: Any, x: Any, j: Any) -> Any:
    """x[j]."""
    return _FOUR(x, types.uint64), lambda *call: call[1].load(_address(*call), align=8)


@intrinsic
def store(_typing: Any, x: Any, j: Any, value: Any) -> Any:
    """x[j] = value."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(x, types.uint64, _FOUR), emit


@intrinsic
def axpy(_typing: Any, a: Any, x: Any, y: Any) -> Any:
    """a·x + y, as in BLAS. a is one number, or one for each lane."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        factor, x, y = arguments
        if a != _FOUR:
            first = builder.insert_element(ir.Constant(_REGISTER, None), factor, _LANE(0))
            factor = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_LANE, LANES), None))
        return builder.fadd(builder.fmul(factor, x, flags=["contract"]), y, flags=["contract"])

    return _FOUR(a if a == _FOUR else types.float64, _FOUR, _FOUR), emit
