"""A model with absorbed fixed effects: its coefficients, and an effect for each level of each absorbed term."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self, get_args

import numpy as np

from ..base.arrays import Mask, Vector
from ..base.errors import InvalidRequest, Notice, counted
from ..base.run import require_memory
from ..data.block import Block
from ..data.derived import with_expressions
from ..data.rows import Rows
from ..data.table import Kind, Label, Source
from ..design.design import Design
from ..design.groupings import GroupedReader, Grouping, code_column, text_levels
from ..design.layout import Layout
from ..design.reader import Reading
from .document import numbers_in
from .model import Model
from .request import PredictionOptions
from .tables import Estimate, estimates_of

NOT_NULL = 1e-5  # The null vector's entries are of size 1, and the sparse solve leaves them an error far below this.


def without_intercept(design: Design) -> Design:
    """The effects take the intercept's place. Categories keep their baselines, and columns their shifts."""
    if not design.intercept:
        return design
    outline, layout = replace(design.outline, intercept=False), Layout(design.layout.terms, False)
    return replace(design, outline=outline, layout=layout, names=design.names[1:], shift=design.shift[1:])


class NullVector:
    """Random values of the coefficients and effects that change no training row. A row that they change is not
    estimable. Finding them takes a solve, so it waits until a model first predicts or is saved.
    """

    def __init__(self, source: Callable[[], Sequence[Vector]] | Sequence[Vector]) -> None:
        self._source = source

    @property
    def parts(self) -> Sequence[Vector]:
        source = self._source
        self._source = found = source() if callable(source) else source
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        return NullVector, (self.parts,)


@dataclass(frozen=True, kw_only=True)
class AbsorbedModel(Model):
    """`level_effects` has a vector for each of the `groupings`: each level's effect, and then their mean over the rows.

    The effects go with the shifted columns. `grouped_by` are the table's columns that the groupings read.
    """

    kind: ClassVar[str] = "absorbed"
    looks_up_levels: ClassVar[bool] = True

    groupings: Sequence[Grouping]
    grouped_by: Mapping[str, Kind]
    level_effects: Sequence[Vector]
    null: NullVector
    had_intercept: bool

    @cached_property
    def inputs(self) -> Mapping[str, Kind]:
        return {**self.grouped_by, **self.design.inputs}

    @cached_property
    def known_levels(self) -> Mapping[str, Collection[Label]]:
        return {**text_levels(self.groupings), **self.design.known_levels}

    @cached_property
    def _keys(self) -> list[str]:
        return list(dict.fromkeys(name for grouping in self.groupings for name in grouping.keys))

    def prepared(self, source: Source, response: bool) -> Source:
        expressions = {text: "formula" for text in self._keys if text not in self.grouped_by}
        return with_expressions(super().prepared(source, response), expressions)

    def reading(self, response: bool, lenient: bool = False) -> Reading:
        reading = super().reading(response, lenient)
        return replace(reading, carried={**dict.fromkeys(self._keys, True), **reading.carried})

    def rows(self, source: Source, reading: Reading) -> Rows:
        rows = super().rows(source, reading)
        assert rows.open_reader is not None
        reader = partial(GroupedReader, rows.open_reader, self.groupings, reading)
        return replace(rows, open_reader=reader)

    @cached_property
    def terms(self) -> Sequence[str]:
        return list(dict.fromkeys([*self.design_terms, *(grouping.term for grouping in self.groupings)]))

    def term_values(self, block: Block) -> dict[str, Vector]:
        """A term that is also absorbed has no coefficient, so its effects stand for it."""
        absorbed = (grouping.term for grouping in self.groupings)
        return super().term_values(block) | dict(zip(absorbed, _looked_up(self.level_effects, block), strict=True))

    def eta(self, block: Block) -> Vector:
        return sum(_looked_up(self.level_effects, block), super().eta(block))

    def listed_effects(self) -> list[Estimate]:
        """For the columns as written. The first term's carry the intercept, and each other's first level is 0."""
        require_memory(80 * sum(map(len, self.groupings)), "the list of effects")
        orders = [grouping.order() for grouping in self.groupings]
        origins = [float(effects[order[0]]) for effects, order in zip(self.level_effects, orders, strict=True)]
        origins[0] = float(self.design.shift @ self.coefficients) - sum(origins[1:])
        names = [name for each, order in zip(self.groupings, orders, strict=True) for name in each.take(order).names()]
        columns = np.full((6, len(names)), np.nan)
        columns[0] = np.concatenate(
            [e[order] - at for e, order, at in zip(self.level_effects, orders, origins, strict=True)]
        )
        return estimates_of(names, columns)

    def unsupported(self, block: Block) -> Mask:
        dense, *levels = self.null.parts
        terms = [block.x * dense, *(part[:, None] for part in _looked_up(levels, block))]
        return is_moved(np.hstack(terms))

    def unsupported_notice(self, count: int) -> Notice:
        return not_estimable(count)

    def check(self, options: PredictionOptions) -> None:
        if options.interval is not None:
            raise no_intervals()
        super().check(options)

    def to_dict(self) -> dict[str, Any]:
        """The document's formula is the one before the bar, which has the intercept."""
        document = super().to_dict()
        return document | {"shift": [0.0] * self.had_intercept + document["shift"]}

    def state(self) -> dict[str, Any]:
        return {
            "groupings": [grouping.to_dict() for grouping in self.groupings],
            "grouped_by": dict(self.grouped_by),
            "effects": [part.tolist() for part in self.level_effects],
            "null": [part.tolist() for part in self.null.parts],
        }

    @classmethod
    def restored(cls, state: Mapping[str, Any], **common: Any) -> Self:
        design, groupings = without_intercept(common["design"]), list(map(Grouping.from_dict, state["groupings"]))
        sizes = [len(design.names), *(len(grouping) + 1 for grouping in groupings)]
        if len(common["coefficients"]) != sizes[0] or not set(state["grouped_by"].values()) <= set(get_args(Kind)):
            raise ValueError("the coefficients and the kinds of columns must match the formula")

        def vectors(field: str, sizes: list[int]) -> list[Vector]:
            return [numbers_in({field: part}, field, size) for part, size in zip(state[field], sizes, strict=True)]

        had_intercept, common["design"] = common["design"].intercept, design
        return cls(
            **common,
            groupings=groupings,
            grouped_by=dict(state["grouped_by"]),
            level_effects=vectors("effects", sizes[1:]),
            null=NullVector(vectors("null", sizes)),
            had_intercept=had_intercept,
        )


def _looked_up(parts: Sequence[Vector], block: Block) -> list[Vector]:
    """A new level's code is negative, and gets the last entry."""
    return [
        part.take(np.maximum(block.columns[code_column(k)].values, -1, dtype=np.intp)) for k, part in enumerate(parts)
    ]


def is_moved(terms: Vector) -> Mask:
    """Given each row's terms along a null vector, whether they fail to cancel."""
    return np.asarray(np.abs(terms.sum(axis=1)) > NOT_NULL * np.maximum(np.abs(terms).max(axis=1), 1.0))


def not_estimable(count: int) -> Notice:
    return Notice(
        "not_estimable",
        f"The fit does not determine {counted(count)} to predict: no training rows connect their levels, or a term "
        "that was left out does not follow from the others as it did in training. Those predictions are arbitrary.",
    )


def no_intervals() -> InvalidRequest:
    return InvalidRequest(
        "Absorbed effects have no standard errors, so their predictions have no intervals. Write them as terms, "
        "as in y ~ x + C(firm).",
        field="interval",
    )


MODEL = AbsorbedModel
