"""The keywords of the client's methods, for type checkers. They come from the requests' own declarations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Concatenate, ParamSpec, TypeVar

from regressd.solver.estimators.request import FitOptions
from regressd.solver.model.request import InversionOptions, RowOptions, ScoringOptions

from ..schemas.options import CompareOptions, DescribeOptions, FileOptions, MinimizeOptions, PlotKind, PlotOptions
from .tables import Data

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class FitCall(FitOptions, FileOptions):
    data: Data
    formula: str | None = None
    predict: Data | bool | None = field(default=None, kw_only=True)
    save_as: str | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class JobCall(FitCall):
    idempotency_key: str | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class SurfaceCall(FitCall):
    vary: Mapping[str, Sequence[float] | None] | None = None


@dataclass(frozen=True)
class PlotCall(PlotOptions, FitCall):
    plot: PlotKind = "fit"
    svg: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class UploadCall(FileOptions):
    data: Data


@dataclass(frozen=True)
class DescribeCall(UploadCall, DescribeOptions):
    columns: Sequence[str] | None = None


@dataclass(frozen=True)
class CompareCall(UploadCall, CompareOptions):
    models: Sequence[str | Mapping[str, Any]]


@dataclass(frozen=True)
class MinimizeCall(MinimizeOptions):
    expression: str


@dataclass(frozen=True)
class EvaluateCall(RowOptions, FileOptions):
    ref: str
    data: Data


@dataclass(frozen=True)
class PredictCall(EvaluateCall, ScoringOptions):
    pass


@dataclass(frozen=True)
class ScoringJobCall(PredictCall):
    idempotency_key: str | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class InvertCall(InversionOptions):
    ref: str
    y: Sequence[float]


def takes(_call: Callable[P, Any]) -> Callable[[Callable[..., R]], Callable[Concatenate[Any, P], R]]:
    """Gives a method the signature of a dataclass. The server checks the values."""
    return lambda method: method
