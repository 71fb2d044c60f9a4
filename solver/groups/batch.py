"""Least squares for all groups at once, by the steps that a single small fit takes.

Those are a Cholesky factor, a second pass (CholeskyQR2) where the condition calls for it, and refinement in
double-double arithmetic. A group with anything unusual about it, such as a redundant term, a faulty value or an
exact fit, is left out of the batch, for the single fit to judge.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..base.arrays import Indices, Mask, Matrix, Vector
from ..base.compiled import kernel
from ..base.errors import Interrupted, RegressdError
from ..base.run import current_run, report_progress, require_memory
from ..data.rows import add
from ..data.table import Source, Table
from ..design.design import Design
from ..design.outline import Outline
from ..design.reader import Reading
from ..design.training import train
from ..design.weighting import Weighting
from ..estimators.estimator import Estimator
from ..estimators.least_squares import LeastSquares
from ..linalg.double_double import accumulate, multiply
from ..linalg.moments import Scatter
from ..optimize.factorisation import WELL_CONDITIONED
from .keys import sizes_of
from .members import Members
from .sums import SQUARES, Passes, Products, totals_in

# Any other field sends each group to the single fit. The tests compare the two under each of these.
SUPPORTED = frozenset(
    {"by", "method", "subset", "weights", "missing", "missing_codes", "seed"}
    | {"std_errors", "level", "interval", "residuals", "covariance"}
)
WIDEST = 32  # Beyond this, the single fit's matrix products outrun a row at a time.
TOLERANCE = 1e-12  # The last step's length, as a share of the residuals'.
SMALLEST, LARGEST = 1e-60, 1e60  # Products of four such sizes stay within a double's range.
NEARLY_CONSTANT = 1e-9  # A term whose spread is this share of its size may be redundant.
EXACT_FIT = 1e-26  # Residual squares below this share of the response's may be mere rounding.
MOST_STEPS = 3
COPIES = 24  # Of a square matrix for each group, at the peak.


@dataclass(frozen=True)
class Batch:
    """One entry for each of `groups`. `coefficients` and `roots` are in the coordinates that `anchors` shift to.

    Weights are as given, not scaled to mean 1. `gaps` marks the columns, among `names`, that cost a group rows.
    """

    design: Design
    names: Sequence[str]
    groups: Indices
    counts: Indices
    dropped: Indices
    gaps: Mask
    anchors: Matrix
    coefficients: Matrix
    estimates: Matrix
    roots: Matrix
    totals: Matrix
    conditions: Vector
    steps: Indices
    optimality: Vector


def is_supported(estimator: Estimator) -> bool:
    """Whether the request is for least squares with classical inference, and no more."""
    spec = estimator.spec
    ordinary = type(estimator) is LeastSquares and spec.method in ("auto", "normal")
    return ordinary and spec.error_kind in (None, "classical") and SUPPORTED.issuperset(spec.given)


def fit_batch(source: Source, outline: Outline, reading: Reading, members: Members) -> Batch | None:
    """None if the groups cannot share a design, or it is too large."""
    design, count = _shared_design(source, outline, reading), len(members.membership.sizes)
    if design is None or (width := len(design.names)) > WIDEST:
        return None
    if 8 * (numbers := COPIES * count * (width + 1) ** 2) > current_run().limits.max_memory_bytes:
        return None
    require_memory(numbers, "the groups' sums")
    passes = Passes(design, Reading(weighting=reading.weighting, lenient=True), members.membership, list(members.read))
    with np.errstate(all="ignore"):
        return _solve(source, passes, members, strict=reading.missing == "error")


def _shared_design(source: Source, outline: Outline, reading: Reading) -> Design | None:
    """Knots and scalings differ between groups. Levels may too, but a group that lacks one turns out singular."""
    try:
        design = train(source, outline, replace(reading, missing="drop", lenient=True), shifted=False).design
    except Interrupted:
        raise
    except RegressdError:
        return None  # The single fits find which groups are at fault.
    is_shared = all(lesson.startswith("levels of ") for lesson in design.learned)
    return design if is_shared and not design.layout.cancelling else None


def _solve(source: Source, passes: Passes, members: Members, strict: bool) -> Batch:
    intercept, width = passes.design.intercept, len(passes.design.names)
    report_progress("factoring", 0.0)
    counts, anchors, sums = products = passes.products(source)
    complete, dropped, gaps = _completeness(source, members, passes.reading.weighting, counts)
    roots = _inverse_roots(sums[:, :-1, :-1])
    high, low = _times(roots, _times(roots.swapaxes(1, 2), sums[:, :-1, -1])), np.zeros((len(counts), width))
    high[:, 0] += anchors[:, width] * intercept
    conditions, sensitivities = _conditions(products, intercept)
    sound = (counts > width) & (counts == complete) & (sensitivities < WELL_CONDITIONED) & ~(strict & (dropped > 0))
    if (lossy := sound & (sensitivities**2 > WELL_CONDITIONED)).any():
        roots[lossy] @= _inverse_roots(passes.whitened_products(source, lossy, anchors, roots)[lossy])

    totals, steps, optimality = None, np.zeros(len(counts), int), np.zeros(len(counts))
    refining = sound
    for turn in range(MOST_STEPS):
        report_progress("refining", turn / MOST_STEPS)
        gradients = passes.gradients(source, refining, anchors, high, low)
        totals = gradients.totals if totals is None else np.where(refining[:, None], gradients.totals, totals)
        step = _times(roots.swapaxes(1, 2), gradients.high + gradients.low)
        accumulate(high.reshape(-1), low.reshape(-1), _times(roots, step).reshape(-1))
        optimality = np.where(refining, np.sqrt(np.square(step).sum(axis=1) / totals[:, SQUARES]), optimality)
        steps, sound = steps + refining, sound & _is_ordinary(totals, anchors)
        if not (refining := sound & ~(optimality <= TOLERANCE)).any():
            break
    assert totals is not None
    groups = np.flatnonzero(sound & ~refining)
    estimates = _unshifted(high, low, anchors)
    parts: list[Any] = [counts, dropped, gaps, anchors, high, estimates, roots, totals, conditions, steps, optimality]
    return Batch(passes.design, passes.names, groups, *(part[groups] for part in parts))


def _unshifted(high: Matrix, low: Matrix, shifts: Matrix) -> Matrix:
    """An intercept far from the data is a small difference of large products, so it takes both parts."""
    intercepts, lost = high[:, 0].copy(), low[:, 0].copy()
    for j in range(1, high.shape[1]):
        for part in multiply(high[:, j].copy(), low[:, j].copy(), -shifts[:, j]):
            accumulate(intercepts, lost, part)
    return np.column_stack([intercepts, high[:, 1:]])


def _times(matrices: Matrix, vectors: Matrix) -> Matrix:
    return np.ascontiguousarray(np.einsum("gij,gj->gi", matrices, vectors))


@kernel("f8[:, :, ::1](f8[:, :, :])")
def _inverse_roots(grams: Matrix) -> Matrix:
    """The inverse of each matrix's Cholesky factor, or NaN where it has none."""
    roots = np.zeros(grams.shape)
    for g in range(len(grams)):
        root = roots[g]
        for j in range(len(root)):
            pivot, root[j, j] = grams[g, j, j], 1.0
            for k in range(j):
                along = 0.0
                for i in range(k + 1):
                    along += root[i, k] * grams[g, i, j]
                for i in range(k + 1):
                    root[i, j] -= along * root[i, k]
                pivot -= along * along
            for i in range(j + 1):
                root[i, j] /= np.sqrt(pivot)
    return roots


