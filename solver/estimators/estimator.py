"""What every kind of model provides. Validation, the bootstrap, groups and comparison are handed an estimator."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from ..base.errors import InvalidRequest, NotANumber, Notice, shorten
from ..data.derived import with_expressions
from ..data.folds import Folds, column_folds, forward_folds, shuffled_folds
from ..data.gaps import with_missing_codes
from ..data.passes import block_height
from ..data.rows import Rows
from ..data.table import Source, Table
from ..design.design import INTERCEPT
from ..design.form import form_of
from ..design.lags import Series, series_of
from ..design.outline import Outline, outline_of
from ..design.reader import Reading
from ..design.training import train
from ..design.weighting import Weighting
from ..losses.binary import SHARES_ADVICE, Binomial
from ..losses.joint import JointLoss
from ..losses.likelihood import Likelihood, is_binomial
from ..losses.loss import refuse_response
from ..losses.squared import Squared
from ..model.metrics import Metrics
from ..model.model import Model
from ..model.tables import Estimate
from ..model.uncertainty import Uncertainty
from ..optimize.solution import Solution
from . import restricted, theory
from .fit import Deviance, Fit, Influence
from .goodness import fit_metrics
from .problem import Problem
from .spec import FitSpec

ROW_FIELDS = frozenset({"loss", "subset", "weights", "frequency", "missing", "missing_codes", "time", "panel"})
ERROR_FIELDS = frozenset({"std_errors", "cluster", "resamples", "level", "covariance"})
QUESTION_FIELDS = frozenset({"tests", "derived", "margins", "means", "at", "anova"})
USUAL_FIELDS = (
    ROW_FIELDS | ERROR_FIELDS | QUESTION_FIELDS | {"interval", "residuals", "notable_rows", "validate", "by", "seed"}
)
# What a model of one linear predictor or curve takes besides.
PLAIN_FIELDS = USUAL_FIELDS | {"method", "bounds", "sigma", "diagnostics", "interval_method", "untransform"}
LARGE_CATEGORIES = 150  # Their levels, from which the sparse solve is the faster for every option.
WIDE = 1_000  # Beyond this many columns, that holds even for a single block of rows.


@dataclass(frozen=True)
class Estimator(ABC):
    """Only `solve` is required. The defaults suit a loss that is a sum over rows, on one linear predictor or curve.

    `fields` are the request's fields, and the parts of `include`, that it honours. Any other is refused by name.
    `own_sections` are those parts that its `sections` gives, in place of the general ones.
    """

    noun: ClassVar[str]
    fields: ClassVar[frozenset[str]] = PLAIN_FIELDS
    takes_joint_loss: ClassVar[bool] = False
    interval_method: ClassVar[str] = "wald"  # Unless the request names one.
    own_sections: ClassVar[frozenset[str]] = frozenset()
    has_instruments: ClassVar[bool] = False  # Such a fit has tests of its instruments, and no likelihood.
    splits_deviance: ClassVar[bool] = True  # Whether a term's test is its share of the deviance or sum of squares.

    spec: FitSpec

    def check(self) -> None:
        """Refuse what no data could make possible."""
        if isinstance(self.spec.loss, JointLoss) and not self.takes_joint_loss:
            raise self.spec.loss.misplaced(self.noun)
        for name in self.spec.given:
            if name not in self.fields:
                field = "include" if name in self.spec.include else name
                subject = f"include {name!r}" if field == "include" else name
                raise InvalidRequest(f"{subject} does not go with {self.noun}. Leave it out.", field=field)

    @property
    def formula(self) -> str:
        """The plain formula whose design is built, without any part that the estimator handles itself."""
        return self.spec.formula

    @property
    def numbers(self) -> dict[str, str]:
        """The columns or expressions to put in `Block.columns`, each with the field that names it."""
        return dict.fromkeys(self.spec.loss.columns, "loss") | ({self.spec.time: "time"} if self.spec.time else {})

    @property
    def labels(self) -> dict[str, str]:
        """Likewise the columns whose values only tell rows apart."""
        return self.spec.label_columns

    @property
    def many_passes(self) -> bool:
        """Whether the rows are worth holding in memory from the first pass on."""
        return True

    @property
    def weights_as_given(self) -> bool:
        """Whether the weights' size matters to the standard errors, and not only their ratios."""
        return isinstance(self.spec.loss, Likelihood) or self.spec.sigma is not None

    def settled(self, source: Source) -> Self:
        """With any choice that only the whole table can make, before groups or a subset divide it."""
        return self

    def prepared(self, source: Source) -> Source:
        """The table with its missing codes, and with a column for each lag and expression in the request."""
        source = with_missing_codes(source, self.spec.missing_codes)
        source = with_expressions(source, self.numbers | self.spec.weighting.fields)
        return source if (series := self.series(source)) is None else series.added(source)

    def series(self, source: Source) -> Series | None:
        """How the formula's lags are taken: within each panel and group, and before any row is left out."""
        spec = self.spec
        return series_of(source, spec.formula, spec.time, [*spec.by, *filter(None, [spec.panel])])

    def outline(self, source: Source) -> Outline:
        named = self.labels | self.numbers | self.spec.weighting.fields
        reserved = [source.resolve(name, field) for name, field in named.items()]
        return outline_of(self.formula, source.names, reserved, self.spec.parameters)

    @property
    def reading(self) -> Reading:
        carried = dict.fromkeys(self.labels, True) | dict.fromkeys(self.numbers, False)
        return Reading(weighting=self.spec.weighting, carried=carried, missing=self.spec.missing)

    def pose(self, source: Source) -> Problem:
        """Learn the design from a `prepared` source."""
        spec, reading, outline = self.spec, self.reading, self.outline(source)
        if spec.time and source.head().column(spec.time).kind not in ("number", "date"):
            raise NotANumber(f"time must hold numbers or dates, which {shorten(spec.time)!r} does not.", field="time")
        shifted = INTERCEPT not in spec.bounds
        training = train(source, outline, reading, spec.loss.classes, shifted=shifted, many_passes=self.many_passes)
        design, rows = training.design, training.rows
        if isinstance(spec.loss, Binomial) and not (spec.loss.quasi or spec.loss.trials or spec.weights):
            # One trial cannot give a fraction, and supposing that it did would make the standard errors wrong.
            rule = "Without trials or weights, the response must be 0 or 1"
            rows.collect(lambda block: refuse_response(block, block.y % 1 > 0, rule, SHARES_ADVICE))
        return Problem(source, reading, design, form_of(design), rows, rows, training.offered)

    @abstractmethod
    def solve(self, problem: Problem) -> Solution:
        """The whole fit, with any search or tuning, to `problem.rows`."""

    def refit(self, fit: Fit, rows: Rows) -> Solution:
        """The same model on other rows, for how far its coefficients could move. Tuned values stay as they are."""
        return self.solve(fit.problem.on(rows))

    def model(self, problem: Problem, solution: Solution) -> Model:
        return Model(**self.common_fields(problem, solution))

    def common_fields(self, problem: Problem, solution: Solution) -> dict[str, Any]:
        """Those that every kind of `Model` has."""
        spec = self.spec
        return {
            "design": problem.design,
            "loss": solution.loss,
            "coefficients": solution.coefficients,
            "low": solution.low if solution.needs_low else None,
            "redundancy": solution.redundancy,
            "precision": Weighting(spec.weights, spec.sigma) if isinstance(spec.loss, Squared) else Weighting(),
            "missing_codes": spec.missing_codes,
        }

    def fitted(self, problem: Problem, solution: Solution | None = None) -> Fit:
        solution = solution or self.solve(problem)
        return Fit(self.spec, problem, solution, self.model(problem, solution), self.weights_as_given)

    def folds(self, problem: Problem, how: int | str, field: str) -> tuple[Problem, Folds]:
        """`how` is a number of folds, or the column that names each row's. The problem is on the rows to split."""
        if isinstance(how, str):
            return problem, column_folds(problem.rows, how, field)
        if self.spec.time is not None:
            return problem, forward_folds(problem.rows, how, self.spec.time, field)
        rows = problem.rows.repeated("folds drawn at random") if self.spec.frequency else problem.rows
        return problem.on(rows), shuffled_folds(rows, how, self.spec.seed, self.spec.loss.strata, field)

    def solve_folds(self, problem: Problem, folds: Folds) -> Iterator[Solution]:
        """The first folds' solutions, as many as can be had for less than solving each in turn."""
        return iter(())

    def classical(self, fit: Fit) -> Uncertainty | None:
        """The covariance that the model's own theory gives, if it gives one."""
        return theory.covariance(fit.loss, fit) if fit.has_theory else None

    def influence(self, fit: Fit) -> Influence | None:
        """The parts of a sandwich, if the model has one."""
        return theory.influence(fit) if fit.has_theory else None

    def own_rows(self, fit: Fit, source: Source, reading: Reading) -> Rows:
        """The rows that were fitted, from a `source` in which margins have changed some values."""
        return fit.model.rows(source, reading)

    def places(self, fit: Fit, columns: Sequence[int]) -> list[int]:
        """The coefficients that belong to these columns of the design."""
        names = {fit.model.design.names[j] for j in columns}
        return [j for j, name in enumerate(fit.model.form.names) if name in names]

    def test_df(self, fit: Fit) -> float:
        """The denominator's degrees of freedom for a change in deviance. Infinite where that is chi-square."""
        return math.inf if fit.model.uncertainty is None else fit.model.uncertainty.df

    def deviance_without(self, fit: Fit, columns: Sequence[int]) -> Deviance | None:
        """That of the fit without these columns of the design. With None, ANOVA uses Wald tests."""
        return restricted.without(fit, columns)

    def profile(self, fit: Fit, j: int) -> Callable[[float], float] | None:
        """From a value of reported coefficient j to the least deviance with it held there, if there is a likelihood."""
        return restricted.profile(fit, j)

    def metrics(self, fit: Fit) -> Metrics:
        return fit_metrics(fit)

    def overdispersion_remedy(self) -> str:
        """What to do about counts, or shares, that vary more than their family allows."""
        losses = '"quasibinomial"' if is_binomial(self.spec.loss) else '"quasipoisson" or "negative_binomial"'
        return f'Use the loss {losses}, or std_errors "hc1".'

    def sections(self, fit: Fit, coefficients: list[Estimate]) -> tuple[list[Estimate], dict[str, Any], list[Notice]]:
        """The coefficients as the result lists them, with the parts and the warnings that only this model has."""
        return coefficients, {}, []


def has_large_categories(problem: Problem) -> bool:
    source, width, dense = problem.source, problem.rows.width, problem.rows.dense_width
    is_small = isinstance(source, Table) and width <= WIDE and source.n_rows <= block_height(width)
    return not is_small and width - dense >= max(LARGE_CATEGORIES, dense)


def no_sandwich(spec: FitSpec, what: str) -> InvalidRequest:
    return InvalidRequest(
        f'Sandwich standard errors do not exist for {what}. Set std_errors to "bootstrap", which serves every model '
        "and takes cluster too.",
        field="cluster" if spec.error_kind in (None, "classical") else "std_errors",
    )
