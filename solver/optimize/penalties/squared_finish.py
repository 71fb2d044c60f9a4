"""The final fit under the squared loss: iterative refinement with gradients taken from the rows, and a check.

Products of columns have lost twice the digits that the condition number has, but they are good enough to turn a true
gradient into a correction (Björck, 1987). Ridge on tall data is least squares with further rows, and is solved as such.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ...base.arrays import EPSILON, TINY, Vector
from ...base.errors import Singular
from ...data.narrowing import on_columns
from ...data.rows import Rows
from ...data.totals import Totals
from ...linalg.moments import Scatter
from ...losses.squared import Squared
from ..factorisation import factor_of_scatter, factorise
from ..least_squares import refine, refine_by
from ..quadratic.solve import minimise_quadratic
from ..regulariser import Regulariser
from ..solution import Solution
from . import ridge
from .squared_cost import SquaredCost
from .ties import tie_notices

# From coefficients and the loss's gradient there to better coefficients.
Correct: TypeAlias = Callable[[Vector, Vector], Vector]

NEGLIGIBLE = 1e-12  # A coefficient whose effect on the gradient is this share of its L1 term is rounding.
CONVERGED = 1e-11  # A correction this small beside the coefficients counts as none.
ACCEPTED = 1e-7  # One this small will do where they stop shrinking, even if the residuals are hardly larger.
LARGEST_GAP = 0.1  # A duality gap beyond this share of the cost proves nothing.
LITTLE_LEFT = 1e-6  # The share of the target's sum of squares that a close fit leaves.


def by_descent(rows: Rows, cost: SquaredCost, regulariser: Regulariser, start: Vector) -> Solution:
    """Here and below, `regulariser` is at its strength."""

    def correct(coefficients: Vector, gradient: Vector) -> Vector:
        columns = np.flatnonzero(regulariser.free(coefficients) | (regulariser.violations(gradient, coefficients) != 0))
        corrected = coefficients.copy()
        parts = cost.hessian(columns), gradient[columns], coefficients[columns], regulariser.on(columns)
        corrected[columns] = minimise_quadratic(*parts).coefficients
        # Where the gradient just equals the L1 term, as at the top of a path, the coefficient is 0 but for rounding.
        is_tied = np.abs(corrected) * cost.sizes[:-1] ** 2 < NEGLIGIBLE * regulariser.l1
        corrected[is_tied & (regulariser.lower <= 0) & (regulariser.upper >= 0)] = 0.0
        return corrected

    return _refined(rows, cost, regulariser, "coordinate_descent", correct, start)


def by_spectrum(rows: Rows, cost: ridge.RidgeCost, strength: float, method: str) -> Solution:
    """Ridge on wide data, by the fastest decomposition that `method` allows and that keeps its digits."""
    is_normal = method != "svd" and cost.spectrum.reaches(strength)
    if method == "normal" and not is_normal:
        raise _unsafe()
    name, spectrum = ("normal", cost.spectrum) if is_normal else ("svd", cost.svd)

    def correct(at: Vector, gradient: Vector) -> Vector:
        gradient = gradient + 2 * strength * cost.regulariser.l2 * at
        return np.asarray(at + spectrum.steps(gradient, np.array([strength]), in_span=not at.any())[0])

    start = correct(np.zeros(cost.width), cost.gradient_at_zero)
    return _refined(rows, cost, cost.regulariser.scaled(strength), name, correct, start, spectrum.degrees(strength))


def by_factor(rows: Rows, cost: ridge.RidgeCost, regulariser: Regulariser, method: str) -> Solution:
    """Ridge by least squares' own factorisation and refinement."""
    columns = np.flatnonzero(regulariser.movable | (np.arange(rows.width) < rows.intercept))
    narrow, diagonal = on_columns(rows, columns), rows.count * regulariser.l2[columns]
    factor = None
    if isinstance(cost.moments, Scatter) and method in ("auto", "normal"):
        factor = factor_of_scatter(narrow, cost.moments, columns, diagonal)
    if factor is None and method == "normal":
        raise _unsafe()
    factor = factor or factorise(narrow, "qr", diagonal)
    if factor.redundancy is not None:  # The penalty is lost in rounding.
        raise cost.not_converged(columns, factor.start)
    found, coefficients = refine(narrow, factor, [cost.plan.names[j] for j in columns], diagonal), np.zeros(rows.width)
    coefficients[columns] = found.high
    return Solution(
        coefficients,
        Squared(),
        factor.route if method == "auto" else method,
        found.steps,
        found.totals.squares / rows.count + float(regulariser.cost(coefficients)),
        found.optimality,
        ridge.hat_trace(factor.root, diagonal),
        totals=_unless_close(found.totals, cost),
    )


