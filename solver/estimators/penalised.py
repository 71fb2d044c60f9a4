"""Ridge, lasso and elastic net, from request to report: the route, the choice of λ, and the fit to all rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..base.arrays import Vector
from ..base.errors import InvalidRequest, Notice, listing
from ..base.run import report_progress
from ..data.folds import Folds
from ..data.rows import Rows
from ..design.weighting import LARGEST
from ..losses.squared import Squared
from ..model.tables import Estimate
from ..optimize.penalties.any_loss_route import AnyLossRoute
from ..optimize.penalties.grid import LENGTH
from ..optimize.penalties.moments import moments_of
from ..optimize.penalties.penalty import DEFAULT_FOLDS, Penalty
from ..optimize.penalties.plan import Plan, plan_of, without_redundant
from ..optimize.penalties.selection import Route, cross_validate, search
from ..optimize.penalties.squared_route import SquaredRoute
from ..optimize.regulariser import Regulariser
from ..optimize.solution import Solution, Tuning
from .any_loss import AnyLoss
from .estimator import PLAIN_FIELDS, Estimator, no_sandwich
from .fit import Fit
from .least_squares import CLOSED_FORMS, LeastSquares, is_least_squares
from .problem import Problem
from .theta import estimating_theta


class Penalised(Estimator):
    """λ is stated for all the rows. On a share of them, as in a fold, its strength λ/n stays the same."""

    noun = "a penalised fit, whose coefficients are biased on purpose"
    fields = PLAIN_FIELDS - {"interval_method", "anova"} | {"penalty", "path"}

    @property
    def penalty(self) -> Penalty:
        assert self.spec.penalty is not None
        return self.spec.penalty

    @property
    def many_passes(self) -> bool:
        return not isinstance(self.spec.loss, Squared) or self.penalty.single is None

    def check(self) -> None:
        super().check()
        spec, penalty = self.spec, self.penalty
        if spec.error_kind != "bootstrap" and (spec.cluster or spec.error_kind not in (None, "classical")):
            raise no_sandwich(spec, self.noun)
        obstacles = {
            f"the {spec.loss.kind} loss": not isinstance(spec.loss, Squared),
            f"the penalty {penalty.kind}": penalty.l1_share > 0,
            "bounds": bool(spec.bounds),
        }
        found = [name for name, present in obstacles.items() if present]
        if found and spec.method in CLOSED_FORMS and penalty.single != 0:
            detail = (
                f'method "{spec.method}" solves ridge in closed form, and cannot serve {found[0]}. Use method "auto".'
            )
            raise InvalidRequest(detail, field="method")

    @estimating_theta
    def solve(self, problem: Problem) -> Solution:
        report_progress("factoring", 0.0)
        penalty = (
            self.penalty if problem.rows is problem.whole else self.penalty.scaled(problem.rows.n / problem.whole.n)
        )
        if penalty.single is None:
            return self._tuned(problem, penalty)
        lam, plan, wants_path = float(penalty.single), self._plan(problem), "path" in self.spec.include
        route = self.route(problem, plan, None) if lam or wants_path else None
        tuning = Tuning(lam)
        if route is not None and wants_path and problem.rows is problem.whole:
            lambdas = _leading_to(lam, route, problem)
            tuning = Tuning(lam, lambdas, route.path(None, lambdas / problem.rows.n, None))
        return self._at(tuning, problem, plan, route, None)

    def refit(self, fit: Fit, rows: Rows) -> Solution:
        assert fit.solution.tuning is not None
        penalty = self.penalty.at(fit.solution.tuning.lambda_)
        return replace(self, spec=replace(self.spec, penalty=penalty)).solve(fit.problem.on(rows))

    def classical(self, fit: Fit) -> None:
        return None

    def influence(self, fit: Fit) -> None:
        return None

    def regulariser(self, fit: Fit) -> Regulariser:
        """The one whose `cost` is λ·P/n, the penalty's part of the cost C."""
        assert fit.solution.tuning is not None
        unit = self._plan(fit.problem).regulariser(moments_of(fit.problem.rows))
        return unit.scaled(fit.solution.tuning.lambda_ / fit.n)

    def _plan(self, problem: Problem) -> Plan:
        return without_redundant(self._plan_as_written(problem), problem.rows)

    def _plan_as_written(self, problem: Problem) -> Plan:
        excluded = [j for name in self.penalty.exclude for j in problem.positions(name, "penalty")]
        return plan_of(problem.rows, problem.form.names, self.penalty, excluded, *problem.bounds(self.spec.bounds))

    def route(self, problem: Problem, plan: Plan, folds: Folds | None) -> Route:
        spec, route = self.spec, None
        if isinstance(spec.loss, Squared) and spec.method != "minimize":
            route = SquaredRoute(problem.rows, plan, folds, spec.method)
        found: Route = route or AnyLossRoute(problem.rows, plan, folds, spec.method, spec.loss, spec.seed)
        self._check_lambda(found.null.regulariser)
        return found

    def _check_lambda(self, regulariser: Regulariser) -> None:
        lam = max(self.penalty.given, default=0.0)
        if not lam * float(max(regulariser.l1.max(), regulariser.l2.max(), 1.0)) < LARGEST**2:
            raise InvalidRequest(f"lambda is {lam:g}, too large to compute with. Give a smaller one.", field="penalty")

    def _tuned(self, given: Problem, penalty: Penalty) -> Solution:
        problem, folds = self.folds(given, DEFAULT_FOLDS if penalty.folds is None else penalty.folds, "penalty")
        plan, n = self._plan(problem), problem.rows.n
        route = self.route(problem, plan, folds)
        if penalty.given:
            if min(penalty.given) == 0:
                problem.require_enough_rows()
            lambdas = np.unique(np.array(penalty.given, float))[::-1].copy()
            trials, ended = cross_validate(route, folds, lambdas / n), True
        else:
            trials, ended = search(route, folds, _is_wide(problem))
            lambdas = trials.strengths * n
        best, finite = trials.best(penalty.rule), np.isfinite(trials.means)
        errors = np.where(finite, trials.means, np.nan), np.where(finite, trials.standard_errors, np.nan)
        tuning = Tuning(float(lambdas[best]), lambdas, trials.path, *errors, len(folds))
        solution = self._at(tuning, problem, plan, route, trials.path[best])
        if problem.rows.count != given.rows.count:  # These sums are under the weights of the repeated rows.
            solution = replace(solution, totals=None, root=None)
        if not ended and best == len(lambdas) - 1:
            detail = (
                "The held-out loss was still falling at the smallest lambda that could be fitted, which was chosen."
            )
            return replace(solution, warnings=[*solution.warnings, Notice("lambda_at_edge", detail)])
        return solution

    def _at(self, tuning: Tuning, problem: Problem, plan: Plan, route: Route | None, start: Vector | None) -> Solution:
        if route is None or tuning.lambda_ == 0:
            method = "auto" if self.spec.method == "coordinate_descent" else self.spec.method
            spec = replace(self.spec, penalty=None, include=(), method=method)
            return replace((LeastSquares if is_least_squares(spec) else AnyLoss)(spec).solve(problem), tuning=tuning)
        solution = route.solution(tuning.lambda_ / problem.rows.n, start)
        redundant, warnings = plan.redundant, list(solution.warnings)
        if redundant:
            names = listing(plan.names[j] for j in redundant)
            detail = (
                f"These unpenalised terms are constant or follow from earlier ones: {names}. Their estimates are null."
            )
            warnings.append(Notice("redundant_terms", detail))
        if idle := [plan.names[j] for j in np.flatnonzero(plan.idle(route.moments)) if j not in redundant]:
            detail = f"These terms are constant, so they explain nothing: {listing(idle)}. Their estimates stay at 0."
            warnings.append(Notice("redundant_terms", detail))
        known: dict[str, Any] = {"redundancy": plan.redundancy, "spreads": route.moments.spreads[:-1], "tuning": tuning}
        return replace(solution, unestimated=redundant, warnings=warnings, **known)

    def sections(self, fit: Fit, coefficients: list[Estimate]) -> tuple[list[Estimate], dict[str, Any], list[Notice]]:
        return coefficients, penalty_sections(fit, self.penalty), []


