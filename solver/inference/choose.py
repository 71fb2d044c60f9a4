"""Which covariance a request asks for."""

from solver.inference.classical import classical
from solver.inference.uncertainty import Uncertainty
from solver.problem import Problem, Solution
from solver.totals import Totals


def uncertainty_of(problem: Problem, solution: Solution, totals: Totals) -> Uncertainty | None:
    return classical(problem, solution, totals)
