"""Random effects and smooths, whose variances and smoothness are chosen by REML or maximum likelihood."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..base.errors import InvalidRequest, NotConverged, Notice, Separation, Singular, TooFewRows, listing
from ..base.run import require_within
from ..data.table import Source
from ..design.outline import as_column, outline_of
from ..design.random_terms import RandomFormula, Slopes, is_intercept, split_random
from ..design.reader import Reading
from ..design.smooths import smooths_of
from ..design.training import train
from ..expression.nodes import Call, Name, is_call, walk
from ..expression.parser import parse_formula
from ..linalg.sparse import SparseDesign
from ..losses.families import NegativeBinomialFamily
from ..losses.likelihood import Likelihood, is_binomial
from ..losses.squared import Squared
from ..model.metrics import Metrics, information_criteria
from ..model.mixed import MixedModel
from ..model.satterthwaite import Satterthwaite
from ..model.tables import Estimate
from ..model.uncertainty import Uncertainty
from ..optimize.dependencies import conditioning_notices
from ..optimize.mixed.coordinates import coordinates_of
from ..optimize.mixed.solve import least_squares, likelihood
from ..optimize.solution import Solution
from . import random_effects
from .estimator import QUESTION_FIELDS, ROW_FIELDS, Estimator
from .fit import Deviance, Fit, Influence
from .mixed_solution import MixedSolution, solution_of
from .problem import Problem
from .smooths import Smoothing


@dataclass(frozen=True)
class MixedProblem(Problem):
    random: Sequence[tuple[RandomFormula, Slopes]]


class Mixed(Estimator):
    noun = "random effects or smooths"
    fields = (
        ROW_FIELDS
        | QUESTION_FIELDS
        | {"reml", "sigma", "effects", "std_errors", "level", "covariance", "interval", "residuals", "notable_rows"}
        | {"untransform", "validate", "by", "seed"}
    )
    splits_deviance = False

    @cached_property
    def _parts(self) -> tuple[str, list[RandomFormula]]:
        return split_random(parse_formula(self.spec.formula).right)

    def check(self) -> None:
        spec, loss, parsed = self.spec, self.spec.loss, parse_formula(self.spec.formula)
        if parsed.instruments or (isinstance(parsed.right, Call) and parsed.right.function in ("|", "||")):
            detail = f"Fixed effects or instruments after a bar do not go with {self.noun}."
            raise InvalidRequest(f"{detail} Write a fixed effect as a term, as in C(firm).", field="formula")
        if is_call(parsed.response, "Surv"):
            raise InvalidRequest(f"Cox regression does not go with {self.noun}.", field="formula")
        super().check()
        random = self._parts[1]
        if spec.error_kind not in (None, "classical"):
            raise self._no_robust_errors(f'std_errors "{spec.error_kind}" does not go')
        if not isinstance(loss, Squared | Likelihood):
            detail = f"The {loss.kind} loss does not go with {self.noun}, which need the squared loss or a likelihood."
            raise InvalidRequest(f"{detail} spline(x, df) and C(g) serve every loss.", field="loss")
        if isinstance(loss, Likelihood) and loss.free_dispersion and random:
            detail = f"The {loss.kind} loss does not go with random effects, which take the losses squared, logistic,"
            advice = "Fit positive amounts as log(y), and overdispersed counts or shares with an effect for each row."
            raise InvalidRequest(f"{detail} binomial, poisson and negative_binomial. {advice}", field="loss")
        if isinstance(loss, Likelihood):
            links = NegativeBinomialFamily.convex if loss.needs_theta else loss.family.convex
            if loss.link not in links:
                detail = f"Under the {loss.kind} loss, {self.noun} take the links {listing(links)}."
                raise InvalidRequest(
                    f"{detail} With {loss.link!r}, their effects may have several optima.", field="loss"
                )
        if "effects" in spec.include and not random:
            detail = "include 'effects' lists the groups' effects, but the formula has none, such as (1 | g)."
            raise InvalidRequest(detail, field="include")

    def _no_robust_errors(self, subject: str) -> InvalidRequest:
        return InvalidRequest(
            f"{subject} with {self.noun}, whose errors are the model's own. For robust errors, write spline(x, df) "
            "for a smooth, and cluster on the groups.",
            field="std_errors",
        )

    @property
    def formula(self) -> str:
        return (
            f"{parse_formula(self.spec.formula).response} ~ {self._parts[0]}" if self._parts[1] else self.spec.formula
        )

    @property
    def labels(self) -> dict[str, str]:
        return {name: "formula" for each in self._parts[1] for name in each.groups} | super().labels

    @property
    def reading(self) -> Reading:
        """The slopes' columns are carried but not reserved, as a formula's dot should still cover them."""
        nodes = [node for each in self._parts[1] for node in walk(as_column(each.effects))]
        labels = {node.arguments[:1] for node in nodes if is_call(node, "C")}
        slopes = {node.name: (node,) in labels for node in nodes if isinstance(node, Name)}
        return replace(reading := super().reading, carried={**reading.carried, **slopes})

    @property
    def weights_as_given(self) -> bool:
        return True

    @property
    def many_passes(self) -> bool:
        """Otherwise `solve` reads the rows as one block."""
        return isinstance(self.spec.loss, Squared) and not self._parts[1]

    def pose(self, source: Source) -> MixedProblem:
        problem, random = super().pose(source), []
        outline = problem.design.outline
        # A random term learns its levels and knots from the same rows as the other terms.
        used = {name: name in outline.labels for name in outline.used}
        reading = replace(self.reading, carried={**used, **self.reading.carried})
        for each in self._parts[1]:
            if is_intercept(each.effects):
                random.append((each, Slopes()))
                continue
            own = outline_of(f"{outline.response} ~ {each.effects}", source.names)
            design = train(source, own, reading, self.spec.loss.classes, shifted=each.correlated).design
            columns = range(len(design.names))
            random += [(each, Slopes(design, part)) for part in ([columns] if each.correlated else zip(columns))]
        return MixedProblem(**vars(problem), random=random)

    def solve(self, problem: Problem) -> MixedSolution:
        assert isinstance(problem, MixedProblem)
        spec, loss, rows, smooths = self.spec, self.spec.loss, problem.rows, smooths_of(problem.design)
        sizes = [len(slopes.columns) for _, slopes in problem.random]
        count = len(smooths) + sum(q * (q + 1) // 2 for q in sizes)
        require_within("max_parameters", count, "The number of variances, correlations and smooths")
        if not smooths and rows.most_rows < rows.width:  # Before so wide a design is built.
            problem.require_enough_rows()
        terms = []
        if problem.random or isinstance(loss, Likelihood):
            block = rows.whole(f"{self.noun}, whose fit holds all rows at once")
            if not smooths:  # Reading the rows has counted the complete ones.
                problem.require_enough_rows()
            rows = rows.joined(block)
            loss.check(block)
            terms = random_effects.terms_on(block, problem.random, spec)
        frame = coordinates_of(rows, problem.design, smooths)
        if rows.n <= (free := len(frame.free.kept)):
            raise TooFewRows(
                f"{free:,} coefficients leave none of the {rows.n:,} rows for the variances.", field="data"
            )
        design = SparseDesign([term.block for term in terms]) if terms else None
        names = [problem.design.names[j] for j in frame.free_columns.tolist()]
        for smooth in smooths:
            names[names.index(problem.design.names[smooth.columns[0]])] = f"the slope of {smooth.name}"
        try:
            if isinstance(loss, Likelihood):
                found = likelihood(rows, loss, frame, design, spec.reml, names)
            else:
                found = least_squares(rows, loss, frame, design, spec.reml, spec.sigma is not None)
        except Separation as error:
            finding = error.detail.partition(" infinite.")[0]  # The usual remedies are penalties, which do not go here.
            raise Separation(f"{finding} infinite. Remove the term or merge its level.", **error.facts) from None
        except (NotConverged, Singular):
            raise NotConverged(
                f"The likelihood has no maximum that could be found. With {self.noun} that happens where they predict "
                "the response without error: where it is constant within each group, say, or a smooth separates two "
                "classes. Fit one row for each group, or remove that term.",
                field="formula",
            ) from None
        notices = conditioning_notices(frame.free, names, {} if smooths else problem.design.spans)
        return solution_of(found, frame, Smoothing(smooths, frame, found), terms, rows, spec.reml, notices)

    def model(self, problem: Problem, solution: Solution) -> MixedModel:
        assert isinstance(solution, MixedSolution)
        return MixedModel(**self.common_fields(problem, solution), random=solution.random, links=solution.links)

    def classical(self, fit: Fit) -> Uncertainty:
        """Smooths alone take their scale from the residuals, and have t tests on what their edf leave."""
        solution, sigma = _own(fit), _sigma(fit)
        if solution.terms or fit.has_known_scale:
            return replace(solution.uncertainty, sigma=sigma)
        return Uncertainty(
            solution.smoothing.root * math.sqrt(solution.smoothing.dispersion(fit)), fit.df_residual, sigma
        )

    def influence(self, fit: Fit) -> Influence | None:
        """Only fractional weights on two classes lead here."""
        detail = "The weights are not whole numbers, so they call for robust errors, unless std_errors is"
        raise self._no_robust_errors(f'{detail} "classical". Those do not go')

    def metrics(self, fit: Fit) -> Metrics:
        """With random effects the likelihood is lme4's, over the effects. Without, it is mgcv's, given the curves."""
        solution, loss = _own(fit), fit.loss
        further = (not fit.has_known_scale) + (loss != self.spec.loss)
        if not solution.terms:
            return solution.smoothing.metrics(fit, further)
        assert solution.fitted is not None
        rows = solution.fitted.counted(as_given=True)
        metrics = fit.model.metrics(rows, lambda block: block.x[:, 0], fit.totals)
        count = solution.facts["rank"] + sum(root.component.count for root in solution.smoothing.found.system.roots)
        between = sum(
            float(np.sum(t.moments * e.covariance)) for t, e in zip(solution.terms, solution.random, strict=True)
        )
        sigma, totals = _sigma(fit), fit.totals
        noise = (sigma or math.nan) ** 2 * fit.n / totals.weight
        metrics |= {"df_residual": fit.n - count - further} | ({} if sigma is None else {"sigma": sigma})
        metrics["icc"] = random_effects.intraclass_correlation(between, loss, noise, float(totals.y.means))
        return metrics | information_criteria(-solution.objective, count + further, fit.n)

    def overdispersion_remedy(self) -> str:
        other = "" if is_binomial(self.spec.loss) else ', or use "negative_binomial"'
        return f"Add (1 | row), with a column that numbers the rows{other}."

    def sections(self, fit: Fit, coefficients: list[Estimate]) -> tuple[list[Estimate], dict[str, Any], list[Notice]]:
        """A smooth's coefficients mean nothing one by one, so its row in `smooths` takes their place."""
        solution, uncertainty = _own(fit), fit.model.uncertainty
        if isinstance(uncertainty, Satterthwaite):
            dfs = uncertainty.coefficient_dfs(fit.model.form).tolist()
            coefficients = [
                row.adding({"df": df if row.std_error > 0 else math.nan})
                for row, df in zip(coefficients, dfs, strict=True)
            ]
        sections: dict[str, Any] = random_effects.variance_tables(solution.random)
        sections |= {"smooths": solution.smoothing.tests(fit)} if solution.smoothing.smooths else {}
        sections |= {"effects": random_effects.effect_table(solution.random)} if "effects" in self.spec.include else {}
        kept = [coefficients[j] for j in self.places(fit, range(len(coefficients)))]
        return kept, sections, solution.smoothing.notices(fit)

    def places(self, fit: Fit, columns: Sequence[int]) -> list[int]:
        """Without the smooths, which have tests of their own."""
        return sorted(set(columns).difference(*(smooth.columns for smooth in _own(fit).smoothing.smooths)))

    def deviance_without(self, fit: Fit, columns: Sequence[int]) -> Deviance | None:
        return None


def _own(fit: Fit) -> MixedSolution:
    assert isinstance(fit.solution, MixedSolution)
    return fit.solution


def _sigma(fit: Fit) -> float | None:
    """That of a row of weight 1."""
    if not isinstance(fit.loss, Squared):
        return None
    smoothing = _own(fit).smoothing
    return math.sqrt(smoothing.found.scale if _own(fit).terms else smoothing.dispersion(fit))
