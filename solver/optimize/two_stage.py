"""Two-stage least squares, from one triangular factor of the instruments and the instrumented columns."""

from dataclasses import dataclass

import numpy as np

from ..base.arrays import Indices, Matrix, Vector
from .factorisation import Factor
from .sparse.within import factor_of, rows_of


@dataclass(frozen=True)
class TwoStage:
    """`columns` are the exogenous terms, the excluded instruments and the instrumented terms, in that order.

    Times `basis` they are orthonormal: the first `exogenous` span those terms, the first `instruments` span all the
    instruments, and the others the first stages' residuals. `terms` and `response` are the model's in that basis,
    and `places` says where its terms are among the columns. `own` is the terms' factor, and `second` that of their
    projections on the instruments.
    """

    columns: Matrix
    basis: Matrix
    exogenous: int
    instruments: int
    places: Indices
    terms: Matrix
    response: Vector
    own: Factor
    second: Factor

    @property
    def coefficients(self) -> Vector:
        return np.asarray(self.second.root @ (self.response[: self.instruments] @ self.fitted))

    @property
    def fitted(self) -> Matrix:
        """Orthonormal columns that span the projected terms, in the instruments' basis."""
        return self.terms[: self.instruments] @ self.second.root

    @property
    def unidentified(self) -> Indices:
        """The terms that the data tells apart, but not through the instruments."""
        return np.setdiff1d(self.own.kept, self.second.kept)


def two_stage(
    columns: Matrix, factor: Factor, response: Vector, noise: Vector, places: Indices, exogenous: int, excluded: int
) -> TwoStage:
    """`factor` is that of the `columns`, `noise` their errors' lengths, and `response` is in the factor's basis."""
    first, second = np.searchsorted(factor.kept, [exogenous, exogenous + excluded]).tolist()
    terms = factor.triangle[:, places]

    def small_factor(rows: Matrix) -> Factor:
        return factor_of([rows_of(np.vstack([rows, np.zeros(len(places))]))], noise[places])  # It may have no rows.

    return TwoStage(
        columns, factor.root, first, second, places, terms, response, small_factor(terms), small_factor(terms[:second])
    )
