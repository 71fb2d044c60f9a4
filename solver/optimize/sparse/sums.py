"""A penalty's path under the squared loss, from the sums of products of coded rows: one pass serves every strength.

Ridge's path lies close to the span of a few of its points. Each strength is solved within that span, and the one whose
equations are met worst is solved in full and added to it, until all are met. This is the greedy reduced basis
method (Quarteroni, Manzoni and Negri, 2016, "Reduced Basis Methods for Partial Differential Equations").
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ...base.arrays import Matrix, Vector
from ...base.errors import Singular
from ...base.run import checkpoint
from ...linalg.products import gram
from ...linalg.sparse import Bordered, Factorisation
from ..penalties.ridge import NORMAL_REACH
from ..penalties.squared_route import CANCELLED
from ..regulariser import Regulariser
from .arrangement import upper_triangle
from .lasso_path import descend
from .within import Coded, finite

PATH_RESIDUAL = 1e-8  # Of the scaled normal equations, beside the target's length.
LARGEST_BASIS = 60  # Several times what a path needs, unless rounding keeps its residuals from falling.


class Sums:
    """The weighted products of the columns and the target. A method gives None where these have lost too many digits.

    `constant` has the coefficients that add 1 to every row at no penalty, if any do. The target is then centred.
    """

    def __init__(self, coded: Coded, constant: Vector | None) -> None:
        block, self._p = coded.block, coded.width
        anchor = 0.0 if constant is None else float(block.target.mean())
        self._origin = np.zeros(coded.size) if constant is None else anchor * constant
        columns = np.vstack([block.dense.T, block.target - anchor]).T
        dense, cross = gram(columns, block.w), coded.design.transposed_times(columns, block.w)
        self._levels, self._cross, self._corner = coded.design.gram(block.w), cross[:, :-1], dense[:-1, :-1]
        self._side, self._squares = np.append(dense[:-1, -1], cross[:, -1]), float(dense[-1, -1])
        self._diagonal = np.append(self._corner.diagonal(), self._levels.diagonal)

    def _times(self, vectors: Matrix) -> Matrix:
        dense, levels = vectors[:, : self._p], vectors[:, self._p :]
        images = self._levels.times(levels.T).T + dense @ self._cross.T
        return np.hstack([dense @ self._corner + levels @ self._cross, images])

    def squared_errors(self, path: Matrix) -> Vector | None:
        """The weighted sum of squared residuals at each row of coefficients."""
        path = path - self._origin
        errors = self._squares + np.vecdot(self._times(path) - 2 * self._side, path)
        return errors if (errors > CANCELLED * (self._squares + np.square(path) @ self._diagonal)).all() else None

    def ridge_path(self, penalty: Vector, strengths: Vector) -> Matrix | None:
        """The minimum of the sum of squares plus strength·Σ penalty·b², at each of the falling `strengths`."""
        ridge, strengths = finite(penalty), strengths[:, None]
        diagonals = self._diagonal + strengths * ridge
        weights = np.isfinite(penalty) / np.where(diagonals > 0, diagonals, np.inf)
        basis, images = np.zeros((2, 0, len(ridge)))
        amounts, residuals = np.zeros((len(strengths), 0)), np.broadcast_to(self._side, weights.shape)
        for _ in range(LARGEST_BASIS):
            checkpoint()
            misses = np.einsum("sj,sj,sj->s", residuals, residuals, weights)
            if misses[worst := misses.argmax()] <= PATH_RESIDUAL**2 * self._squares:
                return amounts @ basis + self._origin
            try:
                new = self._solve(np.where(weights[worst] > 0, strengths[worst] * ridge, np.inf), residuals[worst])
                for _ in range(2):  # Gram-Schmidt leaves vectors orthogonal to rounding only if it is repeated.
                    new -= basis @ (diagonals[-1] * new) @ basis
                basis = np.vstack([basis, new / np.sqrt(diagonals[-1] * new @ new)])
                images, shrinking = np.vstack([images, self._times(basis[-1:])]), basis * ridge
                matrices = basis @ images.T + strengths[:, :, None] * (basis @ shrinking.T)
                amounts = np.asarray(np.linalg.solve(matrices, basis @ self._side))
            except (Singular, np.linalg.LinAlgError):
                return None
            multiples = np.hstack([np.ones(strengths.shape), -amounts, -strengths * amounts])
            residuals = multiples @ np.vstack([self._side, images, shrinking])
        return None

    def lasso_path(self, limits: Regulariser, strengths: Vector, start: Vector) -> Iterator[Vector]:
        """The same plus the cost of the `limits`, whose bounds only hold at 0. It ends early if it cannot settle."""
        links = upper_triangle(self._levels)
        levels = links + links.T + sparse.diags_array(self._levels.diagonal)
        whole = sparse.block_array([[self._corner, self._cross.T], [self._cross, levels]], format="csr")
        matrix, b = (whole.indptr.astype(np.uint32), whole.indices.astype(np.uint32), whole.data), start - self._origin
        for strength in strengths:
            checkpoint()
            diagonal = self._diagonal + (ridge := strength * limits.l2)
            reciprocals = limits.movable / np.where(diagonal > 0, diagonal, np.inf)
            terms = np.array([self._side, strength * limits.l1 / 2, ridge, reciprocals])
            if not descend(*matrix, terms, PATH_RESIDUAL**2 * self._squares, b):
                return
            yield b + self._origin

    def _solve(self, penalty: Vector, side: Vector) -> Vector:
        p, solution = self._p, np.zeros(len(side))
        free = np.flatnonzero(np.isfinite(penalty[:p]))
        levels = self._levels.plus_diagonal(penalty[p:])
        corner = self._corner[np.ix_(free, free)] + np.diag(penalty[free])
        equations, sizes = Bordered(Factorisation(levels), self._cross[:, free], corner), np.sqrt(corner.diagonal())
        if np.linalg.eigvalsh(equations.complement / np.outer(sizes, sizes)).min(initial=1.0) < 1 / NORMAL_REACH:
            raise Singular("The normal equations have lost too many digits.")
        solution[p:], solution[free] = equations.solve(side[p:], side[free])
        return solution