def _unsafe() -> Singular:
    detail = 'The penalty is too small to make the normal equations safe. Use method "auto", "qr" or "svd".'
    return Singular(detail, field="method")


def _unless_close(totals: Totals, cost: SquaredCost) -> Totals | None:
    """The totals were gathered before the last correction, which matters only to a close fit."""
    return totals if totals.squares > LITTLE_LEFT * cost.moments.squares[-1] else None


def _refined(
    rows: Rows, cost: SquaredCost, regulariser: Regulariser, method: str, correct: Correct, start: Vector, df: float = 0
) -> Solution:
    """A closed form gives its `df`. `optimality` is the duality gap or the last correction, both relative."""
    means, sizes, weight = cost.moments.means[:-1], cost.sizes[:-1], cost.moments.weight
    coefficients, gradient, centred = regulariser.clipped(start), np.zeros(rows.width), cost.plan.free_intercept
    before = coefficients

    def correction(products: Vector) -> tuple[Vector, float]:
        nonlocal before, coefficients, gradient
        gradient = -2 * (products - centred * products[0] * means) / weight
        before, coefficients = coefficients, correct(coefficients, gradient)
        change = coefficients - before
        length = float((np.abs(change) - CONVERGED * np.abs(coefficients)) @ sizes)
        change[:centred] = products[0] / weight - means @ change
        return change, max(length, 0.0) * math.sqrt(weight)

    found = refine_by(correction, rows, cost.completed(coefficients[None].copy())[0])
    objective = found.totals.squares / weight + float(regulariser.cost(before))
    gap = _duality_gap(regulariser, before, gradient, sizes, objective)
    moved = np.abs(coefficients - before) @ sizes / max(np.abs(coefficients) @ sizes, EPSILON * cost.sizes[-1], TINY)
    # If the data alone fix the coefficients, a penalty that is lost in rounding leaves a gap but does no harm.
    is_proven = df or gap < LARGEST_GAP or ridge.inverse_root(cost, regulariser) is not None
    if (found.optimality == math.inf and not moved <= ACCEPTED) or not is_proven:
        raise cost.not_converged(np.arange(cost.width), coefficients)
    return Solution(
        np.append(found.high[:centred], coefficients[centred:]),  # Adding up the changes would round zeros and bounds.
        Squared(),
        method,
        found.steps,
        objective,
        gap if gap < CONVERGED else min(gap, float(moved)),
        (df or ridge.effective_degrees(cost, regulariser, coefficients)) + centred,
        totals=_unless_close(found.totals, cost) if moved <= CONVERGED else None,
        warnings=tie_notices(rows, cost.plan, regulariser, coefficients, gradient),
    )


def _duality_gap(regulariser: Regulariser, at: Vector, gradient: Vector, sizes: Vector, objective: float) -> float:
    """A bound on how far the cost is above its minimum, as a share of it, with the residuals as the dual point.

    The L1 part of no coefficient can exceed the cost, which keeps every conjugate finite (Fercoq and Richtárik,
    2015, "Accelerated, parallel and proximal coordinate descent"). An unpenalised one counts its own Newton step.
    """
    left = np.abs(regulariser.violations(gradient, at))
    chosen = left > 0
    left, regulariser = left[chosen], regulariser.on(np.flatnonzero(chosen))
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        curvatures = np.where(regulariser.penalised, regulariser.l2, sizes[chosen] ** 2)
        gap = np.fmin(left * (np.abs(at[chosen]) + objective / regulariser.l1), left / (4 * curvatures) * left).sum()
        return float(gap / objective) if gap else 0.0
