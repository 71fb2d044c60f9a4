"""The cost over a grid of one or two coefficients, with the others held at the optimum."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ..base.arrays import Matrix, Vector
from ..base.errors import InvalidRequest, Notice, listing, shorten
from ..base.run import checkpoint, require_memory, require_within
from ..base.threads import map_in_threads, serial_blas
from ..data.block import Block
from ..data.frames import Data, as_source
from ..data.passes import CACHED_NUMBERS
from ..design.curve import Curve, values_at
from ..estimators.choose import estimator_for
from ..estimators.estimator import ROW_FIELDS, Estimator
from ..estimators.fit import Fit
from ..estimators.penalised import Penalised
from ..estimators.problem import Problem
from ..estimators.spec import FitSpec
from ..expression.evaluate import evaluate
from ..inference.notices import dropped_notice
from ..linalg.triangles import stack_triangles, triangle_of
from ..losses.squared import Squared
from ..model.model import Model
from ..optimize.factorisation import scaled_by_weights

Vary: TypeAlias = Mapping[str, Sequence[float] | None]

POINTS = 41
STANDARD_ERRORS = 4
_USED = ROW_FIELDS - {"panel"} | {"penalty", "method", "parameters", "start", "bounds", "sigma", "seed"}


@serial_blas
def surface(data: Data, formula: str = "y ~ .", *, vary: Vary, **options: Any) -> dict[str, Any]:
    """The reply of /v1/surface. `vary` gives each term its values, or None for a range about the optimum."""
    estimator = estimator_for(spec := FitSpec.of(formula=formula, **options))
    for name in [name for name in spec.given if name not in _USED][:1]:
        name = "include" if name in spec.include else name
        raise InvalidRequest(f"{name} has no effect on a surface, which is one fit's cost. Remove it.", field=name)
    if "bounds" not in estimator.fields:
        raise InvalidRequest(f"There is no surface for {estimator.noun}.", field="formula")
    problem = estimator.pose(source := estimator.prepared(as_source(data)))
    places, given = _axes_of(problem, vary)  # A faulty grid is refused before the fit, which may be long.
    fit = estimator.fitted(problem)
    solution, model, optimum = fit.solution, fit.model, fit.estimates[places] + 0.0
    chosen = _ranges(estimator, fit, places, optimum) if any(axis is None for axis in given) else []
    axes = [chosen[k] if axis is None else axis for k, axis in enumerate(given)]
    points = np.array(np.meshgrid(*axes, indexing="ij", copy=False)).reshape(len(axes), -1)
    grid = _Grid(model, places, optimum, points)
    with np.errstate(all="ignore"):
        cost = _mean_loss(fit, grid) + _penalty(estimator, fit, grid)
    rows, warnings = problem.rows, list(solution.warnings)
    if dropped := problem.n_dropped:
        warnings.insert(0, dropped_notice(dropped, rows.n, rows.census.gaps))
    if undefined := int(np.count_nonzero(is_null := ~np.isfinite(cost))):
        cost[is_null] = np.nan
        detail = f"The cost is undefined or too large to hold at {undefined:,} of {len(cost):,} points, which are null."
        warnings.append(Notice("undefined_cost", detail))
    return {
        "axes": dict(zip(vary, axes, strict=True)),
        "cost": cost.reshape([len(axis) for axis in axes]),
        "optimum": dict(zip(vary, optimum.tolist(), strict=True)),
        "minimum": solution.objective,
        "warnings": [notice.to_dict() for notice in (*source.notices, *warnings)],
    }


def _axes_of(problem: Problem, vary: Vary) -> tuple[list[int], list[Vector | None]]:
    """The coefficients that vary, and the values given for each."""
    if not 1 <= len(vary) <= 2:
        raise InvalidRequest(f"vary must name one term or two, not {len(vary)}.", field="vary")
    size = math.prod(POINTS if values is None else len(values) for values in vary.values())
    require_within("max_grid_points", size, "The number of grid points")
    places, axes = list[int](), [None if values is None else np.array(values, float) for values in vary.values()]
    for name, axis in zip(vary, axes, strict=True):
        if len(found := problem.positions(name, "vary")) > 1:
            parts = listing(problem.form.names[j] for j in found)
            raise InvalidRequest(f"{shorten(name)!r} has several coefficients. Vary one of {parts}.", field="vary")
        if found[0] in places:
            raise InvalidRequest(f"vary names {problem.form.names[found[0]]!r} twice.", field="vary")
        if axis is not None and not (axis.ndim == 1 and len(axis) and np.isfinite(axis).all()):
            raise InvalidRequest(f"Give {shorten(name)!r} a list of finite numbers, or null for a range.", field="vary")
        places += found
    return places, axes


def _ranges(estimator: Estimator, fit: Fit, places: list[int], optimum: Vector) -> list[Vector]:
    """Some standard errors to each side or, without those, as far as moves the fit by a few typical residuals."""
    problem, model, loss = fit.problem, fit.model, fit.loss
    rows, form = problem.rows, problem.form
    uncertainty = None if fit.is_perfect else estimator.classical(fit)
    errors = np.zeros(len(places)) if uncertainty is None else uncertainty.coefficient_errors(form)[places]
    shifts = 0.0 if fit.spec.parameters else problem.design.shift[places]

    def sizes(block: Block) -> tuple[float, Vector]:
        columns = form.jacobian(block, model.coefficients)[:, places] + shifts
        return len(block) * loss.unit(block, model.eta(block)), np.square(columns).sum(axis=0)

    unit, squares = rows.reduce(sizes)
    fallback = unit / rows.count / np.sqrt(np.where(squares > 0, squares / rows.count, 1.0))
    if fit.is_perfect:
        fallback = np.maximum(fallback, np.abs(optimum) / (2 * STANDARD_ERRORS))
    reach = np.maximum(STANDARD_ERRORS * np.where(errors > 0, errors, fallback), POINTS * np.spacing(np.abs(optimum)))
    lower, upper = (ends[places] for ends in problem.bounds(fit.spec.bounds))
    steps = np.linspace(-1, 1, POINTS)
    steps[POINTS // 2] = 0.0
    return [np.unique(np.clip(optimum[k] + reach[k] * steps, lower[k], upper[k])) for k in range(len(places))]


@dataclass(frozen=True)
class _Grid:
    """`points` has a row for each varied coefficient, in the caller's coordinates, and a column for each point."""

    model: Model
    places: list[int]
    optimum: Vector
    points: Matrix

    def columns(self, block: Block) -> Matrix:
        """Of a linear model: the varied terms without their shifts, one to a row."""
        return np.asarray(block.x.T[self.places] + self.model.design.shift[self.places, None])

    def triangle(self, block: Block) -> Matrix:
        residuals = block.y - self.model.eta(block)
        return triangle_of(scaled_by_weights(block, np.vstack([self.columns(block), residuals]).T))

    def costs(self, block: Block) -> Vector:
        """The cost of each point on these rows alone."""
        etas, step = self._etas(block), max(1, CACHED_NUMBERS // (4 * len(block)))

        def of(start: int) -> Vector:
            checkpoint()
            with np.errstate(all="ignore"):
                return self.model.loss.cost_in(block, etas(self.points[:, start : start + step]))

        return np.concatenate(list(map_in_threads(of, range(0, self.points.shape[1], step))))

    def _etas(self, block: Block) -> Callable[[Matrix], Matrix]:
        """From points to the model's value, with a row for each point."""
        if isinstance(form := self.model.form, Curve):
            return partial(self._along_curve, form, block)
        eta, columns = self.model.eta(block), self.columns(block)
        return lambda points: eta + (points.T - self.optimum) @ columns

    def _along_curve(self, curve: Curve, block: Block, points: Matrix) -> Matrix:
        values: list[Any] = self.model.coefficients.tolist()
        for place, row in zip(self.places, points, strict=True):
            values[place] = row[:, None]
        etas = evaluate(curve.node, values_at(curve.names, values, block.value_of))
        return np.broadcast_to(etas, (points.shape[1], len(block)))

    def totals(self, block: Block) -> Vector:
        return self.costs(block) * (len(block) if block.w is None else block.w.sum())


def _mean_loss(fit: Fit, grid: _Grid) -> Vector:
    rows = fit.model.in_full(fit.problem.rows)
    require_memory(16 * grid.points.shape[1], "the surface")
    if isinstance(fit.loss, Squared) and not fit.spec.parameters:
        # R of the varied columns and the residuals gives the sum of squares at any point.
        triangle = rows.reduce(grid.triangle, stack_triangles)
        residuals = triangle[:, :-1] @ (grid.points - grid.optimum[:, None])
        residuals -= triangle[:, -1:]
        return np.asarray(np.einsum("ij,ij->j", residuals, residuals) / rows.count)
    if fit.loss.per_row:
        return rows.reduce(grid.totals) / rows.count
    return grid.costs(rows.whole("a surface of a whole cost"))


def _penalty(estimator: Estimator, fit: Fit, grid: _Grid) -> Vector | float:
    """Shifting changes only the intercept, which is never penalised."""
    if not isinstance(estimator, Penalised):
        return 0.0
    regulariser, held = estimator.regulariser(fit), fit.solution.coefficients.copy()
    held[grid.places] = 0.0
    varied = regulariser.on(np.asarray(grid.places)).cost(grid.points.T)
    return np.asarray(regulariser.cost(held) + varied)
