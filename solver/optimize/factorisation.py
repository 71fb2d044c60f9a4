"""The inverse square root of XᵀWX, by the fastest route that keeps its digits, and the design's rank.

Cholesky on the Gram matrix loses twice as many digits as the condition number has. A second pass on
the nearly orthogonal columns wins them back (Yamamoto, Nakatsukasa, Yanagisawa and Fukaya, 2015,
"Roundoff error analysis of the CholeskyQR2 algorithm"). Past its reach, the blocks' QR factors are
stacked and factored again (Demmel, Grigori, Hoemmen and Langou, 2012, "Communication-optimal parallel
and sequential QR and LU factorizations").
"""

import math
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy.linalg import blas, lapack

from ..base.arrays import EPSILON, TINY, Indices, Matrix, Vector
from ..base.run import checkpoint, require_memory
from ..base.threads import CORES
from ..data.block import Block
from ..data.passes import block_height
from ..data.rows import Rows, is_small
from ..linalg.moments import Scatter
from ..linalg.triangles import cholesky_pair, stack_triangles, triangle_of
from .coded_triangle import LEVEL_NOISE, coded_triangle
from .solution import ESTIMABLE, Redundancy
from .whitening import Whitening

WELL_CONDITIONED = 1e3  # The Gram matrix alone still gives the standard errors 10 digits.
CHOLESKY_REACH = 1e6  # The Gram matrix keeps four digits, from which refinement regains the rest.
# The loss of digits, as a factor, beyond which `cholesky_qr2` makes its pass. On small data the pass is nearly free.
TOLERATED_LOSS = {"small": 100, "normal": WELL_CONDITIONED**2, "qr": 1e8}
NEARLY_DETERMINED = 1e-5  # The share of a column's length that is left once earlier columns are projected out.
WIDEST_FOR_CUBIC_WORK = 100  # For an SVD, or a product of matrices in double-double arithmetic.
# A column is redundant if rounding could explain what is left of it. The allowance, in units of the last
# place, covers the factorisation's own error and values that were saved with 15 digits.
ROUNDING_ALLOWANCE = 24 * EPSILON


@dataclass(frozen=True)
class Factor:
    """X·root has orthonormal columns under the weights. Redundant columns have rows of zeros in `root`.

    `triangle` is R in X = QR, with a column for each of the design's. `condition` is that of the kept
    columns once centred and scaled, and `sensitivity` is the same for the columns as they are stored.
    `start` solves least squares to the factorisation's own accuracy.
    """

    route: str
    triangle: Matrix
    root: Matrix
    kept: Indices
    redundancy: Redundancy | None
    condition: float
    sensitivity: float
    start: Vector

    @property
    def needs_low(self) -> bool:
        """Whether predictions would lose digits without those of the coefficients beyond a double."""
        return self.sensitivity > 10 * WELL_CONDITIONED

    def suits_codes(self, rows: Rows) -> bool:
        """Whether codes may stay as they are when the other columns are whitened. Slopes may be the ill ones."""
        return not (self.needs_low and rows.has_slopes)

    @property
    def partners(self) -> Indices:
        """The kept columns that take part in making a redundant one."""
        assert self.redundancy is not None
        lengths = np.hypot.reduce(self.triangle, axis=0, initial=0.0)
        shares = np.abs(self.redundancy.combinations) * lengths[self.kept, None]
        # A column of mere noise is far shorter than its scale, and has no partners.
        least = ESTIMABLE * np.maximum(lengths[self.redundancy.columns], self.redundancy.scales)
        return np.extract((shares > least).any(axis=1), self.kept)

    def spreads(self, rows: Rows) -> Vector:
        """Each column's standard deviation or, without an intercept, its root mean square."""
        return np.asarray(np.linalg.norm(self.triangle[rows.intercept :], axis=0) / math.sqrt(rows.count))

    def nearly_redundant(self, intercept: bool) -> Indices:
        """The kept columns of which the earlier ones leave the smallest share."""
        centred = self.triangle[intercept:, self.kept[intercept:]]
        shares = np.abs(centred.diagonal()) / np.hypot.reduce(centred, axis=0)
        return np.extract(
            shares <= max(shares.min(), min(NEARLY_DETERMINED, 100 * shares.min())), self.kept[intercept:]
        )


