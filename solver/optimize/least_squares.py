"""Least squares by the corrected seminormal equations, refined until the digits stop changing.

Björck (1987), "Stability analysis of the method of seminormal equations for linear least squares
problems". The residuals and their products with the columns are taken in double-double arithmetic
wherever the condition number or the closeness of the fit calls for it, or the data is small.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from scipy import linalg

from ..base.arrays import EPSILON, TINY, Matrix, Vector
from ..base.errors import NotConverged, Singular, listing
from ..base.run import report_progress
from ..data.block import Block
from ..data.rows import Rows, is_small
from ..data.totals import Totals, totals_of
from ..design.form import Linear
from ..design.training import out_of_range
from ..design.weighting import LARGEST
from ..linalg.double_double import accumulate, add_combination, dot_columns, multiply
from ..losses.squared import Squared
from .dependencies import conditioning_notices
from .factorisation import WELL_CONDITIONED, Factor, cholesky_qr2, factorise
from .solution import Solution
from .whitening import exact_parts

# From XᵀWr to a change in the coefficients, and the length of its effect on the fit.
Correction: TypeAlias = Callable[[Vector], tuple[Vector, float]]

MOST_STEPS = 40
# The last step's length, as a share of the residuals'. The error that it leaves is far smaller.
TOLERANCE = 1e-9
ACCEPTED = 1e-6  # Likewise, for steps that have stopped shrinking.
CLOSE_FIT = 1e-4  # Residuals this small beside the target lose too many digits in plain arithmetic.
NOISE_MARGIN = 1e3  # What is within this factor of the arithmetic's estimated error may be nothing else.
LONGEST = 1e10 * LARGEST  # Of a column whose squares can still be added up.


def solve_least_squares(rows: Rows, form: Linear, method: str, require_enough_rows: Callable[[], None]) -> Solution:
    """`method` is "auto", "normal", "qr" or "svd". Only the last allows more terms than rows."""
    if method != "svd" and rows.most_rows < rows.width:
        require_enough_rows()
    report_progress("factoring", 0.0)
    factor = factorise(rows, "auto" if method in ("auto", "normal") else "qr")
    if factor.route == "qr" and not np.abs(factor.triangle).max(initial=0) < LONGEST:
        sizes = np.abs(factor.triangle).max(axis=0)
        raise out_of_range([name for name, size in zip(form.names, sizes, strict=True) if not size < LARGEST])
    if method != "svd":
        require_enough_rows()
    if method == "normal" and factor.route != "normal":
        raise _singular(factor, form.names)
    factor = cholesky_qr2(rows, factor)
    facts: dict[str, Any] = {"rank": len(factor.kept), "condition_number": factor.condition}
    warnings = conditioning_notices(factor, form.names, form.design.spans, minimum_norm=method == "svd")
    if method == "svd":
        factor, facts["singular_values"] = _pseudo_inverse(factor, form, rows.count)
    report_progress("refining", 0.5)
    found = refine(rows, factor, form.names)
    return Solution(
        found.high,
        Squared(),
        "svd" if method == "svd" else factor.route,
        found.steps,
        found.totals.squares / rows.count,
        found.optimality,
        len(factor.kept),
        factor.root,
        unestimated=() if method == "svd" or factor.redundancy is None else factor.redundancy.columns.tolist(),
        redundancy=factor.redundancy,
        low=found.low,
        needs_low=factor.needs_low,
        totals=found.totals,
        spreads=factor.spreads(rows),
        facts=facts,
        warnings=warnings,
    )


def _singular(factor: Factor, names: Sequence[str]) -> Singular:
    if factor.redundancy is None:
        cause = f"The condition number is {factor.sensitivity:.1e}, too large for the normal equations"
    else:
        cause = f"XᵀX has no inverse: earlier terms determine {listing(names[j] for j in factor.redundancy.columns)}"
    return Singular(f'{cause}. Use method "auto", "qr" or "svd".', field="method")


def _pseudo_inverse(factor: Factor, form: Linear, count: int) -> tuple[Factor, Vector]:
    """The factor confined to the row space of the design as written, and that design's singular values."""
    written = factor.triangle + np.outer(factor.triangle[:, :1], form.design.shift)
    singular_values = np.zeros(min(count, len(form.names)))
    singular_values[: len(written)] = linalg.svdvals(written)
    if factor.redundancy is None or not len(factor.kept):
        return factor, singular_values
    # The row space comes from the rank decision, which unlike a cut-off on singular values ignores units.
    spanning = np.zeros(factor.root.shape)
    spanning[factor.kept], spanning[factor.redundancy.columns] = (
        np.eye(len(written)),
        factor.redundancy.combinations.T,
    )
    as_written = spanning + np.outer(form.design.shift, spanning[0])
    basis = np.linalg.qr(as_written).Q
    directions = form.working(basis)
    left, values, right = linalg.svd(factor.triangle @ directions)
    root = directions @ (right.T / values) @ left.T
    return replace(factor, root=root, start=root @ (factor.triangle @ factor.start)), singular_values


@dataclass(frozen=True)
class Refined:
    """`optimality` is the last step's length beside that of the residuals, or infinite if the steps did not settle.

    Residuals that are shorter than `noise` are the arithmetic's own error.
    """

    high: Vector
    low: Vector
    totals: Totals
    steps: int
    optimality: float
    noise: float = 0.0


