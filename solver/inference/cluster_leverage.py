"""The scores of `hc2` and `hc3` under clustering, for large categories.

Each cluster's scores are multiplied by a negative power of I − H, where H is its own block of the hat matrix (Bell and
McCaffrey, 2002, "Bias reduction in standard errors for linear regression with multi-stage samples"). A block may have
thousands of rows and levels, so none is formed: Lanczos's method needs only products with them all at once.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg, sparse

from ..base.arrays import Indices, Matrix, Vector
from ..base.compiled import kernel
from ..base.errors import NotConverged, shorten
from ..base.run import checkpoint, require_memory
from ..data.codes import numbered
from ..data.table import Column, spell
from ..estimators.coded import found_in
from ..estimators.fit import Fit, Whitened
from ..estimators.level_errors import level_covariance
from .sandwich import ALONE, FULL_LEVERAGE, POWERS, checked_leverages, undefined_errors

MOST_STEPS = 500
# Lanczos's residuals, beside its start. A random start has about 1/√n of its length along any one direction.
SCORE_RESIDUAL, PROBE_RESIDUAL = 1e-10, 1e-3


def cluster_scores(fit: Fit, found: Whitened, kind: str) -> Vector:
    """The rows' scores, such that each cluster's sum of them times the design is its adjusted score."""
    labels = found_in(fit).within.coded.block.columns[fit.spec.cluster[0]]
    spread, roots = _within_clusters(fit, found.columns, labels), np.sqrt(checked_leverages(found.curvatures, kind))

    def lanczos(start: Vector, tolerance: float) -> tuple[Vector, Matrix, Matrix]:
        leverages, axes, basis = _lanczos(lambda vector: roots * spread(roots * vector), start, tolerance)
        if leverages[-1] > FULL_LEVERAGE:
            label = labels.label(labels.values[np.abs(axes[:, -1] @ basis).argmax()])
            raise undefined_errors(kind, f"the cluster {shorten(spell(label))!r}{ALONE}")
        return leverages, axes, basis

    # Residuals have no part along a direction of full leverage, so it takes a random start to find one.
    lanczos(np.random.default_rng(0).standard_normal(len(roots)), PROBE_RESIDUAL / math.sqrt(len(roots)))
    # This form of the power serves rows without curvature too: it is 1 + h·gain(h).
    unit = float(np.abs(found.scores).max()) or 1.0
    if not (start := roots * spread(found.scores / unit)).any():
        return found.scores
    leverages, axes, basis = lanczos(start, SCORE_RESIDUAL)
    left = 1 - leverages
    gains = 1 / left if POWERS[kind] == 1 else 1 / (left + np.sqrt(left))
    return np.asarray(found.scores + unit * np.linalg.norm(start) * roots * (axes @ (gains * axes[0]) @ basis))


def _within_clusters(fit: Fit, whitened: Matrix, labels: Column) -> Callable[[Vector], Vector]:
    """The product with X·(XᵀWX)⁻¹·Xᵀ, less its entries between rows of different clusters."""
    clusters, n = numbered([labels]).codes, len(whitened)
    rows = found_in(fit).within.coded.design.rows(np.ones(n))
    # A cell is a level's part of a cluster. Sorting puts each cluster's cells together.
    size, owners = rows.shape[1], np.repeat(clusters.astype(int), np.diff(rows.indptr))
    keys, places = np.unique(owners * size + rows.indices, return_inverse=True)
    cells = sparse.csr_array((rows.data, places, rows.indptr), (n, len(keys)))
    starts, levels = np.searchsorted(keys, np.arange(clusters.max() + 2) * size), (keys % size).astype(np.uint32)
    dense, inverse = _adder(clusters, whitened), level_covariance(fit, 1 / fit.scale).matrix()
    diagonal = inverse.diagonal()[levels] if sparse.issparse(inverse) else None

    def times(vector: Vector) -> Vector:
        totals = cells.T @ vector
        effects = _block_products(inverse, starts, levels, totals) if diagonal is None else diagonal * totals
        return np.asarray(cells @ effects + dense.T @ (dense @ vector))

    return times


def _adder(clusters: Indices, columns: Matrix) -> Any:
    """It takes a vector to each cluster's sums of it times the `columns`."""
    n, width = columns.shape
    places = clusters[:, None].astype(int) * width + np.arange(width)
    shape = (int(clusters.max()) + 1) * width, n
    return sparse.csc_array((columns.ravel(), places.ravel(), np.arange(n + 1) * width), shape)


@kernel("f8[::1](M, i8[::1], u4[::1], V)", reorder=True)
def _block_products(matrix: Matrix, starts: Indices, levels: Indices, values: Vector) -> Vector:
    """Each cluster's `values` times the part of the `matrix` at its own `levels`."""
    result = np.empty(len(values))
    for g in range(len(starts) - 1):
        own, amounts = levels[starts[g] : starts[g + 1]], values[starts[g] : starts[g + 1]]
        for p in range(len(own)):
            row, total = matrix[own[p]], 0.0
            for q in range(len(own)):
                total += row[own[q]] * amounts[q]
            result[starts[g] + p] = total
    return result


def _lanczos(times: Callable[[Vector], Vector], start: Vector, tolerance: float) -> tuple[Vector, Matrix, Matrix]:
    """H's eigenvalues and eigenvectors in a Krylov basis, and that basis, whose first row is along `start`.

    It grows until it solves (I − H)·x = start, or holds a direction of full leverage.
    """
    basis, diagonal, beside = [start / np.linalg.norm(start)], list[float](), list[float]()
    for step in range(MOST_STEPS):
        checkpoint()
        require_memory(2 * (step + 1) * len(start), "the clusters' leverages")
        image = times(basis[-1]) - (beside[-1] * basis[-2] if step else 0.0)
        diagonal.append(float(image @ basis[-1]))
        image -= diagonal[-1] * basis[-1]
        values, axes = linalg.eigh_tridiagonal(diagonal, beside)
        beside.append(float(np.linalg.norm(image)))
        if values[-1] > FULL_LEVERAGE or beside[-1] * abs(axes[-1] @ (axes[0] / (1 - values))) <= tolerance:
            return values, axes, np.array(basis)
        basis.append(image / beside[-1])
    raise NotConverged('Some clusters all but determine a coefficient alone. Use "hc1".', field="std_errors")