def scaled_by_weights(block: Block, columns: Matrix) -> Matrix:
    return columns if block.w is None else columns * np.sqrt(block.w)[:, None]


def factorise(rows: Rows, route: str = "auto", ridge: Vector | None = None) -> Factor:
    """`route` "qr" skips the attempt at Cholesky. `root` has all its digits only after `cholesky_qr2`.

    `ridge` is added to the diagonal of XᵀWX, as if by a further row for each column. It must be 0 for an intercept.
    """
    height = rows.width + 1 if ridge is not None else min(rows.most_rows, rows.width + 1)
    require_memory((6 + 4 * CORES) * height * rows.width, f"factoring {rows.width:,} terms")
    anchor = rows.anchor if rows.intercept else 0.0
    if route != "qr" and height >= rows.width:
        sums = rows.reduce(lambda block: block.cross_products(block.w, block.weighted(block.target - anchor)))
        if (factor := _by_cholesky(rows, *sums, anchor, ridge)) is not None:
            return factor
        if rows.is_sparse and np.isfinite(sums[0]).all():
            return _by_qr(rows, coded_triangle(rows, sums[0], anchor), anchor, ridge, LEVEL_NOISE)

    def of_run(block: Block) -> Matrix:
        return triangle_of(scaled_by_weights(block, np.vstack([block.x.T, block.target - anchor]).T))

    def of_block(block: Block) -> Matrix:
        """QR reads its rows many times, so it takes them in runs that stay in the cache."""
        step = block_height(block.width)
        return reduce(stack_triangles, (of_run(block.take(slice(k, k + step))) for k in range(0, len(block), step)))

    return _by_qr(rows, rows.reduce(of_block, stack_triangles), anchor, ridge)


def factor_of_scatter(rows: Rows, scatter: Scatter, columns: Indices, ridge: Vector | None = None) -> Factor | None:
    """By Cholesky with no pass over `rows`, which have these `columns` of the scatter. None if it is out of reach."""
    origin = np.zeros(len(scatter.products))
    origin[-1] = anchor = float(scatter.means[-1]) if rows.intercept else 0.0
    sums = scatter.about(origin)[columns]
    return _by_cholesky(rows, sums[:, columns], sums[:, -1], anchor, ridge)


def _by_cholesky(rows: Rows, squares: Matrix, products: Vector, anchor: float, ridge: Vector | None) -> Factor | None:
    """From XᵀWX, and XᵀW times the target less `anchor`."""
    squares = squares if ridge is None else squares + np.diag(ridge)
    if (pair := cholesky_pair(squares)) is None:
        return None
    (triangle, root), norms = pair, np.sqrt(squares.diagonal())
    if not (_noise(rows, norms) @ np.abs(root)).max(initial=0) < 0.5:  # Only QR can tell if a column is redundant.
        return None
    condition, sensitivity = _conditions(triangle, root, norms, rows.intercept)
    if not sensitivity < CHOLESKY_REACH:
        return None
    start = root @ (products @ root)
    start[:1] += anchor
    return Factor("normal", triangle, root, np.arange(rows.width), None, condition, sensitivity, start)


def _by_qr(rows: Rows, augmented: Matrix, anchor: float, ridge: Vector | None, level_noise: float = 0.0) -> Factor:
    """From the triangle of the design and then the target less `anchor`."""
    if ridge is not None:  # Its rows go first, or reflecting a large penalty would wipe out the data's digits.
        augmented = stack_triangles(np.eye(rows.width, rows.width + 1) * np.sqrt(ridge)[:, None], augmented)
    norms = np.hypot.reduce(augmented[:, :-1], axis=0)
    noise = _noise(rows, norms)
    if level_noise:
        noise += level_noise * norms * ~np.isin(np.arange(rows.width), rows.dense_places)
    kept, inverse = _keep_independent(augmented, noise)
    triangle, root = augmented[: len(kept), :-1], np.zeros((rows.width, len(kept)))
    root[kept] = inverse
    redundant = np.setdiff1d(np.arange(rows.width), kept)
    # A column that is all rounding error takes its scale from the values that were rounded.
    scales = np.maximum(norms, noise / math.sqrt(EPSILON))[redundant] / math.sqrt(rows.count)
    redundancy = Redundancy(redundant, inverse @ triangle[:, redundant], scales) if len(redundant) else None
    conditions = _conditions(triangle[:, kept], inverse, norms[kept], rows.intercept)
    start = root @ augmented[: len(kept), -1]
    start[:1] += anchor
    return Factor("qr", triangle, root, kept, redundancy, *conditions, start)


