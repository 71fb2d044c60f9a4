"""A cumulative link model (McCullagh, 1980, "Regression models for ordinal data").

The chance of class k or a lower one is the inverse link of threshold k less the terms.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ..base.arrays import Matrix, Vector
from ..data.block import Block
from ..data.table import spell
from ..design.design import Design
from ..design.form import matrix_of
from ..linalg.indicators import side_by_side
from ..optimize.joint.likelihood import CoefficientLayout
from .classes import ClassModel, classes_of
from .joint import Arranged
from .model import Equation


def ordinal_form(design: Design) -> Arranged:
    cuts = [f"{spell(low)}|{spell(high)}" for low, high in pairwise(classes_of(design))]
    return Arranged(design, CoefficientLayout(thresholds=len(cuts)), [*cuts, *design.names[1:]])


@dataclass(frozen=True)
class OrdinalModel(ClassModel):
    """`coefficients` are the `thresholds`, and then one for each column but the intercept."""

    kind = "ordinal"

    @classmethod
    def restored(cls, state: Mapping[str, Any], **common: Any) -> Self:
        model = super().restored(state, **common)
        if not model.design.intercept or (np.diff(model.thresholds) <= 0).any():
            raise ValueError("the thresholds must rise")
        return model

    @cached_property
    def form(self) -> Arranged:
        return ordinal_form(self.design)

    @property
    def thresholds(self) -> Vector:
        return self.coefficients[: len(classes_of(self.design)) - 1]

    @property
    def slopes(self) -> Vector:
        """One for each column of the design, with 0 for the intercept."""
        return np.append(0.0, self.coefficients[len(self.thresholds) :])

    def equations(self, response: str) -> list[Equation]:
        return [Equation(f"{self.loss.link_function.name}(P({self.response_name} ≤ k))", minuend="threshold[k]")]

    def eta(self, block: Block) -> Matrix:
        return (self.thresholds[:, None] - block.linear(self.slopes)).T

    def by_coefficients(self, block: Block, slopes: Matrix) -> Any:
        return side_by_side([slopes, matrix_of(block)[:, 1:] * -slopes.sum(axis=1, keepdims=True)])


MODEL = OrdinalModel