def penalty_sections(fit: Fit, penalty: Penalty) -> dict[str, Any]:
    tuning, form = fit.solution.tuning, fit.model.form
    assert tuning is not None
    section: dict[str, Any] = {
        "kind": penalty.kind,
        "lambda": tuning.lambda_,
        "l1_ratio": penalty.l1_share,
        "standardize": penalty.standardize,
        "effective_df": float(fit.solution.rank),
    }
    if tuning.path is not None and tuning.folds is not None:
        nonzero = np.count_nonzero(tuning.path[:, fit.problem.rows.intercept :], axis=1)
        curve = {"lambda": tuning.lambdas, "cv_error": tuning.cv_errors, "cv_std_error": tuning.cv_std_errors}
        section |= {"folds": tuning.folds, "rule": penalty.rule or "min", "path": curve | {"nonzero": nonzero}}
    if tuning.path is None or "path" not in fit.spec.include:
        return {"penalty": section}
    path = np.ascontiguousarray(form.reported(tuning.path.T).T) + 0.0
    return {"penalty": section, "path": {"lambda": tuning.lambdas, "terms": list(form.names), "coefficients": path}}


def _is_wide(problem: Problem) -> bool:
    return problem.rows.width - problem.rows.intercept >= problem.rows.n


def _leading_to(lam: float, route: Route, problem: Problem) -> Vector:
    """The values of λ on the path of a fit that was given one: from the largest useful down to it."""
    automatic = route.null.grid(_is_wide(problem)) * problem.rows.n
    if lam == 0:
        return np.append(automatic, 0.0)
    return np.geomspace(automatic[0], lam, LENGTH) if lam < automatic[0] else np.array([lam])
