"""A model for each group, which sends every row to its own group's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, get_args

import numpy as np

from ..base.arrays import Indices, Matrix, Vector
from ..base.errors import InvalidRequest, Notice, RowText, UnknownLevel
from ..base.run import checkpoint, require_memory, require_within
from ..data.block import Block, join_blocks, numbers_of
from ..data.gaps import as_sent
from ..data.rows import Rows, add, no_rows
from ..data.table import Column, Kind, Label, Source, Table
from ..design.columns import read_column
from ..design.design import Design
from ..design.faults import Faults
from ..design.reader import Reading
from ..design.training import fitted_rows
from ..expression.evaluate import evaluate
from ..expression.nodes import is_column
from ..losses.loss import Loss
from ..model.document import FORMAT, knowledge_of, with_knowledge
from ..model.findings import Findings
from ..model.metrics import Metrics
from ..model.model import Model
from ..model.prediction import Prediction
from ..model.request import PredictionOptions, ScoringOptions
from ..model.scorer import PLAIN, Scorer
from ..model.scoring import Part, Scoring
from .keys import MISSING, UNKNOWN, Groups, keys_in, rows_by_group
from .stack import Stack, load_member


@dataclass(frozen=True)
class GroupedModel(Scorer):
    """A group's fit is among `models`, by its position in the grouping, or in the `stack`. One in neither failed."""

    grouping: Groups
    models: Mapping[int, Model]
    stack: Stack | None = None

    @cached_property
    def _all_models(self) -> list[Model]:
        return [*([self.stack.template] if self.stack else []), *self.models.values()]

    @property
    def first(self) -> Model:
        return self._all_models[0]

    @cached_property
    def _places(self) -> Indices:
        """Each group's entry in the stack, or -1. The last two stand for the codes MISSING and UNKNOWN."""
        places = np.full(len(self.grouping.keys) + 2, -1)
        if self.stack:
            places[self.stack.groups] = np.arange(len(self.stack.groups))
        return places

    @property
    def group_count(self) -> int:
        return len(self.grouping.keys)

    @property
    def key_columns(self) -> Sequence[str]:
        return list(self.grouping.kinds)

    @cached_property
    def inputs(self) -> Mapping[str, Kind]:
        """The columns that a prediction needs, the key's among them."""
        return {**self.first.inputs, **self.grouping.kinds}

    @property
    def loss(self) -> Loss:
        """The first group's. A parameter that was estimated, such as Huber's delta, differs between groups."""
        return self.first.loss

    @property
    def design(self) -> Design:
        """The first group's. The formula and the kinds of columns are the same in all."""
        return self.first.design

    @property
    def widths(self) -> Mapping[str, int]:
        return self.first.widths

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "by": [list(pair) for pair in self.grouping.kinds.items()],
            "keys": list(map(list, self.grouping.keys)),
            "models": [{"group": group, "model": model.to_dict()} for group, model in self.models.items()],
            "stack": self.stack and self.stack.to_dict(),
            **knowledge_of(self),
        }

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> "GroupedModel":
        kinds, keys = dict(document["by"]), list(map(tuple, document["keys"]))
        require_within("max_groups", max(len(keys), len(document["models"])), "The number of groups")
        known = {*get_args(Kind)} - {"matrix"}
        if not kinds or not all(isinstance(name, str) and kind in known for name, kind in kinds.items()):
            raise ValueError("by must list the key's columns with their kinds")
        labelled = all(len(key) == len(kinds) and all(isinstance(x, str | int | float) for x in key) for key in keys)
        if not labelled or len(set(keys)) < len(keys):
            raise ValueError("the keys must be distinct, with one label for each column of by")
        stack = None if document["stack"] is None else Stack.from_dict(document["stack"])
        groups = [entry["group"] for entry in document["models"]] + (stack.groups.tolist() if stack else [])
        if not groups or len({*groups} & {*range(len(keys))}) < len(groups) or {*map(type, groups)} != {int}:
            raise ValueError("each fit must belong to a key of its own")
        models = {}
        for entry in document["models"]:
            checkpoint()
            models[entry["group"]] = load_member(entry["model"])
        grouped = cls(Groups(kinds, keys), models, stack)
        if len({(m.design.outline.formula, m.loss.kind, tuple(m.inputs)) for m in grouped._all_models}) > 1:
            raise ValueError("the groups must share one formula and one loss")
        return with_knowledge(grouped, document)

    def check(self, options: PredictionOptions) -> None:
        """Intervals are given if any group has them."""
        capable = next((model for model in self.models.values() if model.uncertainty), self.first)
        (self.stack.model(np.zeros(0, int), dict) if self.stack else capable).check(options)

    def prepared(self, source: Source, response: bool) -> Source:
        source = as_sent(source, self.first.missing_codes, self._known_levels)
        return self.first.prepared(source, response)

    @cached_property
    def _known_levels(self) -> dict[str, set[Label]]:
        levels = {name: {key[k] for key in self.grouping.keys} for k, name in enumerate(self.grouping.kinds)}
        for model in self._all_models:
            for name, known in model.known_levels.items():
                levels.setdefault(name, set()).update(known)
        return levels

    def groups_of(self, table: Table) -> Indices:
        return self.grouping.codes(table)

    def parts(self, table: Table, faults: Faults) -> Iterator[Part]:
        codes = self._codes(table, faults)
        places = self._places[codes]
        if self.stack and len(stacked := np.flatnonzero(places >= 0)):
            whole = len(stacked) == table.n_rows and not table.first_row
            model = self.stack.model(places[stacked], self._sizes)
            yield Part(stacked, table if whole else table.take(stacked), model)
        for group, rows in rows_by_group(codes, (places < 0) & (codes > MISSING)).items():
            if group in self.models:
                yield Part(rows, table.take(rows), self.models[group], group, self._prefix(group))
            elif faults.listed:
                faults.add(table.first_row + rows, partial(self._failed, group, table.first_row + rows))

    def _sizes(self) -> Mapping[str, Matrix]:
        return self.training.profile.sizes if self.training else {}

    def _failed(self, group: int, rows: Indices, place: int) -> InvalidRequest:
        detail = RowText("Row ", rows[place], " is in a group that could not be fitted.")
        return InvalidRequest(self._prefix(group) + detail, column=self.key_columns[0], code="group_failed")

    def _codes(self, table: Table, faults: Faults) -> Indices:
        local, keys = keys_in(self.grouping.kinds, table)
        codes = self.grouping.recoded(local, keys)
        new = np.flatnonzero(codes == UNKNOWN)

        def unknown(place: int) -> UnknownLevel:
            after = f" has {self.grouping.named(keys[local[new[place]]])}, a group that the fit never saw."
            return UnknownLevel(RowText("Row ", table.first_row + new[place], after), column=self.key_columns[0])

        faults.add(table.first_row + new, unknown)
        for name, kind in self.grouping.kinds.items() if (codes == MISSING).any() else ():
            faults.add_gaps(table.first_row + np.flatnonzero(read_column(table, name, kind).missing()), name)
        return codes

    def _prefix(self, group: int | None) -> str:
        return "" if group is None else f"For {self.grouping.named(self.grouping.keys[group])}: "

    def assembled(self, count: int, parts: Sequence[tuple[Any, Prediction]], options: ScoringOptions) -> Prediction:
        prediction = Prediction.assembled(count, parts, with_interval=options.interval is not None)
        if self.design.classes is not None and prediction.classes is None:
            prediction.classes = [None] * count
        if "contributions" in options.include:
            blank = {term: np.full(count, np.nan) for term in self.first.terms}
            prediction.more.setdefault("contributions", {"terms": blank})
        return prediction

    def unsupported_notices(self, findings: Findings) -> list[Notice]:
        """One of each kind, about the first group that it concerns."""
        bare = Notice("no_interval", "The fit has no standard errors, so it gives no intervals.")
        found = [(min(group or 0 for group in findings.bare), bare)] if findings.bare else []
        if groups := [group for group in findings.unsupported if group is not None]:
            found.append((min(groups), self.models[min(groups)].unsupported_notice(findings.unsupported[min(groups)])))
        return [Notice(notice.code, self._prefix(group) + notice.detail) for group, notice in found]

    def effects(self, source: Source, reading: Reading) -> dict[str, Any]:
        """Stacked groups share one design, which knows only the levels' rows over all of them."""
        found, grouping, design = super().effects(source, reading), self.grouping, self.design
        if self.stack is None or not design.categories:
            return found
        usable, names = fitted_rows(source, design.outline, reading)

        def sizes(table: Table) -> tuple[Matrix, ...]:
            groups = grouping.codes(table)
            rows, found = np.flatnonzero(usable(table) & (groups >= 0)), []
            for category in design.categories:
                if is_column(node := category.node):
                    values = read_column(table, node.name, design.kinds[node.name])
                else:
                    values = Column("number", evaluate(node, lambda name: numbers_of(table.labels(name.name), name)))
                found.append(np.zeros((len(grouping.keys), len(category.levels))))
                np.add.at(found[-1], (groups[rows], category.codes(values)[rows]), 1)
            return tuple(found)

        texts = (category.text for category in design.categories)
        return found | {"sizes": dict(zip(texts, source.reduce(sizes, add, names), strict=True))}

    def metrics_on(self, source: Source, scoring: Scoring) -> Metrics:
        """Over the rows of all groups together."""
        rows = Rows.of(self._linear_predictors(source, scoring))
        return self.first.metrics(rows, lambda block: block.x[:, 0] if block.x.shape[1] == 1 else block.x)

    def residuals(self, source: Source) -> Vector:
        """y less the prediction, or NaN, for each row of the source that was fitted."""
        scoring = Scoring(replace(self, training=None), PLAIN, lenient=True, response=True)
        block, residuals = self._linear_predictors(source, scoring), np.full(source.n_rows, np.nan)
        residuals[block.index] = block.y - self.loss.link_function.linkinv(block.x[:, 0])
        return residuals

    def _linear_predictors(self, source: Source, scoring: Scoring) -> Block:
        """The rows that have a response and a prediction, with their model's value as the only column."""
        require_memory(source.n_rows * (len(self.design.outline.used) + 10), "scoring the rows")
        parts = source.map(partial(_blocks, scoring), self.columns_read(source, scoring))
        if not (blocks := [block for part in parts for block in part]):
            raise no_rows()
        return join_blocks(blocks)


def _blocks(scoring: Scoring, table: Table) -> list[Block]:
    def of(part: Part, reading: Reading, block: Block) -> Block:
        with np.errstate(all="ignore"):
            eta = part.model.eta(block).reshape(len(block), -1)
        columns = {name: block.columns[name] for name in reading.carried}
        return Block(eta, block.y, table.first_row + part.places(block.index), columns=columns)

    blocks = []
    for part in scoring.scorer.parts(table, Faults()):
        checkpoint()
        reading = scoring.reading(part.model)
        blocks += part.model.rows(part.table, reading).collect(partial(of, part, reading))
    return blocks
