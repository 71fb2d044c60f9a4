"""Laplace's approximation to a likelihood's integral over the effects, with its gradient.

With random effects alone it is lme4's: the fixed coefficients are searched along with the variances, and the
determinant has Fisher's weights. With smooths it is mgcv's, from Wood (2011), "Fast stable restricted maximum
likelihood and marginal likelihood estimation of semiparametric generalized linear models".
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import linalg, special

from ...base.arrays import EPSILON, Matrix, Vector
from ...base.errors import NotConverged
from ...base.run import checkpoint
from ...data.block import Block
from ...linalg import products
from ...linalg.sparse import SparseDesign
from ...losses.binary import Logistic
from ...losses.counts import NegativeBinomial
from ...losses.families import GammaFamily, TweedieFamily
from ...losses.likelihood import Likelihood
from .components import Component, roots_at, times_l
from .quadratic import Mode, Quadratic
from .scales import Scale, gamma_scale, known_scale, normal_scale, tweedie_scale
from .system import Gram, System

MOST_STEPS, MOST_HALVINGS = 60, 30
CONVERGED = 1e-10  # A step in eta, in its units, that is too short to be felt in the determinant's slope.
NEARLY_CONVERGED = 1e-6  # Steps that stop shrinking below this are rounding.
NO_RISE = 1e3 * EPSILON  # A cost that rises by this share has changed only by the rounding of its sum.
# Central differences over this step give a row's third derivative to ten digits, where the link has no formula.
DIFFERENCE = 1e-5
SMOOTH_DENSITY = 1.1  # Below this power, Tweedie's density is a row of spikes and has many likely dispersions.


@dataclass(frozen=True)
class Columns:
    """M = [Z X]."""

    sparse: SparseDesign | None
    x: Matrix

    @property
    def size(self) -> int:
        return 0 if self.sparse is None else self.sparse.size

    def times(self, effects: Vector) -> Vector:
        if self.sparse is None:
            return products.times(self.x, effects)
        return self.sparse.beside(self.x, effects[self.size :], effects[: self.size])

    def transposed_times(self, values: Vector) -> Vector:
        dense = products.transposed_times(self.x, values)
        return dense if self.sparse is None else np.concatenate([self.sparse.transposed_times(values), dense])

    def gram(self, weights: Vector) -> Gram:
        corner = products.gram(self.x, weights)
        if self.sparse is None:
            return Gram(None, np.zeros((len(corner), 0)), corner)
        return Gram(self.sparse.gram(weights), self.sparse.transposed_times(self.x, weights).T, corner)


@dataclass(frozen=True)
class LossExpansion:
    """The loss about `eta`: its weighted sum, and each row's weighted slope and curvature."""

    loss: Likelihood
    eta: Vector
    cost: float
    slopes: Vector
    curvatures: Vector

    @classmethod
    def of(cls, loss: Likelihood, block: Block, eta: Vector) -> "LossExpansion":
        values, slopes, curvatures = map(block.weighted, loss.expansion(block, eta))
        return cls(loss, eta, float(values.sum()), slopes, curvatures)


