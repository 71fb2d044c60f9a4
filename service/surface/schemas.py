from pydantic import Field

from service.fit.results import Notice, Number, Result
from service.fit.schemas import FitRequest
from service.web.specs import ByName, ListOf


class SurfaceRequest(FitRequest):
    vary: ByName[ListOf[float] | None] = Field(
        description="One or two terms, each with its values, or null for a range around the optimum."
    )


class Surface(Result):
    axes: dict[str, list[float]]
    cost: list[Number] | list[list[Number]] = Field(description="The first term is on the outer list.")
    optimum: dict[str, Number]
    minimum: Number
    warnings: list[Notice]
