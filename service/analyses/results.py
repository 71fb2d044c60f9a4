"""The shapes of these routes' replies. The client reads them too, so they import nothing heavy."""

from pydantic import Field

from ..schemas.results import Coefficient, JointTest, LossReport, Metrics, Notice, Number, Result, SolverReport
from ..web.specs import ListOf


class ComparedModel(Result):
    formula: str
    ref: str | None = None
    loss: LossReport | None = None
    metrics: Metrics
    validation: Metrics | None = None
    warnings: ListOf[Notice] | None = None


class Comparison(Result):
    n: int = Field(description="The rows that all the models use.")
    level: float
    models: ListOf[ComparedModel]
    tests: ListOf[JointTest] = Field(description="Between neighbours that are nested.")
    differences: ListOf[Coefficient] = Field(description="Each model's mean loss less the first's, paired by row.")
    warnings: ListOf[Notice]


class Minimum(Result):
    argmin: dict[str, float]
    minimum: float
    solver: SolverReport
    warnings: list[Notice] | None = None


class ColumnSummary(Result):
    name: str
    type: str
    count: int | None = None
    missing: int | None = None
    mean: Number = None
    std: Number = None
    min: Number = None
    q25: Number = None
    median: Number = None
    q75: Number = None
    max: Number = None
    distinct: int | None = None
    top: str | None = Field(None, description="A text column's most frequent label.")
    top_count: int | None = None


class ColumnMatrix(Result):
    columns: list[str]
    values: list[list[Number]]


class Dependence(Result):
    columns: list[str]
    drop: str = Field(description="The column to leave out.")
    r2: Number


class Description(Result):
    rows: int
    columns: list[ColumnSummary]
    covariance: ColumnMatrix
    correlation: ColumnMatrix
    near_dependent: list[Dependence]
    warnings: list[Notice]


class Surface(Result):
    axes: dict[str, list[float]]
    cost: list[Number] | list[list[Number]] = Field(description="The first term is on the outer list.")
    optimum: dict[str, Number]
    minimum: Number
    warnings: list[Notice]
