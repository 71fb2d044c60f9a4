"""Average predictions with a column changed in every row: marginal effects, adjusted means and their pairs.

As in R's marginaleffects, every observation counts alike, whatever its weight. Each average is a sum over row blocks.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..base.arrays import Indices, Matrix, Vector
from ..base.errors import InvalidRequest, NotFinite, Notice, listing, shorten, suggestion
from ..base.run import checkpoint, current_run, require_memory, require_within
from ..data.block import Block
from ..data.derived import with_columns
from ..data.table import Column, Label, Table, spell
from ..design.factors import OTHER
from ..estimators.estimator import Estimator
from ..expression.functions import FUNCTIONS
from ..expression.nodes import COMPARISONS, Call, Name, Node, names_in, walk
from ..losses.links import IDENTITY
from ..model.model import Model
from ..model.tables import Estimate, estimates_of
from .coefficients import category_column
from .delta import Delta, Functions

# A slope in a column is a central difference over this share of the column's range, which leaves about ten digits.
STEP = 1e-6
LEAST_STEP = 1024  # In roundings of the value, so that a column far from zero still moves.
MOST_VALUES = 50  # A numeric column with more is a measurement, and has no levels to compare.
# Levels times rows, past which the limit on levels holds: where each level takes a pass, and where it is a shift.
MANY_PREDICTIONS, MANY_SHIFTS = 10**8, 10**9
SMALLEST_TUKEY_P = 1e-10  # Below this, the integral has no digits left, and Bonferroni's bound takes over.
_CHANGE = "\0change"


class _Range(NamedTuple):
    """A numeric column's ends in the rows fitted, and whether it holds only those two values."""

    low: float
    high: float
    is_binary: bool

    def joined(self, other: "_Range") -> "_Range":
        return _Range(min(self.low, other.low), max(self.high, other.high), self.is_binary and other.is_binary)


