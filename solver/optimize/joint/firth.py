"""The logistic likelihood times Jeffreys' prior, whose maximum is finite even under separation.

Firth (1993), "Bias reduction of maximum likelihood estimates"; Heinze and Schemper (2002), "A solution to the
problem of separation in logistic regression".
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import lapack

from ...base.arrays import Matrix, Vector
from ...data.block import Block
from ...data.rows import Rows
from ...linalg.products import sparse_forms
from ...losses.likelihood import Likelihood
from ...losses.links import LOGIT
from ...losses.shape import Shape
from ..newton.local_model import Local, smooth_local
from ..tolerances import SUM_ROUNDING
from .likelihood import JointLikelihood

# The penalty's curvature costs the terms cubed for each row, so only rows of some leverage get it exactly.
HIGH_LEVERAGE, WIDEST_EXACT = 0.01, 48


@dataclass(frozen=True)
class _Unpenalised(JointLikelihood):
    rows: Rows
    loss: Likelihood
    mass: float

    def start(self) -> Vector:
        """With one chance for all the rows, the penalty adds half a success and half a failure for each term."""
        start, loss = np.zeros(self.rows.width), self.loss

        def outcomes(block: Block) -> Matrix:
            trials = loss.trials_in(block)
            shares = np.array([block.y, 1 - block.y])
            return np.asarray(block.weighted(shares if trials is None else shares * trials).sum(axis=1))

        if self.rows.intercept:
            start[0] = -np.diff(np.log(self.rows.reduce(outcomes) + len(start) / 2 / self.mass))[0]
        return start

    def local(self, point: Vector, curved: bool = True) -> Local:
        return self.rows.reduce(partial(smooth_local, self.loss, point, curved), Local.plus)


class FirthLikelihood(_Unpenalised):
    """The penalty is half the log-determinant of the information. It does not grow with the weights' `mass`."""

    shape = Shape(convex=False)

    @property
    def rough(self) -> JointLikelihood:
        return _Unpenalised(self.rows, self.loss, self.mass)

    def cost(self, point: Vector) -> float:
        """Without the leverages, which only its slope needs."""
        triangle, failed = lapack.dpotrf((plain := super().local(point)).hessian)
        return math.inf if failed or not plain.finite else plain.cost - np.log(triangle.diagonal()).sum() / self.mass

    def local(self, point: Vector, curved: bool = True) -> Local:
        plain = super().local(point)
        triangle, failed = lapack.dpotrf(plain.hessian)
        if failed or not plain.finite:
            return plain._replace(cost=math.inf)
        slope, curvature = self._penalty(point, triangle, curved, curved and len(point) <= WIDEST_EXACT)
        logs = np.log(triangle.diagonal()) / self.mass
        # A pivot is what a subtraction left of its diagonal entry, and has that entry's rounding.
        cancelled = (plain.hessian.diagonal() / triangle.diagonal() ** 2).sum() / self.mass
        return plain._replace(
            cost=plain.cost - float(logs.sum()),
            gradient=plain.gradient + slope / self.mass,
            hessian=plain.hessian + curvature / self.mass if curved else curvature,
            noise=plain.noise + SUM_ROUNDING * float(np.abs(logs).sum() + cancelled),
        )

    def augmented_information(self, point: Vector) -> Matrix:
        """That of the rows with their leverages added to their weights, whose inverse is `logistf`'s covariance."""
        plain = super().local(point).hessian
        return plain + self._penalty(point, lapack.dpotrf(plain)[0], True, False)[1] / self.mass

    def _penalty(self, point: Vector, triangle: Matrix, curved: bool, exact: bool) -> tuple[Vector, Matrix]:
        root = lapack.dtrtri(triangle)[0]
        inverse = lapack.dlauum(root)[0] if self.rows.is_sparse else None
        inverse = None if inverse is None else np.ascontiguousarray(inverse + np.triu(inverse, 1).T)
        slope, curvature, third = self.rows.reduce(partial(_penalty, self.loss, point, root, inverse, curved, exact))
        return slope, curvature + third @ third.T / 2 if exact else curvature


def _penalty(
    loss: Likelihood, point: Vector, root: Matrix, inverse: Matrix | None, curved: bool, exact: bool, block: Block
) -> tuple[Vector, Matrix, Matrix]:
    """Its gradient, and its Hessian as a matrix plus half the products of the rows of another.

    Other rows get the curvature that they would have in a saturated model, which is off by about their leverage.
    The information's whole `inverse` gives the leverages of rows with many levels, without their columns.
    """
    eta, trials = block.linear(point), loss.trials_in(block)
    variances, tilts = LOGIT.mu_eta(eta), np.tanh(eta / 2)
    weights = block.weighted(variances if trials is None else trials * variances)
    if inverse is not None and block.indicators is not None:
        leverages = weights * sparse_forms(*block.compressed(), inverse)
    else:
        leverages = weights * np.einsum("ji,ji->i", *[block.times(root.T)] * 2)
    third = np.zeros((len(point), 0))
    if exact:
        x = block.take(high := np.flatnonzero(leverages > HIGH_LEVERAGE)).x.T
        whitened = root.T @ x
        third = (x * (weights * tilts)[high]) @ (whitened[:, None] * whitened).reshape(len(x) ** 2, len(high)).T
        variances[high] = 3 * variances[high] - 0.5
    curvature = block.gram(leverages * variances) if curved else np.zeros(0)
    return block.transposed_times(leverages * tilts / 2), curvature, third
