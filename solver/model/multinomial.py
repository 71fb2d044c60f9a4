"""The log odds of each class against the first, each linear in the terms."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..base.arrays import Matrix
from ..data.block import Block
from ..data.table import spell
from ..design.design import Design
from ..design.form import matrix_of
from ..linalg.indicators import side_by_side
from ..optimize.joint.likelihood import CoefficientLayout
from .classes import ClassModel, classes_of
from .joint import Arranged
from .model import Equation


def multinomial_form(design: Design) -> Arranged:
    """The coefficients are named class:term, as in R's `vcov` of a `multinom`."""
    others = classes_of(design)[1:]
    names = [f"{spell(label)}:{term}" for label in others for term in design.names]
    return Arranged(design, CoefficientLayout(copies=len(others)), names)


@dataclass(frozen=True)
class MultinomialModel(ClassModel):
    """`coefficients` come class by class, without the first."""

    kind = "multinomial"

    @cached_property
    def form(self) -> Arranged:
        return multinomial_form(self.design)

    def equations(self, response: str) -> list[Equation]:
        labels = classes_of(self.design)
        first, *others = (f"P({self.response_name} = {spell(label)})" for label in labels)
        return [Equation(f"log({chance} / {first})", label) for chance, label in zip(others, labels[1:], strict=True)]

    def eta(self, block: Block) -> Matrix:
        return np.array([block.times(own) for own in self.coefficients.reshape(-1, len(self.design.names))]).T

    def by_coefficients(self, block: Block, slopes: Matrix) -> Any:
        x = matrix_of(block)
        return side_by_side([x * own[:, None] for own in slopes.T])


MODEL = MultinomialModel
