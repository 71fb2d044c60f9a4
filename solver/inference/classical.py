"""The covariance that each loss's own theory gives."""

import math

from solver.inference.uncertainty import Uncertainty
from solver.losses.squared import Squared
from solver.problem import Problem, Solution
from solver.totals import Totals


def classical(problem: Problem, solution: Solution, totals: Totals) -> Uncertainty | None:
    """None where theory gives no covariance."""
    df = problem.rows.count - solution.rank
    if problem.spec.penalty is not None or solution.root is None or df <= 0:
        return None
    if isinstance(solution.loss, Squared):
        sigma = math.sqrt(totals.squares / df)
        return Uncertainty(sigma * solution.root, df, sigma)
    return None
