"""A fitted model: small, immutable, and by itself enough to predict."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..base.arrays import Mask, Matrix, Vector
from ..base.errors import InvalidRequest, Notice, UnknownColumn, counted, listing
from ..base.run import require_memory
from ..data.block import PRECISION, Block
from ..data.derived import with_expressions
from ..data.gaps import as_sent
from ..data.rows import Rows
from ..data.table import Kind, Label, Source, Table
from ..data.totals import Totals
from ..design.design import Design
from ..design.faults import Faults
from ..design.form import Form, form_of, matrix_of
from ..design.one_row import one_row
from ..design.reader import Reading
from ..design.training import rows_under
from ..design.weighting import Weighting
from ..losses.loss import Eta, Loss
from ..optimize.solution import Redundancy
from .findings import Findings
from .metrics import Metrics, error_metrics, loss_metrics, tally
from .prediction import Outputs as Outputs
from .prediction import Prediction
from .request import PredictionOptions, ScoringOptions
from .scorer import PLAIN, Scorer
from .scoring import Scoring, predicted
from .uncertainty import Uncertainty, critical_values

_ONE_GOOD_ROW = Findings(rows=1)


class Spread(NamedTuple):
    """The standard errors of some rows' linear predictors, their degrees of freedom, and the noise at weight 1."""

    errors: Vector
    df: Vector | float
    sigma: Vector | float | None


class Equation(NamedTuple):
    """How a linear predictor is written: `left` equals the sum of the terms, or else `minuend` less that sum.

    The terms are those of the class `label`, if there is one. `constant` is an intercept that is no coefficient.
    """

    left: str
    label: Label | None = None
    minuend: str = ""
    constant: float = 0.0


