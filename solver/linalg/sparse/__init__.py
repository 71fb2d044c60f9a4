"""Weighted least squares on blocks of indicator columns Z, with a quadratic penalty P and a few dense columns X.

A category stays a vector of codes. The largest block is eliminated exactly, and so are the sparse parts of its
Schur complement. What remains is factorised as a dense matrix, or solved by conjugate gradients.
See Gaure (2013) and Correia (2017) for fixed effects, and Bates and others (2015) for random effects.

Fixed effects, where P is 0::

    design = SparseDesign([LevelBlock(worker, workers), LevelBlock(firm, firms)])  # Built once, for any weights.
    factor = Factorisation(design.gram(weights))                         # Of ZᵀWZ, which may be singular.
    effects = factor.solve(design.transposed_times(x, weights))
    within = design.residuals(x, effects)                                # x − Z·effects
    by_worker, by_firm = design.split(effects[:, 0])                     # Each has the shape (levels, q).

Random effects, with q columns for each level and a q × q relative covariance factor Λ for each block::

    design = SparseDesign([LevelBlock(subject, subjects, np.c_[ones, days]), LevelBlock(item, items)])
    gram, cross = design.gram(weights), design.transposed_times(x, weights)  # The only passes over the rows.
    factor = Factorisation(gram.scaled(lambdas).plus([1.0, 1.0]), exact=True)  # Of A = ΛᵀZᵀWZΛ + I.
    joint = Bordered(factor, scaled_cross, xtwx + smoothing_penalty)         # scaled_cross is Λᵀ·cross.
    u, beta = joint.solve(scaled_ztwy, xtwy)                                 # The effects are Λu.
    factor.log_determinant, joint.log_determinant                            # Without X, and with it.
    inverse = factor.inverse()                                               # A⁻¹ wherever ZᵀZ has an entry.
    inverse.cells(0, 0), inverse.cells(0, 1)                                 # Shaped as gram.cells: (cells, q, q').
    leverages = weights * inverse.scaled([each.T for each in lambdas]).row_forms()
"""

from .bordered import Bordered
from .design import CellMatrix, LevelBlock, SparseDesign
from .factorisation import Factorisation

__all__ = ["Bordered", "CellMatrix", "Factorisation", "LevelBlock", "SparseDesign"]
