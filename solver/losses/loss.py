"""What every loss provides. A loss works on rows and never sees the design.

A new smooth loss needs only `value` and `derivatives`. Everything else has a default that suits one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..base.arrays import EPSILON, Mask, Matrix, Vector
from ..base.errors import InvalidRequest, RegressdError, RowText, Unbounded
from ..data.block import Block
from ..data.folds import Strata
from ..data.medians import middle
from ..data.rows import Rows
from ..design.design import Classes
from .links import IDENTITY, Link
from .shape import Kinks, Shape, probe_shape, spread_of

if TYPE_CHECKING:
    from .whole import WholeCost

Eta: TypeAlias = Callable[[Block], Vector]

BY_CLASS = Strata(lambda block: block.y.astype(np.int64), lambda _: "of its class")
ROUNDED_RESIDUAL = 64 * EPSILON  # A residual below this share of the largest fitted value is rounding.


@dataclass(frozen=True)
class Loss(ABC):
    """`eta` is the model's value before any link. Subclasses add a `kind` field, and their parameters.

    This is the calculus that methods need. A mean comes from the `link_function`, and standard errors from
    `estimators.theory`.
    """

    kind: str

    def to_dict(self) -> dict[str, Any]:
        """As a request would give it."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def columns(self) -> Sequence[str]:
        """The table's columns that the loss reads from `Block.columns`."""
        return ()

    @property
    def link_function(self) -> Link:
        return IDENTITY

    @property
    def is_canonical(self) -> bool:
        """Whether the curvature is the Fisher information, which a solution's root then carries."""
        return False

    @property
    def classes(self) -> Classes | None:
        """Set where the response is a label."""
        return None

    @property
    def strata(self) -> Strata | None:
        """The kinds of response that every fold should have."""
        return None

    @property
    def whole(self) -> "WholeCost | None":
        """Set for a cost that is no mean over rows, and so has neither `value` nor `derivatives`."""
        return None

    @property
    def per_row(self) -> bool:
        return self.whole is None

    @property
    def of_residuals(self) -> bool:
        """Whether adding a constant to both y and `eta` changes nothing."""
        return False

    def guesses(self, y: Vector, mean: float) -> tuple[list[Vector], list[float]]:
        """What `eta` might be, row by row and as a constant. A loss may hide a link, or be finite on one side."""
        ordered, spread = np.sort(y), spread_of(y)
        trimmed = y.clip(ordered[len(y) // 20], ordered[-1 - len(y) // 20])
        levels = [mean, np.log(mean), middle(y), ordered[-1] + spread, ordered[0] - spread]
        return [y, trimmed, (y + mean) / 2, np.log((y + mean) / 2)], levels

    def check(self, block: Block) -> None:  # noqa: B027 (most losses take any response)
        """Refuse a response that the loss is not defined for."""

    @abstractmethod
    def value(self, block: Block, eta: Matrix) -> Matrix:
        """Each row's loss, before weighting. `eta` may hold several fits, with the rows on its last axis."""

    @abstractmethod
    def derivatives(self, block: Block, eta: Vector) -> tuple[Vector, Vector]:
        """The first and second derivatives of `value` by `eta`."""

    def slope(self, block: Block, eta: Matrix) -> Matrix:
        """The first derivative alone, for a loss that can give it faster."""
        return self.derivatives(block, eta)[0]

    def expansion(self, block: Block, eta: Vector) -> tuple[Vector, Vector, Vector]:
        """The value with both derivatives, for a loss that can share work between them."""
        return self.value(block, eta), *self.derivatives(block, eta)

    def cost_in(self, block: Block, eta: Matrix) -> Vector:
        """The cost of each fit in `eta`, where `block` holds all the rows."""
        return np.asarray(block.weighted(self.value(block, eta)).sum(axis=-1) / block.weight)

    def cost(self, rows: Rows, eta: Eta) -> float:
        """The weighted mean loss, or the whole cost."""
        total, weight = rows.reduce(partial(_total, self, eta))
        return total / weight

    def unit(self, block: Block, eta: Vector) -> float:
        """A change in `eta` that matters: a typical residual, unless there is a link."""
        sizes = np.abs(block.y - eta)
        largest = float(np.abs(eta).max())
        sizes = np.sort(sizes[sizes > ROUNDED_RESIDUAL * largest])
        return float(sizes[len(sizes) // 2]) if len(sizes) else largest or 1.0

    @property
    def may_have_kinks(self) -> bool:
        return False

    def kinks(self, block: Block) -> Kinks | None:
        """Where each row's slope jumps up, if any does."""
        return None

    def shape(self, sample: Block) -> Shape:
        return probe_shape(sample, self.expansion, self.of_residuals)

    def simplified(self, sample: Block, rows: Rows, penalised: bool) -> "Loss":
        """A loss with the same minimum on these rows that is easier to minimise."""
        return self

    @property
    def needs_scale(self) -> bool:
        """Whether the loss has no value until `at_scale` gives it the residuals' robust standard deviation."""
        return False

    @property
    def needs_theta(self) -> bool:
        """Whether the loss is only a start, until `estimating_theta` finds its family."""
        return False

    def at_scale(self, scale: float) -> "Loss":
        return self

    def no_minimum(self, terms: str) -> RegressdError:
        """The error for a cost that falls for ever as the coefficients of `terms` run off."""
        return Unbounded(
            f"The cost has no minimum: it keeps falling along {terms}. Use a loss that grows on both sides of "
            "its lowest point, or add bounds or a penalty."
        )


def _total(loss: Loss, eta: Eta, block: Block) -> tuple[float, float]:
    with np.errstate(all="ignore"):
        total = float(block.weighted(loss.value(block, eta(block))).sum())
    return total, block.weight


def refuse_response(block: Block, faulty: Mask, rule: str, advice: str) -> None:
    if faulty.any():
        place = int(np.argmax(faulty))
        detail = RowText(f"{rule}, but it is {block.y[place]:.15g} in row ", block.index[place], f". {advice}")
        raise InvalidRequest(detail, field="loss")
