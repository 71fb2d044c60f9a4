"""Ridge on wide data needs only as many penalised columns as there are rows, whatever the loss.

Hastie and Tibshirani (2004), "Efficient quadratic regularization for expression arrays".
"""

from dataclasses import replace

import numpy as np

from ...base.arrays import Matrix, Vector
from ...base.run import require_memory
from ...data.rows import Rows
from ..regulariser import Regulariser
from .ridge import ridge_columns


class Rotation:
    """`rows` and `regulariser` pose the same problem in the span of the rows. There must be no bounds."""

    def __init__(self, rows: Rows, regulariser: Regulariser) -> None:
        block = rows.whole("ridge with more terms than rows")
        require_memory(4 * block.x.size, "ridge with more terms than rows")
        (self._penalised, self._loose, self._scales), self._width = ridge_columns(regulariser), rows.width
        self._basis, triangle = np.linalg.qr(block.x.T[self._penalised] / self._scales[:, None])
        x = np.hstack([block.x[:, self._loose], triangle.T])
        self.rows = Rows.of(block.with_design(x, block.offset), rows.intercept)
        l2 = np.where(np.arange(x.shape[1]) < len(self._loose), 0.0, 0.5)
        self.regulariser = replace(Regulariser.none(len(l2)), l2=l2)

    def forth(self, coefficients: Vector) -> Vector:
        return np.append(coefficients[self._loose], coefficients[self._penalised] * self._scales @ self._basis)

    def back(self, path: Matrix) -> Matrix:
        result, split = np.zeros((len(path), self._width)), len(self._loose)
        result[:, self._loose] = path[:, :split]
        result[:, self._penalised] = path[:, split:] @ self._basis.T / self._scales
        return result
