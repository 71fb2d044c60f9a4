"""From rows, random terms and smooths to the optimum of their criterion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import lapack

from ...base.arrays import EPSILON, Matrix, Vector
from ...base.run import require_memory
from ...data.block import Block
from ...data.rows import Rows
from ...linalg.sparse import SparseDesign
from ...losses.counts import NegativeBinomial
from ...losses.likelihood import Likelihood
from ...losses.loss import Loss
from ..newton.minimise import minimise
from ..regulariser import Regulariser
from .components import ZERO, Component, Root
from .coordinates import FixedCoordinates
from .laplace import Columns, Laplace, LaplaceMode, LossExpansion, scale_of
from .quadratic import Quadratic
from .scales import LEAST_COST, known_scale, normal_scale
from .search import SearchPoint, VarianceOptimum, minimum, rough_minimum
from .system import Gram, System

ROUNDING = 4 * EPSILON  # Residuals below this share of the response are its rounding.
PERFECT = 16  # A cost within so many times that of rounding is the solve's own error.
SMALLEST_START = 0.25  # A variance, in sampling variances.
LEAST_INFORMATION = EPSILON**0.25  # Its root, beside the mean level's. A level with none has a score of 0.
ROUGHLY = 0.05  # The tolerance for a start.
UNDETERMINED = 1e-5  # A curvature, beside those of the parameters alone, that is within the Hessian's error.
POISSON_FROM = 1e4  # A theta of so many times the mean count cannot be told from an infinite one.


@dataclass(frozen=True)
class Posterior:
    """The optimum, with the equations of all the columns under Fisher's weights.

    `dense_root` is a root of the dense spherical effects' covariance, over the `scale`. `eta` is there where the
    rows were held at once.
    """

    optimum: VarianceOptimum
    loss: Loss
    system: System
    effects: Vector
    dense_root: Matrix
    scale: float
    eta: Vector | None
    is_perfect: bool = False


def least_squares(
    rows: Rows, loss: Loss, frame: FixedCoordinates, sparse: SparseDesign | None, reml: bool, known: bool
) -> Posterior:
    """Without random effects it needs only sums, and so serves partitioned rows. With them, `rows` are one block."""
    mass, start = rows.mass, frame.basis @ frame.start

    def sums(block: Block) -> tuple[float, float, float, Vector, Vector]:
        weighted = block.weighted(misses := block.linear(start) - block.y)
        logs = block.n * math.log(mass)
        if block.w is not None or block.counts is not None:
            own = np.log(block.per_observation(block.weighted(np.ones(len(block)))))
            logs += float(own.sum() if block.counts is None else own @ block.counts)
        by_groups = np.zeros(0) if sparse is None else sparse.transposed_times(weighted)
        squares, size = float(weighted @ misses), float(block.weighted(block.y) @ block.y)
        return mass * squares, mass * size, logs, mass * by_groups, mass * block.transposed_times(weighted)

    squares, size, log_weights, by_groups, by_columns = rows.reduce(sums) if sparse is None else sums(rows.whole())
    gram = Gram(None, np.zeros((len(frame.start), 0)), mass * frame.triangle.T @ frame.triangle)
    if sparse is not None:
        block = rows.whole()
        weights = None if block.w is None and mass == 1 else block.weighted(np.full(len(block), mass))
        gram = Gram(sparse.gram(weights), frame.basis.T @ sparse.transposed_times(block.x, weights).T, gram.corner)
    scaling = partial(normal_scale, rows.n, log_weights)
    if known:
        scaling = partial(known_scale, (log_weights - rows.n * math.log(math.tau)) / 2)
    base, slopes = np.append(np.zeros(gram.size), frame.start), np.append(by_groups, by_columns @ frame.basis)
    integrated, floor = len(frame.start) if reml else frame.penalised, ROUNDING**2 * size + LEAST_COST
    components = _components(gram, frame)
    criterion = Quadratic(components, integrated, scaling, gram, base, slopes, squares / 2, floor)
    place = SearchPoint(_first_roots(criterion, rows.n), np.zeros(0))
    found = minimum(criterion, place, np.full(len(place.point), np.inf))
    mode, eta = found.mode, None
    if sparse is not None:
        eta = sparse.residuals(block.linear(frame.basis @ mode.effects[gram.size :]), -mode.effects[: gram.size])
    is_perfect = not known and mode.cost < PERFECT * floor
    return Posterior(found, loss, mode.system, mode.effects, mode.system.dense_root, mode.scale, eta, is_perfect)


@np.errstate(all="ignore")  # Trial points overflow as a matter of course, and are then passed over.
def likelihood(
    rows: Rows, loss: Likelihood, frame: FixedCoordinates, sparse: SparseDesign | None, reml: bool, names: Sequence[str]
) -> Posterior:
    """`rows` are one block, and `names` are those of the `frame`'s free columns."""
    require_memory(rows.count * (4 * len(frame.start) + 40), "random effects and smooths under a likelihood")
    start, block = _without_effects(rows, loss, frame, names), rows.counted(as_given=True).whole()
    block = block.with_design((frame.basis.T @ block.x.T).T, block.offset)
    columns, dense = Columns(sparse, block.x), np.append(np.zeros(frame.penalised), start)
    integrated = len(dense) if reml and frame.curves else frame.penalised
    rough = LossExpansion.of(loss, block, block.linear(dense))
    gram = columns.gram(block.weighted(loss.scores(block, rough.eta)[1]))
    base = np.append(np.zeros(columns.size), dense)
    slopes, scaling = columns.transposed_times(rough.slopes), scale_of(block, loss)
    model = Quadratic(_components(gram, frame), integrated, scaling, gram, base, slopes, rough.cost)
    roots, axes = _first_roots(model, block.n), np.eye(len(dense))
    if frame.curves:  # Steps on the quadratic model need no pass over the rows.
        place = SearchPoint(roots, np.zeros(0))
        place = rough_minimum(model, place, np.full(len(place.point), np.inf), ROUGHLY)[0]
        place = place._replace(roots=[_away_from_zero(e.component, e.in_units @ e.in_units.T) for e in place.roots])
    else:
        # Contrasts within groups may be known far better than those between them. Differences must not mix the two.
        axes = np.linalg.eigh(System(gram, roots, 0).bordered.complement).eigenvectors
        place = SearchPoint(roots, start @ axes)
    found, upper = None, np.full(len(place.point), np.inf)
    if isinstance(loss, NegativeBinomial) and loss.theta is None:
        mean = float(block.weighted(block.y).sum()) / block.weight
        highest = math.log(POISSON_FROM * max(mean, 1.0))
        with_theta = SearchPoint(place.roots, np.append(place.further, math.log(1 + mean) / 2))
        found = minimum(Laplace(block, loss, columns, model, axes), with_theta, np.append(upper, highest))
        found = found if found.mode.point[-1] < highest - 1 else None
    return _posterior(found or minimum(Laplace(block, loss, columns, model, axes), place, upper))


