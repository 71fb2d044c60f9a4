"""Wald's test of several functions of the coefficients at once."""

import math

import numpy as np
from scipy.linalg import lapack

from ..base.arrays import Matrix, Vector
from ..linalg.triangles import triangle_of
from ..model.tables import JointTest
from ..model.uncertainty import Uncertainty

SINGULAR = 1e-9  # Of the standardised root: below this, a combination of the functions has no variance.


def wald_test(term: str, values: Vector, gradients: Matrix, uncertainty: Uncertainty) -> JointTest:
    """That all the `values` are 0. Undefined if some combination has no variance, as with too few clusters."""
    errors, chi_square = uncertainty.errors(gradients), math.nan
    if len(values) and (errors > 0).all():
        triangle = triangle_of(np.asfortranarray(uncertainty.root_of(gradients).T / errors))
        if len(triangle) == len(values) and lapack.dtrcon(triangle)[0] * lapack.dlange("1", triangle) > SINGULAR:
            chi_square = float(np.square(lapack.dtrtrs(triangle, values / errors, trans=1)[0]).sum())
    return JointTest.of(
        term, chi_square, len(values), uncertainty.joint_df(gradients) if len(values) else uncertainty.df
    )
