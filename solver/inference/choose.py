"""Which covariance a request asks for."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from solver.errors import Notice
from solver.inference.classical import classical
from solver.inference.uncertainty import Uncertainty
from solver.problem import Problem, Solution
from solver.totals import Totals


class Inference(NamedTuple):
    """`sections` says which kind of standard errors the fit has, if it has any."""

    uncertainty: Uncertainty | None
    sections: Mapping[str, Any]
    warnings: Sequence[Notice] = ()


def infer(problem: Problem, solution: Solution, totals: Totals) -> Inference:
    found = classical(problem, solution, totals)
    return Inference(found, {"std_errors": {"kind": "classical"}} if found else {})
