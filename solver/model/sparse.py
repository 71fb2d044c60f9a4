"""A linear model with large categories. It has a coefficient for each level, and never builds their columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from ..base.arrays import Mask, Vector
from ..base.errors import Notice
from ..data.block import Block
from .absorbed import is_moved, not_estimable
from .document import numbers_in
from .level_covariance import LevelCovariance, LevelUncertainty
from .model import Model, Spread


@dataclass(frozen=True, kw_only=True)
class SparseModel(Model):
    """`null`, where some terms are redundant, has random coefficients that change no training row."""

    kind: ClassVar[str] = "sparse"
    is_linear: ClassVar[bool] = True
    looks_up_levels: ClassVar[bool] = True

    null: Vector | None = None

    def eta(self, block: Block) -> Vector:
        eta = block.times(self.coefficients)
        return eta if block.offset is None else eta + block.offset

    def spread(self, block: Block) -> Spread:
        if block.indicators is None or not isinstance(uncertainty := self.uncertainty, LevelUncertainty):
            return super().spread(block)
        errors = uncertainty.mapped(uncertainty.levels.row_forms(block.indicators), lambda each: block.times(each.T).T)
        return Spread(errors, uncertainty.df, uncertainty.sigma)

    def unsupported(self, block: Block) -> Mask | None:
        if self.null is None:
            return None
        coded = block.indicators
        return is_moved(block.x * self.null if coded is None else coded.summands(block.dense, self.null))

    def unsupported_notice(self, count: int) -> Notice:
        return not_estimable(count)

    def state(self) -> dict[str, Any]:
        state: dict[str, Any] = {"null": None if self.null is None else self.null.tolist()}
        if isinstance(self.uncertainty, LevelUncertainty):
            state |= {"partner": self.uncertainty.partner.tolist(), "levels": self.uncertainty.levels.to_dict()}
        return state

    @classmethod
    def restored(cls, state: Mapping[str, Any], **common: Any) -> Self:
        design, plain = common["design"], common["uncertainty"]
        if len(common["coefficients"]) != len(design.names) or not design.layout.coded:
            raise ValueError("the coefficients must match the formula's terms")
        if "levels" in state:
            common["uncertainty"] = LevelUncertainty(
                **vars(plain),
                partner=numbers_in(state, "partner", *plain.root.shape),
                levels=LevelCovariance.from_dict(state["levels"], design.layout),
            )
        return cls(**common, null=None if state["null"] is None else numbers_in(state, "null", len(design.names)))


MODEL = SparseModel
