"""What a fit returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..base.arrays import Vector
from ..base.errors import Notice
from ..data.frames import Data
from .metrics import Metrics
from .model import Model
from .prediction import Prediction
from .request import Interval
from .summary import qualified_term, summarise
from .tables import Estimate

PER_ROW_SECTIONS = ("residuals", "diagnostics")


@dataclass(frozen=True)
class FitResult:
    """`sections` are the parts that only some requests have, such as `penalty` or `validation`."""

    formula: str
    model: Model
    coefficients: Sequence[Estimate]
    metrics: Metrics
    solver: Mapping[str, Any]
    warnings: Sequence[Notice] = ()
    prediction: Prediction | None = None
    sections: Mapping[str, Any] = field(default_factory=dict)

    @property
    def estimates(self) -> dict[str, float]:
        """By term or, with several classes, by class:term."""
        return {qualified_term(row.to_dict()): row.estimate for row in self.coefficients}

    def predict(self, data: Data, interval: Interval | None = None, level: float = 0.95, **more: Any) -> Prediction:
        return self.model.predict(data, interval, level, **more)

    @property
    def predictions(self) -> Vector | None:
        return None if self.prediction is None else self.prediction.predictions

    def to_dict(self, per_row: bool = True) -> dict[str, Any]:
        """The HTTP reply, with arrays for bulk numbers and NaN for null."""
        return {
            "formula": self.formula,
            "coefficients": [row.to_dict() for row in self.coefficients],
            **(self.prediction.per_row() if per_row and self.prediction else {}),
            "metrics": self.metrics,
            "solver": self.solver,
            **{name: part for name, part in self.sections.items() if per_row or name not in PER_ROW_SECTIONS},
            "warnings": [notice.to_dict() for notice in self.warnings],
        }

    def __str__(self) -> str:
        return summarise(self.to_dict())
