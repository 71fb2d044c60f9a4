"""The one dispatcher: which estimator serves which request. Each is imported only when it is chosen."""

import importlib
from collections.abc import Callable

from ..data.table import Source
from ..expression.nodes import BRACKETS, bar_parts, is_call, summands, walk
from ..expression.parser import Formula, parse_formula
from .estimator import Estimator, has_large_categories
from .fit import Fit
from .least_squares import is_least_squares
from .spec import FitSpec


def _has_variance_components(formula: Formula) -> bool:
    """Random effects, such as (1 | g), or smooths."""
    terms = [node for _, node in summands(bar_parts(formula.right)[0])]
    return any(is_call(term, BRACKETS) or any(is_call(part, "s") for part in walk(term)) for term in terms)


# The first that applies is taken. Each is a module of this package and a class in it.
ESTIMATORS: dict[str, Callable[[FitSpec, Formula], object]] = {
    "curve.CurveFit": lambda spec, _: spec.parameters,
    "mixed.Mixed": lambda _, formula: _has_variance_components(formula),
    "cox.CoxFit": lambda spec, formula: is_call(formula.response, "Surv") or spec.loss.kind == "cox",
    "instruments.AbsorbedInstruments": lambda _, formula: formula.instruments and len(bar_parts(formula.right)) > 2,
    "instruments.Instruments": lambda _, formula: formula.instruments,
    "absorbed.Absorbed": lambda _, formula: is_call(formula.right, "|"),
    "firth.Firth": lambda spec, _: spec.penalty and spec.penalty.kind == "firth",
    "multinomial.MultinomialFit": lambda spec, _: spec.loss.kind == "multinomial",
    "ordinal.OrdinalFit": lambda spec, _: spec.loss.kind == "ordinal",
    "penalised.Penalised": lambda spec, _: spec.penalty,
    "least_squares.LeastSquares": lambda spec, _: is_least_squares(spec),
    "any_loss.AnyLoss": lambda _spec, _: True,
}


def estimator_for(spec: FitSpec) -> Estimator:
    formula = parse_formula(spec.formula)
    module, name = next(path for path, applies in ESTIMATORS.items() if applies(spec, formula)).split(".")
    estimator: Estimator = getattr(importlib.import_module(f".{module}", __package__), name)(spec)
    estimator.check()
    return estimator


def fitted_to(estimator: Estimator, source: Source) -> tuple[Estimator, Fit]:
    """Only the data tells whether a design has large categories, which the sparse solve then takes if it can."""
    problem = estimator.pose(source)
    if has_large_categories(problem):
        from .categories import fitted_on_codes

        if found := fitted_on_codes(estimator, problem):
            return found
    return estimator, estimator.fitted(problem)
