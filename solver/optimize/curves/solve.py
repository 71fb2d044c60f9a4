"""A curve's fit: descend from the start if there is one, search, and choose among the optima."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...base.arrays import Vector
from ...base.errors import Notice, TooFewRows
from ...base.run import report_progress, require_within
from ...data.rows import Rows
from ...design.curve import Curve
from ...losses.loss import Loss
from ...losses.squared import Squared
from ..nonlinear.starts import hints_of
from ..solution import Solution
from . import search_any_loss, search_squares
from .choice import choose, not_converged, refuse_poles
from .descend_any_loss import CurveCost
from .descend_squares import finish
from .explorer import Explorer
from .labelling import mirror_images, mirror_notice, relabelled
from .optimum import CurveDescent, identification_notices, identified
from .squares import Squares
from .structure import separable


@dataclass(frozen=True)
class CurveProblem:
    """The bounds are in the order of the curve's parameters."""

    form: Curve
    rows: Rows
    loss: Loss
    lower: Vector
    upper: Vector

    def squares(self) -> Squares:
        """The same curve and rows under least squares, once they are checked."""
        require_within("max_parameters", len(self.form.names), "The number of parameters")
        if self.rows.count < (unknown := np.count_nonzero(self.lower < self.upper)):
            detail = f"{unknown} parameters need at least as many complete rows, and there are {self.rows.count}."
            raise TooFewRows(f"{detail} Add rows, or fix parameters with equal bounds.", field="data")
        if not isinstance(self.loss, Squared):
            self.rows.collect(self.loss.check)
        curve = separable(self.form)
        return Squares(curve, self.rows, curve.from_written(self.lower), curve.from_written(self.upper))


def solve_curve(problem: CurveProblem, given: Mapping[str, float], seed: int) -> Solution:
    """`given` holds starting values for any of the parameters."""
    squares, loss = problem.squares(), problem.loss
    hints = hints_of(given, squares.curve.names, squares.lower, squares.upper, "parameters")
    local, ends = _searched(explorer := Explorer.of(squares, hints, seed), loss)
    if squares.curve.singular.outputs and (lowest := min(ends, key=lambda end: end.cost, default=None)):

        def search(rows: Rows) -> list[CurveDescent]:
            return _searched(Explorer.of(replace(squares, rows=rows), lowest.point, seed), loss)[1]

        refuse_poles(explorer, lowest, search)
    best, notices = choose(explorer, local, ends)
    if not np.array_equal(labelled := relabelled(explorer, best.point), best.point):
        same = _descend(squares, loss, labelled)
        if same.converged and same.cost <= best.cost + best.noise:
            best = replace(same, iterations=best.iterations)
    if len(images := mirror_images(explorer, best.point)):
        notices.append(mirror_notice(squares.curve.names, best.point, images[0]))
    return _solution(squares, loss, best, notices)


def mirrored(problem: CurveProblem, coefficients: Vector, seed: int) -> list[Vector]:
    """The mirror images of a fit's coefficients."""
    squares = problem.squares()
    point = squares.curve.from_written(coefficients)
    return list(map(squares.curve.to_written, mirror_images(Explorer.of(squares, point, seed), point)))


def refit_curve(problem: CurveProblem, coefficients: Vector) -> Solution:
    """The optimum that `coefficients` lead down to, without a search: for rows much like those that gave them."""
    squares = problem.squares()
    if not (found := _descend(squares, problem.loss, squares.curve.from_written(coefficients))).converged:
        raise not_converged(squares.curve, found, np.zeros(len(coefficients), bool))
    return _solution(squares, problem.loss, found, [])


def _searched(explorer: Explorer, loss: Loss) -> tuple[CurveDescent | None, list[CurveDescent]]:
    """Where the start led if it was whole, and where all the descents ended."""
    report_progress("searching", 0.0)
    squares, start = explorer.squares, _completed(explorer.squares, explorer.hints)
    if isinstance(loss, Squared):
        local = None if start is None else finish(squares, explorer.head_start(start))
        return local, [*filter(None, [local]), *search_squares.rival_optima(explorer, local)]
    costs = CurveCost(squares, loss)
    local = None if start is None else costs.finish(start)
    ends = [*filter(None, [local]), *search_any_loss.rival_optima(explorer, costs, local)]
    return local, search_any_loss.comparable(costs, ends)


def _completed(squares: Squares, hints: Vector) -> Vector | None:
    """A whole start, if some values are given and the other parameters are fixed or can be solved for."""
    start = np.where(squares.lower == squares.upper, squares.lower, hints)
    if np.isnan(hints).all() or np.isnan(start[squares.curve.nonlinear]).any():
        return None
    return squares.project(start[None])[0][0] if np.isnan(start).any() else start


def _descend(squares: Squares, loss: Loss, start: Vector) -> CurveDescent:
    return finish(squares, start) if isinstance(loss, Squared) else CurveCost(squares, loss).finish(start)


def _solution(squares: Squares, loss: Loss, best: CurveDescent, notices: list[Notice]) -> Solution:
    curve, free = squares.curve, (squares.lower < best.point) & (best.point < squares.upper) & ~best.at_edge
    root, aliased, inert = identified(best, free)
    lengths, rank = np.hypot.reduce(root, axis=1), root.shape[1]
    usable = (lengths > 0) & np.isfinite(lengths)
    condition = float(np.linalg.cond(root[usable] / lengths[usable, None])) if usable.any() else 1.0
    return Solution(
        curve.to_written(best.point),
        best.loss,
        "levenberg_marquardt" if isinstance(loss, Squared) else "gauss_newton",
        best.iterations,
        CurveCost(squares, best.loss).cost(best.point, best.loss) if loss.needs_scale else float(best.cost),
        best.optimality,
        rank,
        None if best.caveats else curve.to_written(root),
        fixed=np.flatnonzero(curve.to_written(~free | aliased | inert)).tolist(),
        facts={"rank": rank, "condition_number": condition, "optimum": "best_found"},
        warnings=[*notices, *best.caveats, *identification_notices(curve.names, aliased, inert)],
    )
