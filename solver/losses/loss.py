"""What every loss provides. A loss works on rows and never sees the design."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from solver.arrays import Vector
from solver.block import Block
from solver.table import Label


@dataclass(frozen=True)
class Loss(ABC):
    """`eta` is the model's value before any link. Subclasses add a `kind` field, and their parameters."""

    kind: str
    two_classes: ClassVar[bool] = False

    @property
    def columns(self) -> Sequence[str]:
        """The table's columns that the loss reads from `Block.columns`."""
        return ()

    @property
    def positive_label(self) -> Label | None:
        """With `two_classes`, the label that counts as 1, if not the later in sorted order."""
        return None

    def mean(self, eta: Vector) -> Vector:
        """The prediction, which rises with `eta`."""
        return eta

    @abstractmethod
    def value(self, block: Block, eta: Vector) -> Vector:
        """Each row's loss, before weighting."""

    @abstractmethod
    def derivatives(self, block: Block, eta: Vector) -> tuple[Vector, Vector]:
        """The first and second derivatives of `value` by `eta`."""
