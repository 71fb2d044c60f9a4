"""Curves that are nonlinear in their parameters."""

from dataclasses import replace

from ..base.errors import InvalidRequest
from ..data.rows import Rows
from ..design.curve import Curve
from ..optimize.curves.solve import CurveProblem, refit_curve, solve_curve
from ..optimize.nonlinear.starts import require_known
from ..optimize.solution import Solution
from .estimator import PLAIN_FIELDS, Estimator
from .fit import Fit
from .problem import Problem
from .theta import estimating_theta


class CurveFit(Estimator):
    noun = "a curve"
    fields = PLAIN_FIELDS - {"anova"} | {"parameters", "start", "shared"}

    def check(self) -> None:
        if self.spec.penalty is not None:
            detail = "A curve takes no penalty, as its parameters have no common scale. Use bounds to restrain them."
            raise InvalidRequest(detail, field="penalty")
        if (method := self.spec.method) not in ("auto", "minimize"):
            raise InvalidRequest(f'Method "{method}" fits only linear models. Use "auto" for a curve.', field="method")
        super().check()
        if self.spec.shared:
            self._check_shared()

    def _check_shared(self) -> None:
        spec = self.spec
        require_known(dict.fromkeys(spec.shared), spec.parameters, "shared", "parameters")
        if not spec.by:
            raise InvalidRequest("shared names what groups have in common, so it needs by.", field="shared")
        if spec.interval_method == "profile":
            detail = 'Profile intervals do not go with shared. std_errors "bootstrap" also follows the curve\'s bends.'
            raise InvalidRequest(detail, field="interval_method")
        if "diagnostics" in spec.include:
            raise InvalidRequest('include "diagnostics" does not go with shared. "residuals" does.', field="include")

    @estimating_theta
    def solve(self, problem: Problem) -> Solution:
        return solve_curve(self.posed(problem), self.spec.start, self.spec.seed)

    def refit(self, fit: Fit, rows: Rows) -> Solution:
        """From the optimum and without a search, so that the parameters keep their roles."""
        posed = self.posed(fit.problem.on(rows))
        posed = replace(posed, loss=fit.loss) if posed.loss.needs_theta else posed
        return refit_curve(posed, fit.solution.coefficients)

    def posed(self, problem: Problem) -> CurveProblem:
        assert isinstance(problem.form, Curve)
        return CurveProblem(problem.form, problem.rows, self.spec.loss, *problem.bounds(self.spec.bounds))