class Laplace:
    """A point has the components' parameters, then any `fixed` coefficients, then the logarithm of any theta.

    `inner` are the columns whose effects are found for each point, by penalised iteratively reweighted least squares.
    """

    def __init__(self, block: Block, loss: Likelihood, columns: Columns, first: Quadratic, axes: Matrix) -> None:
        """`first` is the loss's model at a fit without penalised effects. The fixed coefficients are along `axes`."""
        self.block, self.loss, self.columns, self.components = block, loss, columns, first.components
        self.integrated, count = first.integrated, sum(component.count for component in self.components)
        self.has_smooths = any(component.span.stop > columns.size for component in self.components)
        self.inner = columns if self.has_smooths else replace(columns, x=columns.x[:, :0])
        self.fixed = slice(count, count + columns.x.shape[1] - self.inner.x.shape[1])
        self.offset = np.zeros(len(block)) if block.offset is None else block.offset
        self.unit = loss.unit(block, block.linear(first.base[columns.size :]))
        self._scaling, self._start = first.scaling, first.base[: columns.size + self.inner.x.shape[1]]
        self.axes = axes
        self.best: LaplaceMode | None = None

    def at(self, components: Sequence[Component], point: Vector) -> "LaplaceMode":
        loss, roots, offset = self.loss, roots_at(components, point), self.offset
        if len(point) > self.fixed.stop and isinstance(loss, NegativeBinomial):
            loss = replace(loss, theta=max(math.exp(point[-1]), EPSILON))
        if not self.has_smooths:
            offset = offset + products.times(self.columns.x, self.axes @ point[self.fixed])
        penalised = max(component.span.stop for component in self.components)

        def tried(spherical: Vector) -> tuple[float, Vector, LossExpansion]:
            checkpoint()
            rows = LossExpansion.of(loss, self.block, offset + self.inner.times(times_l(spherical, roots)))
            cost = rows.cost + float(spherical[:penalised] @ spherical[:penalised]) / 2
            return cost if math.isfinite(cost) else math.inf, spherical, rows

        first = self._start if self.best is None else self._model(self.best, offset).at(components, point).spherical
        cost, spherical, rows = tried(first)
        if self.best is not None and not cost < 2 * self.best.cost:
            cost, spherical, rows = min((cost, spherical, rows), tried(self._start), key=lambda found: found[0])
        previous = math.inf
        for _ in range(MOST_STEPS * math.isfinite(cost)):
            system = System(self.inner.gram(rows.curvatures), roots, self.integrated)
            step = system.step(slopes := self.inner.transposed_times(rows.slopes), spherical)
            changes = system.gram.times(moves := times_l(step, roots))
            length = math.sqrt(abs(moves @ changes) / rows.curvatures.sum()) / self.unit
            if length < CONVERGED or previous / 2 < length < NEARLY_CONVERGED:
                # The last step is felt only in the slopes, which large counts make steep.
                rows = replace(rows, slopes=rows.slopes + rows.curvatures * self.inner.times(moves))
                return self._mode(Mode(point, system, spherical + step, slopes + changes, cost, self._scaling), rows)
            for halvings in range(MOST_HALVINGS):
                if (trial := tried(spherical + step / 2**halvings))[0] <= cost * (1 + NO_RISE):
                    break
            else:
                break
            (cost, spherical, rows), previous = trial, length
        raise NotConverged("The effects did not settle.")

    def _model(self, known: "LaplaceMode", offset: Vector) -> Quadratic:
        """The loss about a `known` mode, under another offset. It predicts the next mode to second order."""
        model, rows = self.near(known), known.rows
        if not self.has_smooths:
            moved = offset + self.inner.times(known.effects) - rows.eta
            model = replace(model, slopes=model.slopes + self.inner.transposed_times(rows.curvatures * moved))
        return replace(model, scaling=partial(known_scale, 0.0))

    def _mode(self, mode: Mode, rows: LossExpansion) -> "LaplaceMode":
        system = mode.system
        if not (self.has_smooths or rows.loss.is_canonical):
            system = System(self.inner.gram(self.weights(rows.loss, rows.eta)), mode.roots, self.integrated)
        scaling = self._scaling if rows.loss is self.loss else scale_of(self.block, rows.loss)
        found = LaplaceMode(
            mode.point, system, mode.spherical, mode.slopes, mode.cost, scaling, self, mode.system, rows
        )
        if self.best is None or found.value < self.best.value:
            self.best = found
        return found

    def weights(self, loss: Likelihood, eta: Vector) -> Vector:
        """Those of the determinant."""
        return self.block.weighted((loss.derivatives if self.has_smooths else loss.scores)(self.block, eta)[1])

    def near(self, mode: Mode) -> Quadratic:
        assert isinstance(mode, LaplaceMode)
        cost, gram = mode.cost - mode.system.penalty(mode.spherical), mode.observed.gram
        return Quadratic(self.components, self.integrated, mode.scaling, gram, mode.effects, mode.slopes, cost)


