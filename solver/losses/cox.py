"""Cox's (1972) partial likelihood, for times to an event. y is the time at which a row's follow-up stops."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..base.arrays import Indices, Matrix, Vector
from ..base.errors import InvalidRequest, NotANumber, RowText, Separation, shorten
from ..data.block import Block
from ..data.folds import Strata
from ..data.rows import Rows
from ..data.sampling import without_design
from .joint import JointLoss
from .likelihood import SEPARATION_REMEDY
from .links import LOG
from .loss import Eta, refuse_response
from .risk_sets import RiskSets


@dataclass(frozen=True)
class Cox(JointLoss):
    """Proportional hazards, with Efron's ties. A left side Surv(time, event) implies it."""

    kind: Literal["cox"] = "cox"
    link_function = LOG
    per_row = False

    def value(self, block: Block, eta: Matrix) -> Matrix:
        raise self.misplaced("this kind of model")

    def no_minimum(self, terms: str) -> Separation:
        return Separation(
            f"The events are separated by {terms}, as when a level has none: each event's row is the most extreme of "
            f"those at risk, so the hazard ratio is 0 or infinite. {SEPARATION_REMEDY}"
        )


@dataclass(frozen=True)
class Survival(Cox):
    """The loss with what the formula tells it: the columns or expressions of `Block.columns` that it reads."""

    start: str | None = None
    event: str | None = None
    groups: Sequence[str] = ()

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind}

    @property
    def columns(self) -> Sequence[str]:
        return [text for text in (self.start, self.event) if text is not None]

    @property
    def strata(self) -> Strata:
        return Strata(lambda block: self.events_in(block).astype(np.int64), lambda code: "with an event" * code)

    def events_in(self, block: Block) -> Vector:
        return np.ones(len(block)) if self.event is None else block.columns[self.event].values

    def check(self, block: Block) -> None:
        for text in self.columns:
            if (column := block.columns[text]).kind in ("text", "matrix"):
                advice = (
                    f' Compare text, as in {shorten(text)} == "{shorten(column.levels[0])}".' if column.levels else ""
                )
                raise NotANumber(f"Surv needs one number in each row from {shorten(text)}.{advice}", field="formula")
        if (faulty := ((events := self.events_in(block)) != 0) & (events != 1)).any():
            name, code = shorten(str(self.event)), events[faulty][0]
            before = f"The event must be 0 (censored) or 1, but {name} is {code:g} in row "
            after = f". Say which code is the event, as in {name} == {code:g}."
            raise InvalidRequest(RowText(before, block.index[faulty][0], after), field="formula")
        if self.start is not None:
            start = block.columns[self.start].values
            is_sound = np.isfinite(start) & (block.y > start)
            refuse_response(block, ~is_sound, "The stop time must be after the start", "Correct or remove that row.")

    def strata_in(self, block: Block) -> Indices | None:
        """Numbered from 0, in no particular order."""
        codes = None
        for name in self.groups:
            own = np.unique(block.columns[name].values, return_inverse=True)[1]
            codes = own if codes is None else np.unique(codes * (own.max() + 1) + own, return_inverse=True)[1]
        return codes

    def risk_sets(self, block: Block) -> RiskSets:
        """`block` holds all the rows."""
        self.check(block)
        start, weights = None if self.start is None else block.columns[self.start].values, np.ones(len(block))
        events = self.events_in(block) == 1
        return RiskSets.of(start, block.y, events, self.strata_in(block), block.weighted(weights), block.counts)

    def cost(self, rows: Rows, eta: Eta) -> float:
        block = without_design(rows, eta)
        sets = self.risk_sets(block)
        with np.errstate(all="ignore"):
            return sets.hazards(block.x[sets.order, 0]).cost / block.weight