def _noise(rows: Rows, norms: Vector) -> Vector:
    """The length of the error that rounding may have left in each column."""
    return ROUNDING_ALLOWANCE * (norms if rows.rounding is None else norms + rows.rounding * math.sqrt(rows.count))


def _keep_independent(augmented: Matrix, noise: Vector) -> tuple[Indices, Matrix]:
    """Take the columns in order, passing over each that the earlier ones explain, as R's `lm` does.

    Rotates `augmented` so that the kept columns form a triangle, and returns them with its inverse.
    """
    height = len(augmented)
    inverse, kept = np.zeros((height, height), order="F"), np.zeros(height, int)
    rank = 0
    for j in range(len(noise)):
        checkpoint()
        rest = augmented[rank : j + 1, j]
        length = float(blas.dnrm2(rest)) if len(rest) else 0.0
        combination = inverse[:rank, :rank] @ augmented[:rank, j]
        if not length > noise[j] + np.abs(combination) @ noise[kept[:rank]]:
            rest[:] = 0.0
            continue
        if len(rest) > 1:
            reflector = rest / length
            reflector[0] += math.copysign(1.0, reflector[0])
            part = augmented[rank : j + 1, j:]
            part -= np.outer(reflector, reflector @ part / abs(reflector[0]))
            rest[1:] = 0.0
        inverse[:rank, rank], inverse[rank, rank], kept[rank] = -combination / rest[0], 1 / rest[0], j
        rank += 1
    return kept[:rank], inverse[:rank, :rank]


def _conditions(triangle: Matrix, inverse: Matrix, norms: Vector, intercept: bool) -> tuple[float, float]:
    # Without the intercept's row and column, the triangle is that of the centred columns.
    centred, inverse = triangle[intercept:, intercept:], inverse[intercept:, intercept:]
    if not len(centred):
        return 1.0, 1.0
    spreads = np.sqrt(np.square(centred / norms[intercept:]).sum(axis=0))
    scales = spreads * norms[intercept:]
    if len(centred) <= WIDEST_FOR_CUBIC_WORK:
        values = lapack.dgesvd(centred / scales, compute_uv=False)[1]
        condition = float(values[0] / max(values[-1], TINY))
    else:
        condition = _largest_singular_value(centred / scales) * _largest_singular_value(inverse * scales[:, None])
    return condition, condition / float(spreads.min())


def _largest_singular_value(matrix: Matrix) -> float:
    """By power iteration: right to a few per cent, for far less than an SVD costs."""
    vector = np.random.default_rng(0).normal(size=len(matrix))
    for _ in range(16):
        vector = (matrix @ (vector / np.linalg.norm(vector))) @ matrix
    return math.sqrt(np.linalg.norm(vector))


def cholesky_qr2(rows: Rows, factor: Factor) -> Factor:
    """The factor with the digits that its condition cost it restored, by one more pass if it needs one."""
    small = is_small(rows.most_rows, rows.width)
    lost = factor.sensitivity ** (2 if factor.route == "normal" else 1)
    if lost <= TOLERATED_LOSS["small" if small else factor.route]:
        return factor
    exact = factor.route == "qr" or (
        small and rows.width <= WIDEST_FOR_CUBIC_WORK and lost > TOLERATED_LOSS["small"] ** 2
    )
    keep_codes = rows.is_sparse and not exact and factor.suits_codes(rows)
    whiten = Whitening.of(rows, factor.root, factor.kept, exact, keep_codes)
    squares = (rows.exact() if exact else rows).reduce(lambda block: whiten(block).gram(block.w))
    if len(whiten.changed) < len(factor.kept):
        rest = np.linalg.solve(whiten.basis[factor.kept], factor.root[factor.kept])
        squares = rest.T @ squares @ rest
    correction = lapack.dpotrf(squares)[0]
    return replace(factor, root=factor.root @ lapack.dtrtri(correction)[0], triangle=correction @ factor.triangle)