def _conditions(products: Products, intercept: bool) -> tuple[Vector, Vector]:
    """As `Factor` defines them. The sensitivity is NaN where a term is tiny, huge or all but constant."""
    grams = products.sums[:, :-1, :-1]
    centred = Scatter.from_gram(grams).products[:, 1:, 1:] if intercept else grams
    if not centred.shape[1]:
        return np.ones(len(grams)), np.ones(len(grams))
    spreads, sizes = np.sqrt(centred.diagonal(0, 1, 2)), np.sqrt(grams.diagonal(0, 1, 2))
    rounding = np.abs(products.anchors[:, intercept:-2]) * sizes[:, :1]
    usable = (_in_range(spreads) & (spreads > NEARLY_CONSTANT * rounding)).all(axis=1)
    correlations = np.where(usable[:, None, None], centred / (spreads[:, :, None] * spreads[:, None, :]), 0.0)
    values = np.linalg.eigvalsh(correlations)
    conditions = np.sqrt(values[:, -1] / values[:, 0])
    return conditions, conditions * (sizes[:, intercept:] / spreads).max(axis=1)


def _in_range(sizes: Matrix) -> Mask:
    return (sizes > SMALLEST) & (sizes < LARGEST)


def _is_ordinary(sums: Matrix, anchors: Matrix) -> Mask:
    """Weights are positive, the response varies, its first value is no outlier, and the fit is not exact."""
    totals = totals_in(sums, anchors)
    size = totals.y.about_zero(totals.weight)
    ordinary = np.isfinite(totals.log_weights) & _in_range(totals.weight) & _in_range(np.sqrt(size))
    for moments in (totals.y, totals.target):
        ordinary &= totals.weight * moments.excess**2 < WELL_CONDITIONED * moments.squares
    return np.asarray(ordinary & (totals.squares > EXACT_FIT * size))


def _completeness(
    source: Source, members: Members, weighting: Weighting, counts: Indices
) -> tuple[Indices, Indices, Mask]:
    """Each group's complete and incomplete rows of some weight, and the columns in which it has gaps."""
    if np.array_equal(counts, members.membership.sizes):
        return counts, np.zeros_like(counts), np.zeros((len(counts), len(members.read)), bool)
    complete, dropped, gaps = source.reduce(partial(_count_gaps, members, weighting), add, list(members.read))
    return complete, dropped, gaps > 0


def _count_gaps(members: Members, weighting: Weighting, table: Table) -> tuple[Indices, Indices, Indices]:
    codes, count = members.membership.codes(table), len(members.membership.sizes)
    weighty = weighting.of(table) != 0 if weighting.fields else np.ones(table.n_rows, bool)
    incomplete, gaps = np.zeros(table.n_rows, bool), []
    for column in members.columns(table).values():
        missing = column.missing()
        incomplete |= missing
        gaps.append(sizes_of(codes[missing], count))
    kept, dropped = (sizes_of(codes[weighty & rows], count) for rows in (~incomplete, incomplete))
    return kept, dropped, np.column_stack(gaps)
