"""Cross-entropy for a response of two classes."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from scipy import special

from solver.arrays import Matrix, Vector
from solver.block import Block
from solver.errors import Separation
from solver.inference.evidence import Evidence
from solver.losses.likelihood import Likelihood
from solver.losses.loss import Eta
from solver.ranks import area_under_curve
from solver.rows import Rows
from solver.table import Label
from solver.totals import Totals


@dataclass(frozen=True)
class Logistic(Likelihood):
    """Cross-entropy. Predictions are the chance of `positive`: by default, the later label in sorted order."""

    kind: Literal["logistic"] = "logistic"
    positive: str | bool | int | float | None = None
    two_classes: ClassVar[bool] = True

    @property
    def positive_label(self) -> Label | None:
        return self.positive

    def mean(self, eta: Vector) -> Vector:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-eta))

    def link(self, mean: Vector) -> Vector:
        return np.asarray(special.logit(mean))

    def value(self, block: Block, eta: Matrix) -> Matrix:
        return np.asarray(np.maximum((1 - 2 * block.y) * eta, 0.0) + np.log1p(np.exp(-np.abs(eta))))

    def expansion(self, block: Block, eta: Vector) -> tuple[Vector, Vector, Vector]:
        # In terms of the wrong class's log odds, so that a chance near 0 or 1 keeps its digits.
        sign = 1 - 2 * block.y
        against = sign * eta
        odds = np.exp(-np.abs(eta))
        likelier = 1 / (1 + odds)
        slope = sign * likelier * np.maximum(odds, against > 0)
        return np.maximum(against, 0.0) + np.log1p(odds), slope, odds * likelier * likelier

    def no_minimum(self, terms: str) -> Separation:
        return Separation(
            f"The classes are separated by {terms}: some rows or all can be predicted without error, so the estimate "
            'is infinite. Add a penalty such as "ridge" that covers it, or remove the term or merge its level.'
        )

    def metrics(self, rows: Rows, eta: Eta) -> dict[str, float]:
        def sums(block: Block) -> tuple[float, ...]:
            scores = eta(block)
            parts = self.value(block, scores), (scores >= 0) == (block.y == 1), np.ones(len(block))
            return tuple(float(block.weighted(part).sum()) for part in parts)

        total, right, weight = rows.reduce(sums)
        return {
            "deviance": 2 * total,
            "log_loss": total / weight,
            "accuracy": right / weight,
            "auc": area_under_curve(rows, eta),
        }

    def log_likelihood(self, fit: Evidence, totals: Totals, deviance: float) -> tuple[float, int]:
        return -deviance / 2, 0
