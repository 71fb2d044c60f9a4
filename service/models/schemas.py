"""What a caller sends and learns about stored models."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from regressd.solver.data.table import Kind
from regressd.solver.export.options import ExportOptions
from regressd.solver.model.request import InversionOptions, RowOptions, ScoringOptions

from ..schemas.declared import TableRequest, declares
from ..schemas.names import LAST_VERSION
from ..schemas.results import Coefficient, FitResult, Label, Metrics, Notice, Number, Result, RowValues, SavedModel
from ..web.specs import ListOf, Spec


class Origin(Spec):
    dataset: str | list[str] | None = Field(None, description="The stored dataset that was fitted, if any.")
    fitted_at: str | None = Field(None, description="Unlike `created_at`, it survives an export and import.")


class TrainingRecord(Origin):
    n: int
    ranges: dict[str, list[Label]] = Field(description="The least and the greatest value of each numeric input.")
    time: dict[str, Label] | None = Field(None, description="With `time`: its `column`, and the span `from` and `to`.")


class _Listed(SavedModel):
    created_at: str
    formula: str
    inputs: dict[str, Kind] = Field(description="The columns that a prediction needs, and their types.")


class Version(_Listed):
    aliases: list[str] = Field(description="The aliases that point to this version.")


class ModelEntry(_Listed):
    """A name, and its newest version."""

    aliases: dict[str, int] = Field(description="Each alias of the name, and the version it points to.")


class StoredResult(FitResult):
    created_at: str
    inputs: dict[str, Kind]
    aliases: list[str]
    training: TrainingRecord | None = Field(None, description="Null for a model from a release that recorded none.")


class AliasTarget(Spec):
    version: int = Field(ge=1, le=LAST_VERSION)


class Alias(SavedModel):
    alias: str


@declares(ExportOptions)
class ExportQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")


@declares(ScoringOptions)
class PredictRequest(TableRequest):
    pass


@declares(RowOptions)
class EvaluateRequest(TableRequest):
    pass


def scoring_options(request: BaseModel) -> dict[str, Any]:
    """Those that were given, as keywords for the solver."""
    given = request.model_fields_set & ScoringOptions.__dataclass_fields__.keys()
    return {name: value for name in given if (value := getattr(request, name)) is not None}


@declares(InversionOptions)
class InvertRequest(Spec):
    y: ListOf[FiniteFloat] = Field(min_length=1, description="Readings, on the scale of the model's predictions.")


class RowError(BaseModel):
    row: int = Field(description="Counted from 1.")
    column: str | None
    code: str
    detail: str


class Contributions(BaseModel):
    baseline: Number | list[Number] = Field(description="The mean linear predictor in training; with `by`, by row.")
    terms: dict[str, list[Number]] = Field(description="Each term's share of the linear predictor, about its mean.")


class Drift(BaseModel):
    column: str
    psi: Number = Field(description="The population stability index. Above 0.25 is commonly read as a large shift.")
    n: int = Field(description="The rows that have a value.")
    missing: Number = Field(description="The share of rows that have none.")
    training_missing: Number
    extrapolated: int = Field(description="The rows that lie far outside the training range.")


class _Scored(RowValues):
    contributions: Contributions | None = None
    kept: dict[str, list[str | None]] | None = Field(None, description="The columns of `keep`, as text.")
    row_errors: list[RowError] | None = None
    drift: list[Drift] | None = None
    model: SavedModel
    warnings: list[Notice]


class Predictions(_Scored):
    predictions: list[Number] = Field(description="One for each row; null where an input is missing.")


class Evaluation(_Scored):
    metrics: Metrics
    predictions: list[Number] | None = Field(None, description="With `keep` or `contributions`: one for each row.")


class Inversion(Result):
    estimates: ListOf[Coefficient] = Field(description="One for each reading. Null unless it is met exactly once.")
    level: float
    model: SavedModel
    warnings: ListOf[Notice]