def _without_effects(rows: Rows, loss: Likelihood, frame: FixedCoordinates, names: Sequence[str]) -> Vector:
    """The free coordinates' own fit. No penalty holds them, so if it has no minimum, neither has the whole."""
    free, block = frame.free, rows.whole()
    if frame.curves:
        block = block.with_design((frame.free_directions.T @ block.x.T).T, block.offset)
        rows = Rows.of(block, rows.intercept)
    coefficients = minimise(rows, loss, names, Regulariser.none(rows.width)).coefficients
    return np.asarray(free.triangle @ coefficients / math.sqrt(rows.count))


def _posterior(found: VarianceOptimum) -> Posterior:
    mode = found.mode
    assert isinstance(mode, LaplaceMode)
    criterion, loss, block = mode.criterion, mode.rows.loss, mode.criterion.block
    system, criterion.best = mode.system, None  # Otherwise the two would keep each other's rows in memory.
    if not (criterion.has_smooths and loss.is_canonical):
        system = mode.whole(block.weighted(loss.scores(block, mode.rows.eta)[1]))
    root, effects = system.dense_root, mode.effects
    if not criterion.has_smooths:  # As in lme4, the coefficients' errors allow for those of the variances.
        hessian, fixed = found.hessian, criterion.fixed
        others = np.delete(np.arange(len(hessian)), fixed)
        shared = hessian[fixed, others] @ covariance_root(hessian[np.ix_(others, others)])
        triangle, failed = lapack.dpotrf(hessian[fixed, fixed] - shared @ shared.T)
        root = root if failed else criterion.axes @ lapack.dtrtri(triangle)[0]
        effects = np.append(effects, criterion.axes @ mode.point[fixed])
    return Posterior(found, loss, system, effects, root, mode.scale, mode.rows.eta)


