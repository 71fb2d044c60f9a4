"""A curve's fit: descend from the start if there is one, search, and choose among the optima."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from solver.arrays import Mask, Vector
from solver.curves import least_squares, stand_ins
from solver.curves.any_loss import Costs
from solver.curves.finish import finish
from solver.curves.form import Curve, separated
from solver.curves.optimum import Identified, Optimum
from solver.curves.request import hints_of
from solver.curves.samples import pool_of
from solver.curves.search import SAMPLE_ROWS, Explorer
from solver.curves.squares import Squares
from solver.errors import InvalidRequest, NotConverged, NotFinite, Notice, RegressdError, TooFewRows, listing
from solver.losses.squared import Squared
from solver.problem import Problem, Solution
from solver.run import report_progress, require_within

FAR_OUT = 1e6  # Times the values that the data suggests.


def solve_curve(problem: Problem) -> Solution:
    spec, squares = problem.spec, _squares_of(problem)
    hints = hints_of(spec.start, squares.curve.names, squares.lower, squares.upper, "parameters")
    explorer = Explorer(squares, pool_of(squares.rows, spec.seed), hints, np.random.default_rng(spec.seed))
    report_progress("searching", 0.0)
    started = not np.isnan(hints).any()
    if isinstance(spec.loss, Squared):
        local = finish(squares, explorer.head_start(hints)) if started else None
        ends = [*filter(None, [local]), *least_squares.rival_optima(explorer, local)]
    else:
        costs = Costs(squares, spec.loss)
        local = costs.finish(hints) if started else None
        ends = [*filter(None, [local]), *stand_ins.rival_optima(explorer, costs, local)]
        ends = stand_ins.comparable(costs, ends)
    best, notices = _choose(problem, explorer, local, ends)
    if not np.array_equal(labelled := explorer.labelled(best.point), best.point):
        same = _descend(problem, squares, labelled)
        best = replace(same, steps=best.steps) if same.converged and same.cost <= best.cost + best.blur else best
    return _solution(problem, squares, best, notices)


def refit_curve(problem: Problem, coefficients: Vector) -> Solution:
    """The optimum that `coefficients` lead down to, without a search: for rows much like those that gave them."""
    squares = _squares_of(problem)
    found = _descend(problem, squares, coefficients[[problem.form.names.index(name) for name in squares.curve.names]])
    if not found.converged:
        raise _not_converged(problem, squares.curve.names, found, np.zeros(len(coefficients), bool))
    return _solution(problem, squares, found, [])


def _squares_of(problem: Problem) -> Squares:
    spec, form = problem.spec, problem.form
    assert isinstance(form, Curve)
    if spec.penalty is not None:
        detail = "A curve takes no penalty, as its parameters have no common scale. Use bounds to restrain them."
        raise InvalidRequest(detail, field="penalty")
    if spec.method not in ("auto", "minimize"):
        raise InvalidRequest(f'Method "{spec.method}" fits only linear models. Use "auto" for a curve.', field="method")
    require_within("max_parameters", len(form.names), "The number of parameters")
    rows, (lower, upper) = problem.rows.kept(), problem.bounds()
    if rows.count < (unknown := np.count_nonzero(lower < upper)):
        detail = f"{unknown} parameters need at least as many complete rows, and there are {rows.count}."
        raise TooFewRows(f"{detail} Add rows, or fix parameters with equal bounds.", field="data")
    if not isinstance(spec.loss, Squared):
        rows.collect(spec.loss.check)
    curve = separated(form)
    order = [form.names.index(name) for name in curve.names]
    return Squares(curve, rows, lower[order], upper[order])


def _descend(problem: Problem, squares: Squares, start: Vector) -> Optimum:
    loss = problem.spec.loss
    return finish(squares, start) if isinstance(loss, Squared) else Costs(squares, loss).finish(start)


def _choose(
    problem: Problem, explorer: Explorer, local: Optimum | None, ends: list[Optimum]
) -> tuple[Optimum, list[Notice]]:
    ends = [end for end in ends if end.cost < np.inf]
    if not ends:
        raise _nowhere_finite(explorer)
    lowest = min(ends, key=lambda end: end.cost)
    settled = [end for end in ends if end.converged and not _ran_off(explorer, end)]
    level = [end for end in settled if not any(other.is_clearly_below(end) for other in settled)]
    started = [end for end in level if local is not None and end.point is local.point]
    best = min(started or level, key=lambda end: end.cost, default=None)
    # A limit that is never reached still rules out an optimum that the data speaks clearly against.
    spare_rows = max(explorer.squares.rows.count - len(lowest.point), 1)
    if best is None or (not started and best.cost - best.blur > lowest.cost + abs(lowest.cost) * 10 / spare_rows):
        raise _not_converged(problem, explorer.squares.curve.names, lowest, _far_out(explorer, lowest))
    notices = []
    if local is not None and not started:
        outcome = f"led to a cost of {local.cost:.6g}" if local.cost < np.inf else "gave a curve that is not finite"
        detail = f"The start {outcome}. This fit, of cost {best.cost:.6g}, comes from a search instead."
        notices.append(Notice("start_abandoned", detail))
    if lowest.is_clearly_below(best):
        detail = (
            f"This is a local optimum, of cost {best.cost:.6g}. The cost falls to {lowest.cost:.6g} elsewhere, but "
            "reaches no minimum there. The curve may have more parameters than the data supports."
        )
        notices.append(Notice("lower_cost_in_the_limit", detail))
    return best, notices


def _ran_off(explorer: Explorer, end: Optimum) -> bool:
    """Whether only rounding ended the descent: parameters have merged, or huge terms cancel to their last digits."""
    curve = explorer.squares.curve
    terms = np.abs(end.triangle[:, : curve.n_linear] * end.point[: curve.n_linear]).sum()
    cancels = end.blur > 1e-3 * end.cost and terms > FAR_OUT * explorer.squares.response_length
    return bool(curve.nonlinear.any() and (cancels or not end.is_isolated) and _far_out(explorer, end).any())


@np.errstate(all="ignore")
def _far_out(explorer: Explorer, end: Optimum) -> Mask:
    """The parameters that have run off to sizes which nothing in the data suggests."""
    landscape = explorer.landscape(SAMPLE_ROWS[0])
    usual = np.quantile(np.abs(landscape.draw(200)), 0.75, axis=0)
    return np.asarray((np.abs(end.point) > FAR_OUT * np.fmax(usual, np.abs(explorer.hints))) & ~end.idle)


def _nowhere_finite(explorer: Explorer) -> RegressdError:
    curve, pool = explorer.squares.curve, explorer.pool
    points = explorer.landscape(SAMPLE_ROWS[0]).draw(50)
    finite = np.sum([np.isfinite(curve.values(point, pool)) for point in points], axis=0)
    row = int(pool.index[finite.argmin()]) + 1
    detail = (
        f"The curve or its cost is not finite for any parameters that were tried, most often in row {row}. Look for "
        "a logarithm or root of a negative number, a division by zero or an overflow, and check the bounds."
    )
    return NotFinite(detail, field="formula", row=row)


def _not_converged(problem: Problem, names: Sequence[str], end: Optimum, far_out: Mask) -> RegressdError:
    if end.obstacle is not NotConverged:
        detail = f"The {end.loss.kind} loss has no minimum for this curve: it falls as the curve grows without limit."
        return end.obstacle(f"{detail} Check the loss and the response, or give bounds.", field="loss")
    moving = listing(name for name, flagged in zip(names, far_out, strict=True) if flagged)
    cause = (
        f"keeps falling toward infinite values of {moving}" if moving else "was still falling when the descent ended"
    )
    return NotConverged(
        f"The curve has no best fit that could be found: the cost {cause}. The data may not show the whole shape, or "
        "an input may lie far from zero. Simplify the curve, centre the input, or give bounds.",
        last_iterate={name: float(end.point[names.index(name)]) for name in problem.form.names},
    )


def _solution(problem: Problem, squares: Squares, best: Optimum, notices: list[Notice]) -> Solution:
    names = squares.curve.names
    free = (squares.lower < best.point) & (best.point < squares.upper)
    identified = Identified.of(best, free)
    without_errors = ~free
    without_errors[[*identified.tangled, *identified.silent]] = True
    order = [names.index(name) for name in problem.form.names]
    rank = identified.root.shape[1]
    return Solution(
        best.point[order],
        best.loss,
        best.method,
        best.steps,
        Costs(squares, best.loss).cost(best.point, best.loss) if problem.spec.loss.needs_scale else float(best.cost),
        best.optimality,
        rank,
        None if best.caveats else identified.root[order],
        fixed=np.flatnonzero(without_errors[order]).tolist(),
        facts={"rank": rank, "optimum": "best_found"},
        warnings=[*notices, *best.caveats, *identified.notices(names)],
    )