@dataclass(frozen=True)
class LaplaceMode(Mode):
    """`system` is under the determinant's weights, and `observed` under the loss's own curvature."""

    criterion: Laplace
    observed: System
    rows: LossExpansion

    @property
    def precision(self) -> float:
        return max(super().precision, CONVERGED)

    @cached_property
    def _leverages(self) -> Vector:
        """Twice the determinant's derivative by each row's weight."""
        system, inner = self.system, self.criterion.inner
        loadings = times_l(system.integrated_loadings, self.roots)
        moves = (loadings[:, inner.size :] @ inner.x.T).T
        if inner.sparse is None:
            return np.asarray(np.einsum("ij,ij->i", moves, moves))
        moves = inner.sparse.residuals(moves, -loadings[:, : inner.size].T)
        own = system.sparse_inverse.scaled([root.factor.T for root in system.terms]).row_forms()
        return np.asarray(own + np.einsum("ij,ij->i", moves, moves))

    @cached_property
    def _adjoint(self) -> tuple[Vector, Vector, Vector]:
        """The weights move with eta, and so with the mode. One solve gives that part of every derivative.

        These are the solution, its move in eta, and the determinant's slope by eta once the mode has followed.
        """
        criterion, loss, eta = self.criterion, self.rows.loss, self.rows.eta
        if loss.is_canonical and loss.link in ("log", "logit"):
            third = self.rows.curvatures * (1.0 if loss.link == "log" else -np.tanh(eta / 2))
        else:
            step = DIFFERENCE * (1.0 if loss.link not in ("identity", "inverse") else np.abs(eta))
            third = (criterion.weights(loss, eta + step) - criterion.weights(loss, eta - step)) / (2 * step)
        by_eta = self._leverages * third / 2
        solution = self.observed.solve(times_l(criterion.inner.transposed_times(by_eta), self.roots, transposed=True))
        moves = criterion.inner.times(times_l(solution, self.roots))
        return solution, moves, by_eta - self.rows.curvatures * moves

    @cached_property
    def by_factors(self) -> list[Matrix]:
        solution, _, by_eta = self._adjoint
        slopes = self.slopes / self.scale + self.criterion.inner.transposed_times(by_eta)
        parts = (root.component for root in self.roots)
        return [
            trace + part.of(slopes) @ part.of(self.spherical).T - part.of(self.slopes) @ part.of(solution).T
            for trace, part in zip(self.system.traces(), parts, strict=True)
        ]

    @cached_property
    def gradient(self) -> Vector:
        criterion, parts = self.criterion, [super().gradient]
        if not criterion.has_smooths:
            parts.append(
                products.transposed_times(criterion.columns.x, self.rows.slopes + self._adjoint[2]) @ criterion.axes
            )
        if len(self.point) > criterion.fixed.stop:
            parts.append(np.array([self._by_theta()]))
        return np.concatenate(parts)

    @cached_property
    def _theta_scores(self) -> Vector:
        """Each row's slope of the log-likelihood by the logarithm of theta, before weighting."""
        y, theta = self.criterion.block.y, math.exp(self.point[-1])
        mean = self.rows.loss.link_function.linkinv(self.rows.eta)
        digammas = special.digamma(y + theta) - special.digamma(theta)
        return np.asarray(theta * (digammas - np.log1p(mean / theta) + (mean - y) / (theta + mean)))

    def _by_theta(self) -> float:
        criterion, loss, eta = self.criterion, self.rows.loss, self.rows.eta
        assert isinstance(loss, NegativeBinomial)

        def determinant(step: float) -> Vector:
            moved = replace(loss, theta=math.exp(self.point[-1] + step))
            slopes = criterion.block.weighted(moved.slope(criterion.block, eta))
            return self._leverages * criterion.weights(moved, eta) / 2 - self._adjoint[1] * slopes

        change = (determinant(DIFFERENCE) - determinant(-DIFFERENCE)) / (2 * DIFFERENCE)
        return float((change - criterion.block.weighted(self._theta_scores)).sum())

    def whole(self, weights: Vector) -> System:
        """The equations of all the columns."""
        return System(self.criterion.columns.gram(weights), self.roots, self.system.integrated)

    def information(self) -> Matrix:
        criterion, parts = self.criterion, [super().information()]
        if not criterion.has_smooths:
            parts.append(criterion.axes.T @ self.whole(self.rows.curvatures).bordered.complement @ criterion.axes)
        if len(self.point) > criterion.fixed.stop:
            # Toward Poisson's family the criterion flattens as exp(-log theta), whose curvature is its slope.
            parts.append(criterion.block.weighted(self._theta_scores**2).sum() + abs(self.gradient[-1]))
        return np.asarray(linalg.block_diag(*parts))


def scale_of(block: Block, loss: Likelihood) -> Scale:
    """The block's weights are R's prior weights, times any frequency."""
    counts = np.ones(len(block)) if block.counts is None else block.counts
    if isinstance(loss, Logistic):
        return partial(known_scale, 0.0)
    weights = block.weighted(np.ones(len(block))) / counts
    if isinstance(loss.family, GammaFamily):
        distinct, places = np.unique(weights, return_inverse=True)
        return partial(
            gamma_scale, distinct, np.bincount(places, counts).astype(float), float(counts @ np.log(block.y))
        )
    if isinstance(loss.family, TweedieFamily) and loss.family.power >= SMOOTH_DENSITY:
        above = block.y > 0
        return tweedie_scale(loss.family.power, block.y[above], weights[above], counts[above])
    if loss.quasi:  # The constant is mgcv's.
        return partial(normal_scale, block.n, float(counts @ np.log(math.tau * weights)))
    trials = loss.trials_in(block)
    saturated = loss.family.saturated(block.y, weights if trials is None else trials, 1.0)
    return partial(known_scale, float(block.weighted(saturated if trials is None else trials * saturated).sum()))