@dataclass(frozen=True)
class Averages:
    estimator: Estimator
    delta: Delta

    @property
    def model(self) -> Model:
        return self.delta.fit.model

    def margins(self, asked: Sequence[str] | bool) -> list[Estimate]:
        """A slope for a number; a difference for a 0/1 column, and for each level from the baseline."""
        design = self.model.design
        in_terms = {part.name for part in self._nodes() if isinstance(part, Name)}
        every = [name for name in design.outline.inputs if name in in_terms and design.kinds[name] != "matrix"]
        names = every if isinstance(asked, bool) else [self._input(name, "margins") for name in asked]
        numbers = [name for name in names if not self._is_category(name)]
        ranges = dict(zip(numbers, self._ranges(numbers), strict=True))
        found = self._plain_slopes([name for name in numbers if not ranges[name].is_binary])
        for name in [name for name in names if name not in found]:
            if name not in ranges:
                base, *others = self._at_levels(name, self._levels(name), "margins")
                found[name] = Functions.stacked(
                    [_difference(other, base, other.names[0]) for other in others] or [_difference(base, base, name)]
                )
            elif ranges[name].is_binary:
                found[name] = _difference(self._at_level(name, 1), self._at_level(name, 0), name)
            else:
                found[name] = self._slope(name, ranges[name])
        return self._by_class(self.delta.estimates(Functions.stacked([found[name] for name in names]))) if names else []

    def means(self, asked: str, at: Sequence[float]) -> dict[str, list[Estimate]]:
        """Each level's with their pairs, or else those `at` some values of a number."""
        name = self._input(asked, "means")
        if at and (self._is_category(name) or self.model.design.kinds[name] != "number"):
            raise InvalidRequest(f"at is for a numeric column, which {shorten(name)!r} is not here.", field="at")
        levels = [Column("number", np.empty(0)).label(value) for value in at] or self._levels(name)
        if not (at or self._is_category(name)) and len(levels) > MOST_VALUES:
            detail = f"{shorten(name)!r} is a number with {len(levels):,} values. Choose some with at, or use margins."
            raise InvalidRequest(detail, field="means")
        if at:
            require_within("max_compared_levels", len(levels), f"The number of levels of {name}")
        means = self._at_levels(name, levels, "means")
        table = {"means": self._by_class(self.delta.estimates(Functions.stacked(means)))}
        if len(means) > (most := current_run().limits.max_compared_levels):
            detail = (
                f"{shorten(name)!r} has {len(means):,} levels, and pairs are given for up to {most:,} "
                "(REGRESSD_MAX_COMPARED_LEVELS). margins compares each level with the baseline."
            )
            self.delta.warnings.append(Notice("too_many_pairs", detail))
            return table
        return table if at else table | {"pairs": self._pairs(means) if len(means) > 1 else []}

    def _nodes(self) -> Iterator[Node]:
        """All those of the curve or the terms."""
        outline = self.model.design.outline
        return (part for node in chain(filter(None, [outline.curve]), *outline.terms) for part in walk(node))

    def _at_levels(self, name: str, levels: Sequence[Label], field: str) -> list[Functions]:
        """Each level costs a pass over the rows, unless it only shifts their linear predictors."""
        require_memory(4 * len(levels) * len(self.model.coefficients), f"the {field} of every level")
        places, rows = self._own_columns(name, levels), self.delta.fit.problem.rows.count
        is_free = places is not None and self.model.loss.link_function is IDENTITY
        if not is_free and len(levels) * rows > (MANY_PREDICTIONS if places is None else MANY_SHIFTS):
            what = f"With {rows:,} rows, {field} should list other columns than {shorten(name)!r}"
            require_within("max_compared_levels", len(levels), f"{what}: its number of levels")
        if places is None:
            return [self._at_level(name, level) for level in levels]
        effects, last = np.append(self.model.coefficients, 0.0)[places], int(places.argmax())
        shifts = effects - effects[last]
        _, values, gradients = self._at_level(name, levels[last], shifts[last, None] if is_free else shifts)
        values, gradients = (
            values + is_free * shifts,
            np.broadcast_to(gradients, (len(levels), len(gradients.T))).copy(),
        )
        # The slope by the coefficient of the level that was set belongs to each level's own.
        slopes, gradients[:, places[last]] = gradients[:, places[last]].copy(), 0.0
        gradients[places >= 0, places[places >= 0]] = slopes[places >= 0]
        return [
            Functions([f"{name}[{spell(each)}]"], values[k, None], gradients[k, None]) for k, each in enumerate(levels)
        ]

    def _own_columns(self, name: str, levels: Sequence[Label]) -> Indices | None:
        """Each level's, or -1 for the baseline, if this is a large category that is only a term of its own."""
        design = self.model.design
        terms = zip(design.spans, design.outline.terms, strict=True)
        found = [(term, factors) for term, factors in terms if any(name in names_in(node) for node in factors)]
        is_alone = len(found) == 1 and len(found[0][1]) == 1 and name not in design.outline.outside_terms
        if not (self.model.is_linear and is_alone and name in design.known_levels and len(levels) > MOST_VALUES):
            return None
        columns = {design.names[j]: j for j in design.spans[found[0][0]]}
        places = np.array([columns.get(f"{found[0][0]}[{spell(level)}]", -1) for level in levels])
        return places if np.count_nonzero(places >= 0) == len(columns) else None

    def _pairs(self, means: Sequence[Functions]) -> list[Estimate]:
        """The later less the earlier of each pair, with Tukey's adjustment as in emmeans."""
        from scipy.stats import studentized_range

        level = self.delta.fit.spec.level
        pairs = Functions.stacked(
            [_difference(b, a, f"{b.names[0]} - {a.names[0]}") for k, b in enumerate(means) for a in means[:k]]
        )
        columns, dfs = self.delta.columns(pairs)
        critical: dict[float, float] = {}
        for k, df in enumerate(np.broadcast_to(dfs, len(pairs.names)).tolist() if len(means) > 2 else ()):
            checkpoint()
            if (error := columns[1, k]) > 0 and not math.isnan(columns[4, k]):
                df = float(f"{df:.3g}") if np.ndim(dfs) else df  # Each quantile is slow to find.
                critical[df] = critical.get(df) or studentized_range.ppf(level, len(means), df) / math.sqrt(2)
                adjusted = columns[3, k] * math.comb(len(means), 2)
                if adjusted > SMALLEST_TUKEY_P:
                    tail = studentized_range.sf(abs(columns[2, k]) * math.sqrt(2), len(means), df)
                    adjusted = np.clip(tail, columns[3, k], adjusted)
                columns[3, k] = adjusted
                columns[4:, k] = columns[0, k] - critical[df] * error, columns[0, k] + critical[df] * error
        return self._by_class(estimates_of(pairs.names, columns))

    def _input(self, asked: str, field: str) -> str:
        design = self.model.design
        name = self.delta.fit.problem.source.find(asked) or category_column(asked)
        if name not in design.outline.inputs or design.kinds[name] == "matrix":
            hint = suggestion(asked, [name for name in design.outline.inputs if name not in design.widths], "columns")
            raise InvalidRequest(
                f"{field} names {shorten(asked)!r}, which is no column of the terms. {hint}", field=field
            )
        return name

    def _is_category(self, name: str) -> bool:
        design = self.model.design
        return design.kinds[name] == "text" or name in design.outline.labels or name in design.known_levels

    def _by_class(self, rows: list[Estimate]) -> list[Estimate]:
        """With several classes, each quantity is given for the chance of each."""
        design = self.model.design
        if design.classes is None or design.positive is not None:
            return rows
        return [
            row.adding({"class": design.classes.levels[k % len(design.classes.levels)]}) for k, row in enumerate(rows)
        ]

    def _reduce(
        self, names: Sequence[str], function: Callable[[Block], Any], combine: Callable[[Any, Any], Any]
    ) -> Any:
        """Over the rows fitted, with these columns in each block."""
        problem, labels = self.delta.fit.problem, self.model.design.outline.labels
        reading = replace(
            problem.reading, carried={**problem.reading.carried, **{name: name in labels for name in names}}
        )
        return self.estimator.own_rows(self.delta.fit, problem.source, reading).reduce(function, combine)

    def _ranges(self, names: Sequence[str]) -> list[_Range]:
        def span(values: Vector) -> _Range:
            low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
            return _Range(low, high, {low, high} <= {0, 1} and not (values % 1 > 0).any())

        def of(block: Block) -> list[_Range]:
            return [span(block.columns[name].values) for name in names]

        return self._reduce(names, of, lambda a, b: list(map(_Range.joined, a, b))) if names else []

    def _levels(self, name: str) -> Sequence[Label]:
        return self.model.design.known_levels.get(name) or self._values(name)

    def _values(self, name: str) -> list[Label]:
        def distinct(block: Block) -> set[Label]:
            column = block.columns[name]
            values = np.unique(column.values[~column.missing()])
            require_within("max_levels", len(values), f"The number of levels of {name}")
            return set(map(column.label, values.tolist()))

        return sorted(self._reduce([name], distinct, set.union))

    def _average(
        self, term: str, columns: dict[str, Callable[[Table], Column]], shifts: Vector | None = None
    ) -> Functions:
        """With `columns` in place of the table's. A row's prediction is divided by its `_CHANGE`, if it has one.

        With `shifts`, there is an average with each of them added to the linear predictors.
        """
        fit, model = self.delta.fit, self.model
        source = with_columns(fit.problem.source, columns, [name for name in columns if name != _CHANGE])
        carried = {**fit.problem.reading.carried, **dict.fromkeys({_CHANGE} & columns.keys(), False)}

        def sums(block: Block) -> tuple[Vector, Matrix]:
            counts = np.ones(len(block)) if block.counts is None else block.counts
            with np.errstate(all="ignore"):
                return model.summed_means(
                    block, counts / block.columns[_CHANGE].values if _CHANGE in carried else counts
                )

        def shifted(shifts: Vector, block: Block) -> tuple[Vector, Matrix]:
            offset = np.zeros(len(block)) if block.offset is None else block.offset
            values, gradients = zip(*(sums(replace(block, offset=offset + shift)) for shift in shifts), strict=True)
            return np.concatenate(values), np.vstack(gradients)

        rows = self.estimator.own_rows(fit, source, replace(fit.problem.reading, carried=carried))
        values, gradients = rows.reduce(sums if shifts is None else partial(shifted, shifts))
        return Functions([term] * len(values), values / rows.n, gradients / rows.n)

    def _at_level(self, name: str, level: Label, shifts: Vector | None = None) -> Functions:
        as_labels, term, design = self._is_category(name), f"{name}[{spell(level)}]", self.model.design
        if isinstance(level, str) and design.kinds[name] != "text" and name in design.known_levels:
            # Pooled levels are text, whatever the column holds. Any of the rare values stands for them all.
            values, common = self._values(name), set(design.known_levels[name])
            level = next((v for v in values if (spell(v) if spell(v) in common else OTHER) == level), level)

        def constant(table: Table) -> Column:
            column = table.labels(name) if as_labels else table.column(name)
            if isinstance(level, str) and column.kind != "date":
                return Column("text", np.where(column.missing(), -1, 0).astype(np.int32), [level])
            value = np.datetime64(level, "ms").astype(np.int64) / 86_400_000 if isinstance(level, str) else float(level)
            return Column(column.kind, np.where(column.missing(), np.nan, value))

        return self._average(term, {name: constant}, shifts)

    def _slope(self, name: str, span: _Range) -> Functions:
        jumps = any(_jumps(part) and name in names_in(part) for part in self._nodes() if isinstance(part, Call))
        reach = STEP * (span.high - span.low or abs(span.high) or 1.0)

        def moved(steps: int, table: Table) -> Column:
            column = table.column(name)
            # A positive column may be under a logarithm, so its steps shrink with it.
            step = np.minimum(reach, 10 * STEP * column.values) if span.low > 0 else reach
            least = LEAST_STEP * np.spacing(np.abs(column.values))
            return Column(column.kind, column.values + steps * np.maximum(step, least))

        # Rows that lie on a jump must not be moved across it.
        before, after = (partial(moved, steps) for steps in ((1, 2) if jumps else (-1, 1)))

        def change(table: Table) -> Column:
            return Column("number", np.nan_to_num(after(table).values - before(table).values, nan=math.inf))

        try:
            above, below = (self._average(name, {name: side, _CHANGE: change}) for side in (after, before))
        except NotFinite:
            return self._undefined(name, f"The prediction has no slope in {listing([name])} at some rows.")
        slope = _difference(above, below, name)
        if jumps and not slope.gradients.any():
            return self._undefined(name, f"The prediction only jumps with {listing([name])}. Compare values by means.")
        if jumps:
            detail = f"The prediction jumps at some values of {listing([name])}. Its margin is the slope between them."
            self.delta.warnings.append(Notice("margin_ignores_steps", detail))
        return slope

    def _undefined(self, name: str, cause: str) -> Functions:
        self.delta.warnings.append(Notice("not_estimable", f"{cause} Its margin is null."))
        shape = self._average(name, {})
        return shape._replace(values=shape.values * math.nan, gradients=shape.gradients * 0)

    def _plain_slopes(self, names: Sequence[str]) -> dict[str, Functions]:
        """Exact, and in one pass for all the columns that are only a term of their own."""
        model, design, fit = self.model, self.model.design, self.delta.fit
        elsewhere = {*design.layout.derived_from, *design.outline.outside_terms}
        plain = [name for name in names if name in design.layout.plain and name not in elsewhere]
        if not (model.is_plain and plain):
            return {}
        link = model.loss.link_function

        def sums(block: Block) -> tuple[float, Vector]:
            eta, counts = model.eta(block), 1.0 if block.counts is None else block.counts
            return float((counts * link.mu_eta(eta)).sum()), block.transposed_times(counts * link.mu_eta2(eta))

        slope, curvature = (total / fit.n for total in fit.rows.reduce(sums))
        found = {}
        for name in plain:
            gradient = (coefficient := model.coefficients[place := design.layout.plain[name]]) * curvature
            gradient[place] += slope
            found[name] = Functions([name], np.array([coefficient * slope]), gradient[None])
        return found


def _jumps(call: Call) -> bool:
    return call.function in (*COMPARISONS, "sign") or (
        call.function in FUNCTIONS and FUNCTIONS[call.function].staircase
    )


def _difference(first: Functions, second: Functions, term: str) -> Functions:
    return Functions([term] * len(first.values), first.values - second.values, first.gradients - second.gradients)
