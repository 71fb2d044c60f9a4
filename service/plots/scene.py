"""A fit and its rows, as the plots need them. Each part is computed on first use."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from regressd import solver
from regressd.solver.base.arrays import Indices, Vector
from regressd.solver.base.errors import InvalidRequest, TooFewRows, shorten, suggestion
from regressd.solver.base.run import require_memory
from regressd.solver.data.block import Block, join_columns
from regressd.solver.data.derived import with_columns
from regressd.solver.data.rows import Rows
from regressd.solver.data.table import Column, Source, Table, spell
from regressd.solver.design.design import Design
from regressd.solver.design.outline import Outline
from regressd.solver.design.weighting import Weighting
from regressd.solver.estimators.choose import estimator_for
from regressd.solver.estimators.estimator import Estimator
from regressd.solver.estimators.spec import FitSpec
from regressd.solver.expression.nodes import Call, Name, names_in
from regressd.solver.expression.parser import parse_expression
from regressd.solver.groups.fit import GroupedResult
from regressd.solver.groups.keys import Groups
from regressd.solver.losses.loss import Loss
from regressd.solver.model.joint import Arranged
from regressd.solver.model.prediction import Prediction
from regressd.solver.model.result import FitResult

from ..schemas.fit import PlotRequest

STEPS = 600
_MEMBERS = "(rows of the group)"


@dataclass(frozen=True)
class Points:
    """The rows that were fitted."""

    predicted: Vector
    residuals: Vector

    @property
    def observed(self) -> Vector:
        return self.predicted + self.residuals


def _in_group(grouping: Groups, group: int, subset: Weighting, table: Table) -> Column:
    return Column("number", 1.0 * (grouping.codes(table) == group) * (subset.of(table) if subset.fields else 1.0))


@dataclass
class Scene:
    """`questions` are fields that the plot adds to the fit's request."""

    spec: PlotRequest
    source: Source
    questions: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def options(self) -> FitSpec:
        return FitSpec.of(**self.spec.options())

    @cached_property
    def estimator(self) -> Estimator:
        return estimator_for(self.options).settled(self.source)

    @property
    def loss(self) -> Loss:
        """The request's loss, or the one that its formula implies."""
        return self.estimator.spec.loss

    @cached_property
    def prepared(self) -> Source:
        return self.estimator.prepared(self.source)

    @cached_property
    def outline(self) -> Outline:
        return self.estimator.outline(self.prepared)

    @cached_property
    def result(self) -> FitResult | GroupedResult:
        require_memory(8 * self.source.n_rows, "a plot of every row")
        wanted = {"residuals", "path"} if self.options.penalty else {"residuals"}
        options = self.spec.options() | self.questions
        options.update(interval=None, untransform=None, times=None)
        options["include"] = sorted({*self.options.include, *(wanted & self.estimator.fields)})
        return solver.fit(self.source, predict=True, **options)

    @cached_property
    def reply(self) -> dict[str, Any]:
        return self.result.to_dict()

    @property
    def single(self) -> FitResult:
        if self.options.by or not isinstance(self.result, FitResult):
            raise InvalidRequest("This plot shows one fit. Leave out 'by', or post one group's rows.", field="by")
        return self.result

    @cached_property
    def entries(self) -> dict[int, Mapping[str, Any]]:
        """The reply of each group that was fitted, by its position. Without `by`, there is one."""
        groups = self.reply["groups"] if self.options.by else [self.reply]
        if not (fitted := {k: entry for k, entry in enumerate(groups) if "error" not in entry}):
            raise TooFewRows("No group could be fitted, so there is nothing to draw. /v1/fit gives each cause.")
        return fitted

    def members(self, most: int) -> dict[str, "Scene"]:
        """The scene of each group, under its key. Without `by`, this one. Groups fitted in one batch have none."""
        if isinstance(result := self.result, FitResult):
            return {"": self}
        if len(self.entries) > most:
            detail = f"This plot can show {most} groups, and there are {len(self.entries):,}. Choose some with subset."
            raise InvalidRequest(detail, field="by")
        found, grouping, subset = {}, result.model.grouping, Weighting(subset=self.options.subset)
        for k, entry in self.entries.items():
            marks = {_MEMBERS: partial(_in_group, grouping, k, subset)}
            found[grouping.named(grouping.keys[k])] = member = Scene(self.spec, self.source)
            member.prepared = with_columns(self.prepared, marks, [*grouping.kinds, *subset.fields])
            member.options, member.estimator = replace(self.options, by=(), subset=_MEMBERS), self.estimator
            member.result = FitResult(result.formula, result.model.models[k], [], {}, {})
            member.reply = self.reply | dict(entry)
        return found

    @property
    def design(self) -> Design:
        """The fit's design or, with `by`, the first group's."""
        return self.result.model.design

    @cached_property
    def rows(self) -> Rows:
        """The rows of a single fit, as its model reads them."""
        model = self.single.model
        reading = model.reading(response=True, lenient=True)
        carried = {**self.estimator.reading.carried, **reading.carried}
        return model.rows(self.prepared, replace(reading, weighting=self.options.weighting, carried=carried))

    @cached_property
    def index(self) -> Indices:
        """The position in the table of each row that was fitted."""
        if not self.options.by:
            return np.concatenate(self.rows.collect(lambda block: block.index))
        _ = self.entries  # It names the cause if no group was fitted.
        return np.flatnonzero(np.isfinite(self.reply["residuals"]) & (self.sizes(self.options.weighting) > 0))

    @cached_property
    def counts(self) -> Vector:
        """How many observations each fitted row stands for."""
        return self.sizes(Weighting(frequency=self.options.frequency, subset=self.options.subset))[self.index]

    @cached_property
    def weights(self) -> Vector:
        """Each fitted row's weight times its frequency."""
        return self.sizes(self.options.weighting)[self.index]

    def sizes(self, weighting: Weighting) -> Vector:
        """How much each row of the table counts."""
        if not weighting.fields:
            return np.ones(self.source.n_rows)
        return np.concatenate(list(self.prepared.map(weighting.of, list(weighting.fields))))

    @cached_property
    def points(self) -> Points:
        return Points(*(self.reply[name][self.index] for name in ("predictions", "residuals")))

    @cached_property
    def spreads(self) -> dict[str, float]:
        """By a coefficient's name, the standard deviation of its column. Intercepts and thresholds have none."""

        def sums(block: Block) -> tuple[float, Vector, Vector]:
            weights = block.weighted(np.ones(len(block)))
            return block.weight, block.transposed_times(weights), block.squares(weights)

        total, first, second = self.rows.reduce(sums)
        spreads, form = np.sqrt(np.maximum(second / total - (first / total) ** 2, 0)), self.single.model.form
        owners = form.arrangement.columns(len(spreads)).tolist() if isinstance(form, Arranged) else range(len(spreads))
        named = [*enumerate(self.design.names), *zip(owners, form.names, strict=True)]
        return {name: float(spreads[j]) for j, name in named if j >= self.design.intercept}

    @property
    def response(self) -> str:
        node = self.outline.response
        inner = node.arguments[0] if isinstance(node, Call) and node.function in ("I", "C") else node
        text = str(inner).replace("`", "")
        if not self.loss.classes or (positive := self.design.positive) is None:
            return text
        level = self.design.classes and self.design.classes.levels[positive]
        return f"P({text} = {spell(level)})" if isinstance(level, str) else f"P({text})"

    @property
    def response_is_date(self) -> bool:
        node = self.outline.response
        return isinstance(node, Name) and self.design.kinds.get(node.name) == "date"

    @property
    def title(self) -> str:
        return self.options.formula + (f", by {', '.join(self.options.by)}" if self.options.by else "")

    @property
    def interval_name(self) -> str:
        return f"{100 * self.options.level:g}% confidence interval"

    @property
    def band_name(self) -> str:
        """The name of the interval that `predict` gives."""
        if self.options.interval != "prediction":
            return self.interval_name
        where = " at the median weight" if self._behind_weights else ""
        return f"{100 * self.options.level:g}% prediction interval{where}"

    def is_category(self, name: str) -> bool:
        """Whether the model has no value between this input's levels. Under `C`, that holds for a number too."""
        model, outline = self.result.model, self.design.outline
        calls = (node for term in outline.terms for node in term if isinstance(node, Call) and node.function == "C")
        carried = model.first.reading(response=False).carried
        return (
            name in (*model.key_columns, *outline.labels)
            or model.inputs[name] in ("text", "boolean")
            or carried.get(name, name not in outline.inputs)
            or any(isinstance(inner := call.arguments[0], Name) and inner.name == name for call in calls)
        )

    def column(self, name: str, as_labels: bool = False) -> Column:
        """A column of the table, in the rows fitted."""
        name = self.prepared.resolve(name)
        parts = self.prepared.map(lambda table: table.labels(name) if as_labels else table.column(name), [name])
        return join_columns(list(parts)).take(self.index)

    def levels(self, name: str) -> tuple[Column, Column]:
        """The column as labels, and its distinct values in order."""
        column = self.column(name, as_labels=True)
        values = np.unique(column.values[~column.missing()])
        values = values if column.ordered else np.array(sorted(values.tolist(), key=column.label), values.dtype)
        return column, Column(column.kind, values, column.levels)

    def along(self, names: list[str]) -> str | None:
        """The one of these inputs that the request asks to vary, if it does."""
        if (asked := self.spec.along) is None:
            return None
        if (name := self.prepared.find(asked) or asked) not in names:
            hint = suggestion(asked, names, "columns") if names else ""
            detail = f"along names {shorten(asked)!r}, which is no column that this plot can vary. {hint}"
            raise InvalidRequest(detail, field="along")
        return name

    def grid(self, values: Vector, steps: int = STEPS) -> Vector:
        """Points over the range of `values`, evenly spaced on the horizontal axis."""
        return (np.geomspace if self.spec.log_x else np.linspace)(np.nanmin(values), np.nanmax(values), steps)

    def typical(self, name: str, count: int) -> Column:
        """An input's median or commonest level, `count` times over."""
        if not self.is_category(name):
            return self._median(name, count)
        column = self.column(name, as_labels=True)
        _, firsts, places = np.unique(column.values, return_index=True, return_inverse=True)
        return column.take(np.full(count, firsts[np.bincount(places, self.counts).argmax()]))

    def _median(self, name: str, count: int) -> Column:
        return self.quantiles(name, [0.5]).take(np.zeros(count, int))

    def quantiles(self, name: str, shares: list[float]) -> Column:
        """Of the observations that have a value. Under `fill`, some rows fitted may have none."""
        present = ~(column := self.column(name)).missing()
        found = np.quantile(column.values[present], shares, axis=0, weights=self.counts[present], method="inverted_cdf")
        return Column(column.kind, found)

    @property
    def _behind_weights(self) -> list[str]:
        """The columns, other than the inputs, on which a prediction interval depends through a row's weight."""
        model, names = self.result.model, list[str]()
        for text in model.first.precision.fields if self.options.interval == "prediction" else ():
            names += [text] if self.source.find(text) else names_in(parse_expression(text))
        return [name for name in names if name not in model.inputs]

    def predict(self, columns: Mapping[str, Column], with_band: bool = True) -> Prediction:
        """Predictions for made-up rows. They hold any lags as columns of their own."""
        count = len(next(iter(columns.values())).values)
        columns = {name: self._median(name, count) for name in self._behind_weights} | dict(columns)
        model, table, options = replace(self.result.model, series=None), Table.of(columns), self.options
        more: dict[str, Any] = {"level": options.level, "lenient": True, "untransform": options.untransform}
        if with_band:
            try:
                return model.predict(table, options.interval or "confidence", **more)
            except InvalidRequest:
                if options.interval is not None:  # Otherwise the fit has no band, and none was asked for.
                    raise
        return model.predict(table, **more)