def covariance_root(hessian: Matrix) -> Matrix:
    """A root of the parameters' covariance, with a column for each direction that the data determines."""
    sizes = np.sqrt(np.maximum(hessian.diagonal(), 1.0))
    values, axes = np.linalg.eigh(hessian / sizes / sizes[:, None])
    return np.asarray(axes[:, values > UNDETERMINED] / np.sqrt(values[values > UNDETERMINED]) / sizes[:, None])


def _components(gram: Gram, frame: FixedCoordinates) -> list[Component]:
    found = []
    if gram.cells is not None:
        design = gram.cells.design
        for b, places in enumerate(design.split(np.arange(design.size, dtype=float))):
            information = gram.pairs[b, b].mean(axis=0)
            sizes = np.sqrt(information.diagonal())
            values, axes = np.linalg.eigh(information / sizes / sizes[:, None])
            unit = (axes / np.sqrt(np.maximum(values, EPSILON))) @ axes.T / sizes[:, None]
            found.append(Component(slice(int(places[0, 0]), int(places[-1, -1]) + 1), unit, np.eye(len(unit))))
    for curves in frame.curves:
        information = float(gram.corner.diagonal()[curves.span].max()) or 1.0
        span = slice(gram.size + curves.span.start, gram.size + curves.span.stop)
        # A straight smooth keeps a trace of its curves, so that its covariance has no holes.
        found.append(Component(span, np.array([[information**-0.5]]), np.eye(1), ZERO / 10))
    return found


def _first_roots(model: Quadratic, n: int) -> list[Root]:
    """For random terms, the method of moments on each level's score. A smooth starts with half its freedom."""
    gram, scores, roots = model.gram, [], []
    for b, component in enumerate(model.components):
        if (b, b) in gram.pairs:
            own = np.sqrt(np.tensordot(component.unit[:, None] * component.unit, gram.pairs[b, b], ((0, 1), (1, 2))))
            scores.append(component.unit.T @ component.of(model.slopes) / np.maximum(own, LEAST_INFORMATION))
    scale = 1.0
    if math.isfinite(model.scaling(1.0, 0).df):
        largest = max(scores, key=lambda each: float(np.square(each).sum()), default=np.zeros(0))
        left = max(2 * model.cost - float(np.square(largest).sum()), model.cost / 50) + model.floor
        scale = left / max(n - largest.size, n / 4)
    for component, own in zip(model.components, scores, strict=False):
        roots.append(_away_from_zero(component, own @ own.T / (scale * component.levels) - np.eye(component.q)))
    for component in model.components[len(scores) :]:
        middle = np.median(gram.corner.diagonal()[component.span.start - gram.size : component.span.stop - gram.size])
        roots.append(component.at(np.eye(1) / max(math.sqrt(middle) * component.unit[0, 0], ZERO)))
    return roots


def _away_from_zero(component: Component, covariance: Matrix) -> Root:
    """The search could not leave a variance of exactly 0."""
    variances, axes = np.linalg.eigh(covariance)
    return component.at(axes * np.sqrt(np.maximum(variances, SMALLEST_START)))