@dataclass(frozen=True)
class Model(Scorer):
    """One linear predictor or curve. Other models are subclasses, each with a `kind` and a module of that name.

    `coefficients` are in working coordinates, with their further digits in `low` where those matter.
    `precision` gives a new row its weight, on which its prediction interval depends.
    A subclass's reader follows `Reading.faults` and `Reading.average`, or else just raises.
    """

    kind: ClassVar[str] = ""
    looks_up_levels: ClassVar[bool] = False  # Whether a row reads only its own level of each large category.

    design: Design
    loss: Loss
    coefficients: Vector
    low: Vector | None = None
    uncertainty: Uncertainty | None = None
    redundancy: Redundancy | None = None
    precision: Weighting = field(default_factory=Weighting)
    missing_codes: Sequence[str | float] | None = None

    @property
    def first(self) -> "Model":
        return self

    @property
    def is_plain(self) -> bool:
        """Whether the model's value is just its `form` at the coefficients, with no further effects or predictors."""
        return not self.kind

    @property
    def is_linear(self) -> bool:
        """Whether its one linear predictor is the design's columns times the coefficients, and any offset."""
        return self.is_plain and not self.design.curve

    @cached_property
    def form(self) -> Form:
        return form_of(self.design)

    @cached_property
    def inputs(self) -> Mapping[str, Kind]:
        return self.design.inputs

    @property
    def widths(self) -> Mapping[str, int]:
        """The width of each input that is a matrix."""
        return self.design.widths

    @property
    def known_levels(self) -> Mapping[str, Collection[Label]]:
        return self.design.known_levels

    def to_dict(self) -> dict[str, Any]:
        from .document import document_of

        return document_of(self)

    def state(self) -> dict[str, Any]:
        """A subclass's own fields as plain JSON, for its document."""
        return {}

    @classmethod
    def restored(cls, state: Mapping[str, Any], **common: Any) -> Self:
        """From its `state`, which is checked as any input is, and the fields that all models have in `common`."""
        return cls(**common)

    def eta(self, block: Block) -> Vector:
        """The linear predictor. A model with several gives a column for each."""
        return self.form.eta(block, self.coefficients, self.low)

    def jacobian(self, block: Block) -> Matrix:
        return self.form.jacobian(block, self.coefficients)

    def gradients(self, block: Block) -> Any:
        """The `jacobian`, which is a sparse matrix or a linear operator where that spares a column for each level."""
        return matrix_of(block) if self.is_linear else self.jacobian(block)

    @cached_property
    def terms(self) -> Sequence[str]:
        """The parts whose sum, with a constant, is the linear predictor. A model that is no such sum has none."""
        return self.design_terms if self.is_linear else ()

    @property
    def design_terms(self) -> list[str]:
        offset = self.design.outline.offset
        return [*self.design.spans, *([f"offset({offset})"] if offset else [])]

    @property
    def slopes(self) -> Vector:
        """The coefficient of each of the design's columns."""
        return self.coefficients

    def equations(self, response: str) -> list[Equation]:
        link = self.loss.link_function.name
        mean = response if link == "identity" or self.loss.classes else f"E[{response}]"
        return [Equation({"identity": mean, "inverse": f"1 / {mean}"}.get(link, f"{link}({mean})"))]

    def term_values(self, block: Block) -> dict[str, Vector]:
        """Each of the `terms` in these rows, up to a constant."""
        slopes = self.slopes

        def value(span: range) -> Vector:
            if block.indicators is None:  # With one column, `dot` is several times faster than `@`.
                return np.asarray(np.dot(block.x[:, span.start : span.stop], slopes[span.start : span.stop]))
            own = np.zeros(len(self.design.names))
            own[span.start : span.stop] = slopes[span.start : span.stop]
            return block.times(own)

        values = [*map(value, self.design.spans.values()), *([] if block.offset is None else [block.offset])]
        return dict(zip(self.design_terms, values, strict=True))

    def mean(self, block: Block) -> Vector:
        return np.asarray(self.loss.link_function.linkinv(self.eta(block)))

    def summed_means(self, block: Block, weights: Vector) -> tuple[Vector, Matrix]:
        """The weighted sum of the predictions, with its gradient by the coefficients: one of each for each outcome."""
        link, eta = self.loss.link_function, self.eta(block)
        slopes = weights * link.mu_eta(eta)
        gradient = block.transposed_times(slopes) if self.is_linear else slopes @ self.jacobian(block)
        return np.array([weights @ link.linkinv(eta)]), gradient[None]

    def metrics(self, rows: Rows, eta: Eta, totals: Totals | None = None) -> Metrics:
        """Those that make sense on any rows, whether or not the model was fitted to them."""
        return error_metrics(rows.n, totals or tally(rows, self.loss, eta)) | loss_metrics(rows, self.loss, eta)

    def prepared(self, source: Source, response: bool) -> Source:
        """A table as this model reads it: with its missing codes, and a column for each expression that it needs."""
        source = as_sent(source, self.missing_codes, self.known_levels)
        return with_expressions(source, dict.fromkeys(self.loss.columns, "loss")) if response else source

    def reading(self, response: bool, lenient: bool = False) -> Reading:
        """What `eta` and, with the `response`, the loss need in a block besides the terms."""
        return Reading(response, carried=dict.fromkeys(self.loss.columns if response else (), False), lenient=lenient)

    def rows(self, source: Source, reading: Reading) -> Rows:
        return self.in_full(rows_under(self.design, source, reading))

    def in_full(self, rows: Rows) -> Rows:
        """The same rows with every digit that `eta` needs."""
        return rows if self.low is None else rows.exact()

    def metrics_on(self, source: Source, scoring: Scoring) -> Metrics:
        return self.metrics(self.rows(source, scoring.reading(self)), self.eta)

    @cached_property
    def _has_plain_rows(self) -> bool:
        return self.is_linear and self.low is None and self.redundancy is None and self.series is None

    def predict_lone(self, source: Source, options: ScoringOptions) -> Prediction | None:
        if source.n_rows != 1 or not self._has_plain_rows or (options is not PLAIN and not self._is_brief(options)):
            return None
        source = self.prepared(source, response=False)
        limits = self.training.inner_limits if self.training else {}
        if (block := one_row(self.design, source, limits)) is None:
            return None
        with np.errstate(all="ignore"):
            outputs = self.outputs(block, options)
        if not math.isfinite(outputs["predictions"][0]) or ((odd := self.unsupported(block)) is not None and odd[0]):
            return None
        prediction = self.prediction(outputs, list(source.notices))
        prediction.row_errors, prediction.findings = None if options.strict else [], _ONE_GOOD_ROW
        return prediction

    def _is_brief(self, options: ScoringOptions) -> bool:
        needs_weights = options.interval == "prediction" and self.precision.fields
        return not (needs_weights or options.untransform or options.keep or options.include)

    def with_weights(self, source: Source) -> Source:
        """With the column that gives each new row its `precision`."""
        try:
            return with_expressions(source, self.precision.fields)
        except UnknownColumn as error:
            ((text, name),) = self.precision.fields.items()
            detail = f"{error.detail} A prediction interval needs each row's {name}, {text}."
            raise UnknownColumn(detail, **error.facts | {"field": "interval"}) from None

    def predict_rows(self, source: Source, rows: Rows, options: PredictionOptions) -> Prediction:
        """For a fit that holds all the `rows` of its `source`, which then need not be read again."""
        if options.untransform or not isinstance(source, Table):
            return self.predict(source, lenient=True, **vars(options))
        require_memory(source.n_rows * (3 if options.interval is None else 7), "the predictions")
        prediction, _ = predicted(self, source, rows, options, faults := Faults())
        if faults.errors:
            raise faults.errors[min(faults.errors)]
        return prediction

    def check(self, options: PredictionOptions) -> None:
        if options.times:
            raise InvalidRequest("times asks for survival, which only Cox regression predicts.", field="times")
        if options.interval is not None and self.uncertainty is None:
            raise InvalidRequest(
                "This fit has no standard errors, so it has no intervals. It needs more rows than terms and, "
                'with a penalty or a loss without a theory of its own, std_errors "bootstrap".',
                field="interval",
            )
        if options.interval == "prediction" and self.uncertainty and self.uncertainty.sigma is None:
            raise InvalidRequest(
                f"The {self.loss.kind} loss has no prediction interval, which rests on normal errors. "
                'Ask for "confidence", or fit the quantile loss at each end.',
                field="interval",
            )

    def blank_outputs(self, count: int, options: PredictionOptions) -> Outputs:
        """What `outputs` gives, for `count` rows that have no prediction."""
        names = ("predictions", "lower", "upper") if options.interval else ("predictions",)
        return {name: np.full(count, np.nan) for name in names}

    def spread(self, block: Block) -> Spread:
        assert self.uncertainty is not None
        return Spread(self.uncertainty.errors(self.gradients(block)), self.uncertainty.df, self.uncertainty.sigma)

    def outputs(self, block: Block, options: PredictionOptions) -> Outputs:
        eta, linkinv = self.eta(block), self.loss.link_function.linkinv
        if options.interval is None:
            return {"predictions": linkinv(eta)}
        errors, df, sigma = self.spread(block)
        if options.interval == "prediction" and sigma is not None:
            weights = block.columns[PRECISION].values if PRECISION in block.columns else 1.0
            errors = np.hypot(np.nan_to_num(errors), sigma / np.sqrt(np.where(weights > 0, weights, np.nan)))
        half = critical_values(options.level, df) * errors
        ends = linkinv(eta - half), linkinv(eta + half)  # The inverse link falls.
        return {"predictions": linkinv(eta), "lower": np.minimum(*ends), "upper": np.maximum(*ends)}

    def prediction(self, found: Outputs, warnings: list[Notice]) -> Prediction:
        chances = found["predictions"]
        prediction = Prediction(chances, found.get("lower"), found.get("upper"), warnings=warnings)
        if (classes := self.design.classes) is not None and (positive := self.design.positive) is not None:
            labels = np.array([*classes.levels, None], dtype=object)
            chosen = np.where(chances >= 0.5, positive, 1 - positive)
            prediction.classes = labels[np.where(np.isnan(chances), 2, chosen)].tolist()
        return prediction

    def unsupported(self, block: Block) -> Mask | None:
        """The rows that the fit says nothing about, if there can be any."""
        return None if self.redundancy is None else np.any(self.redundancy.is_broken_by(matrix_of(block)), axis=1)

    def unsupported_notice(self, count: int) -> Notice:
        assert self.redundancy is not None
        terms = listing(self.design.names[j] for j in self.redundancy.columns)
        detail = (
            f"In {counted(count)} to predict, {terms} did not follow from the other terms as in training. "
            "The fit cannot tell what that changes, so those predictions are arbitrary."
        )
        return Notice("not_estimable", detail)

    def unsupported_notices(self, findings: Findings) -> list[Notice]:
        return [self.unsupported_notice(count) for count in findings.unsupported.values()]
