"""How coefficients turn a block into the model's value: linearly here, or along a curve."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..base.arrays import EPSILON, Matrix, Vector
from ..data.block import Block
from ..linalg.double_double import add_combination, dot_columns
from .curve import Curve
from .design import Design

ROUNDED_INTERCEPT = 1e3 * EPSILON**2  # A smaller share of the working intercept is double-double rounding.


class Form(Protocol):
    """Methods and inference use working coordinates. `reported` goes from those to the caller's."""

    @property
    def names(self) -> Sequence[str]: ...

    def eta(self, block: Block, coefficients: Vector, low: Vector | None = None) -> Vector: ...

    def jacobian(self, block: Block, coefficients: Vector) -> Matrix:
        """The derivatives of `eta` by each coefficient, one row per row of the block."""
        ...

    def reported(self, coefficients: Matrix, low: Vector | None = None) -> Matrix:
        """A linear map, applied to a vector of coefficients or to each column of a matrix."""
        ...

    def working(self, reported: Matrix) -> Matrix:
        """The inverse of `reported`."""
        ...


@dataclass(frozen=True)
class Linear:
    """Shifting the columns changes the intercept alone; every other coefficient is as reported."""

    design: Design

    @property
    def names(self) -> Sequence[str]:
        return self.design.names

    def eta(self, block: Block, coefficients: Vector, low: Vector | None = None) -> Vector:
        if low is None or block.dense_low is None:
            return block.linear(coefficients)
        places, of_levels = block.dense_places, np.array([coefficients, low])
        of_levels[:, places] = 0.0
        parts = block.dense.T, block.dense_low.T, coefficients[places], low[places]
        return add_combination(block.linear(of_levels[0]), *parts)[0] + block.times(of_levels[1])

    def jacobian(self, block: Block, coefficients: Vector) -> Matrix:
        return block.x

    def reported(self, coefficients: Matrix, low: Vector | None = None) -> Matrix:
        result = coefficients.copy()
        if self.design.intercept and low is None:
            result[0] -= self.design.shift @ coefficients
        elif self.design.intercept and low is not None:
            # An intercept far from the data is a small difference of large products.
            origin = -self.design.shift[None, :]
            origin[0, 0] = 1.0
            intercept = dot_columns(origin, np.zeros(origin.shape), coefficients, low)[0][0]
            result[0] = intercept if abs(intercept) > ROUNDED_INTERCEPT * abs(coefficients[0]) else 0.0
        return result

    def gradients(self, places: Sequence[int]) -> Matrix:
        """Those rows of the map that `reported` applies."""
        rows = np.zeros((len(places), len(self.names)))
        rows[np.arange(len(places)), places] = 1.0
        rows[np.equal(places, 0)] -= self.design.intercept * self.design.shift
        return rows

    def working(self, reported: Matrix) -> Matrix:
        result = reported.copy()
        if self.design.intercept:
            result[0] += self.design.shift @ reported
        return result


def matrix_of(block: Block) -> Any:
    """The whole design, as scipy's sparse matrix if it has codes."""
    return block.dense if block.indicators is None else block.indicators.sparse(block.dense)


def form_of(design: Design) -> Form:
    if design.curve is None:
        return Linear(design)
    return Curve(design.curve, design.outline.parameters)