def _plain_gradient(block: Block, high: Vector, low: Vector, intercept: bool) -> tuple[Vector, Vector, Totals]:
    # The intercept may dwarf the residuals, so it is subtracted first. Its low part goes with the other terms.
    residuals = block.target - high[0] * intercept
    residuals -= block.times(np.concatenate([low[:intercept], high[intercept:]]))
    products = block.transposed_times(block.weighted(residuals))
    return products, np.zeros(len(products)), totals_of(block, residuals)


def _exact_gradient(block: Block, high: Vector, low: Vector) -> tuple[Vector, Vector, Totals]:
    columns, lows = exact_parts(block.x, None if block.indicators else block.dense_low)
    if block.indicators and block.dense_low is not None:  # The levels' sums need the extra digits too, so they expand.
        lows[block.dense_places] = block.dense_low.T
    residuals, residual_lows = add_combination(np.ascontiguousarray(block.y), columns, lows, -high, -low)
    if block.offset is not None:
        accumulate(residuals, residual_lows, -block.offset)
    weighted = (residuals, residual_lows) if block.w is None else multiply(residuals, residual_lows, block.w)
    return *dot_columns(columns, lows, *weighted), totals_of(block, residuals)


def _add_gradients(
    first: tuple[Vector, Vector, Totals], second: tuple[Vector, Vector, Totals]
) -> tuple[Vector, Vector, Totals]:
    # The blocks' gradients nearly cancel, so their sum needs the extra digits too.
    high, low = first[0], first[1] + second[1]
    accumulate(high, low, second[0])
    return high, low, first[2] + second[2]


def refine(rows: Rows, factor: Factor, names: Sequence[str], ridge: Vector | None = None) -> Refined:
    """Newton steps on the sum of squares. `ridge` is the one that `factor` was made with."""
    # A step that barely moves the fit may shift weight between copies of a column, which ridge must share out.
    caution = factor.sensitivity if ridge is not None and factor.sensitivity > WELL_CONDITIONED else 1.0

    def newton(products: Vector) -> tuple[Vector, float]:
        step = products @ factor.root
        return factor.root @ step, caution * math.sqrt(step @ step)

    found = refine_by(newton, rows, factor.start, factor.sensitivity, ridge)
    if found.optimality == math.inf:
        remedy = "add a ridge penalty" if ridge is None else "raise lambda"
        raise NotConverged(
            f"The terms are too nearly dependent to solve for (condition number {factor.sensitivity:.1e}). "
            f"Centre the columns, remove near copies, or {remedy}.",
            last_iterate=dict(zip(names, found.high.tolist(), strict=True)),
        )
    if math.sqrt(found.totals.squares) < found.noise and ridge is None:
        _clear_noise(found.high, found.low, found.totals, factor.root, found.noise)
    return found


def refine_by(
    correct: Correction, rows: Rows, start: Vector, sensitivity: float = 1.0, ridge: Vector | None = None
) -> Refined:
    """Corrects the coefficients until the steps are negligible or stop shrinking.

    The residuals of the rows that `ridge` adds count here, but not in the totals.
    """
    high, low = start.copy(), np.zeros(rows.width)
    exact, previous = is_small(rows.most_rows, rows.width) or sensitivity > WELL_CONDITIONED, math.inf
    for steps in range(1, MOST_STEPS + 1):
        gradient = _exact_gradient if exact else partial(_plain_gradient, intercept=rows.intercept)
        blocks = rows.exact() if exact else rows
        products, _, totals = blocks.reduce(partial(gradient, high=high, low=low), _add_gradients)
        squares = totals.squares
        if ridge is not None:
            products, squares = products - ridge * high - ridge * low, squares + float((ridge * high) @ high)
        size = math.sqrt(totals.target.about_zero(totals.weight))
        if not size < LONGEST:
            raise out_of_range(["the response"])
        (change, length), residual = correct(products), math.sqrt(squares)
        accumulate(high, low, change)
        spread = math.sqrt(totals.target.about_mean(totals.weight)) if rows.intercept else size
        if not exact and (residual < CLOSE_FIT * spread or (steps > 1 and length > TOLERANCE * residual)):
            exact, previous = True, math.inf
            continue
        noise = NOISE_MARGIN * EPSILON**2 * sensitivity * size
        if length <= TOLERANCE * residual + noise / 10 or length > previous / 2:
            optimality = length / max(residual, EPSILON * size, TINY)
            if optimality < ACCEPTED or length < EPSILON * size:
                return Refined(high, low, totals, steps, min(optimality, length / max(spread, TINY)), noise)
            break
        previous = length
    return Refined(high, low, totals, steps, math.inf)


def _clear_noise(high: Vector, low: Vector, totals: Totals, root: Matrix, noise: float) -> None:
    """In an exact fit, what lies below the arithmetic's own error is zero."""
    negligible = np.abs(high) < noise * np.abs(root).sum(axis=1)
    high[negligible] = low[negligible] = 0.0
    totals.squares = totals.absolutes = 0.0
    totals.log_errors *= 0.0
