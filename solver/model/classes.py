"""What models of several classes share: each class's chance, and how well those match the labels."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..base.arrays import TINY, Indices, Matrix, Vector
from ..base.errors import Notice
from ..base.run import require_memory
from ..data.block import Block
from ..data.rows import Rows
from ..data.table import Label, spell
from ..data.totals import Totals
from ..design.design import Design
from ..losses.classes import ClassLoss
from ..losses.links import LOGIT
from ..losses.loss import Eta
from .metrics import Metrics
from .model import Model, Outputs
from .prediction import Prediction
from .request import PredictionOptions
from .uncertainty import critical_values


def classes_of(design: Design) -> Sequence[Label]:
    assert design.classes is not None
    return design.classes.levels


@dataclass(frozen=True)
class ClassModel(Model, ABC):
    """`predictions` are the chances of the likeliest class."""

    loss: ClassLoss

    @classmethod
    def restored(cls, state: Mapping[str, Any], **common: Any) -> Self:
        model = cls(**common)
        if model.loss.kind != cls.kind or len(model.coefficients) != len(model.form.names):
            raise ValueError("the loss and the coefficients must match the formula's terms and the classes")
        return model

    @property
    def response_name(self) -> str:
        assert self.design.classes is not None
        return self.design.classes.text

    @abstractmethod
    def by_coefficients(self, block: Block, slopes: Matrix) -> Any:
        """Each row's derivatives by the coefficients, from those by `eta`. They are sparse if the block has codes."""

    def log_chance(self, block: Block, classes: Indices) -> tuple[Vector, Any]:
        """That of one class in each row, with its derivatives by the coefficients."""
        with np.errstate(all="ignore"):
            logs, slopes = self.loss.log_chance(classes, self.eta(block))
            return logs, self.by_coefficients(block, np.nan_to_num(slopes))

    def mean(self, block: Block) -> Vector:
        return np.asarray(np.exp(self.loss.log_chances(self.eta(block)).max(axis=0)))

    def summed_means(self, block: Block, weights: Vector) -> tuple[Vector, Matrix]:
        sums, gradients = [], []
        for k in range(len(classes_of(self.design))):
            logs, slopes = self.log_chance(block, np.full(len(block), k))
            sums.append((shares := weights * np.exp(logs)).sum())
            gradients.append(shares @ slopes)
        return np.array(sums), np.array(gradients)

    def metrics(self, rows: Rows, eta: Eta, totals: Totals | None = None) -> Metrics:
        loss = self.loss

        def sums(block: Block) -> tuple[float, float, float]:
            with np.errstate(all="ignore"):
                logs = loss.log_chances(eta(block).reshape(len(block), -1))
            own, right = logs[block.y.astype(np.intp), np.arange(len(block))], logs.argmax(axis=0) == block.y
            return block.weight, -float(block.weighted(own).sum()), float(block.weighted(right).sum())

        weight, total, right = rows.reduce(sums)
        return {"n": rows.n, "deviance": 2 * total, "log_loss": total / weight, "accuracy": right / weight}

    def blank_outputs(self, count: int, options: PredictionOptions) -> Outputs:
        require_memory(3 * count * (width := len(classes_of(self.design))), "the chances of every class")
        return super().blank_outputs(count, options) | {"probabilities": np.full((count, width), np.nan, order="F")}

    def outputs(self, block: Block, options: PredictionOptions) -> Outputs:
        chances = np.exp(self.loss.log_chances(self.eta(block)))
        found = {"predictions": chances.max(axis=0), "probabilities": chances.T}
        if options.interval is None or self.uncertainty is None:
            return found
        return found | self.limits(block, chances.argmax(axis=0), options.level)

    def limits(self, block: Block, classes: Indices, level: float) -> Outputs:
        """Of one class's chance in each row. They are symmetric in the log odds, so they stay between 0 and 1."""
        assert self.uncertainty is not None
        logs, slopes = self.log_chance(block, classes)
        others = np.maximum(-np.expm1(logs), TINY)
        half = critical_values(level, self.uncertainty.df) * self.uncertainty.errors(slopes / others[:, None])
        odds = logs - np.log(others)
        return {"lower": LOGIT.linkinv(odds - half), "upper": LOGIT.linkinv(odds + half)}

    def prediction(self, found: Outputs, warnings: list[Notice]) -> Prediction:
        labels, chances = classes_of(self.design), found["probabilities"]
        chosen = np.where(np.isnan(found["predictions"]), len(labels), chances.argmax(axis=1))
        plain = super().prediction({name: part for name, part in found.items() if part is not chances}, warnings)
        by_label = {spell(label): np.ascontiguousarray(chances[:, k]) for k, label in enumerate(labels)}
        classes = np.array([*labels, None], dtype=object)[chosen].tolist()
        return replace(plain, classes=classes, more={**plain.more, "probabilities": by_label})
