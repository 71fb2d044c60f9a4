"""A fit request. Types are checked here; the solver checks values, and how they combine."""

from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field

from regressd.solver.base.errors import InvalidRequest
from regressd.solver.estimators.request import ERROR_SPELLINGS, ErrorKind, FitOptions, StdErrors
from regressd.solver.losses import LOSSES
from regressd.solver.optimize.penalties.penalty import PENALTIES, Penalty

from ..web.specs import Bounds, ByName, PostedTable, Spec
from .declared import TableRequest, declares, kind_or_object, schema_of
from .names import ModelName
from .options import PlotOptions

LINE = {"x": [1, 2, 3, 4, 5, 6], "y": [2.1, 3.9, 6.2, 7.8, 10.1, 12.2]}

_LOSSES: Any = reduce(
    or_, (schema_of(f"{kind.title().replace('_', '')}Loss", loss, kind=Literal[kind]) for kind, loss in LOSSES.items())
)
_ERROR_KINDS = (*get_args(ErrorKind), *ERROR_SPELLINGS)


@declares(
    FitOptions,
    loss=kind_or_object(Annotated[_LOSSES, Field(discriminator="kind")], LOSSES),
    penalty=kind_or_object(schema_of("Penalty", Penalty), PENALTIES),
    std_errors=kind_or_object(schema_of("StdErrors", StdErrors, kind=Literal[_ERROR_KINDS]), _ERROR_KINDS),
    bounds=ByName[Bounds],
)
class ModelFields(Spec):
    pass


_DECLARED_NAMES = set(ModelFields.model_fields)


class FitFields(ModelFields):
    """What describes a model, without its table."""

    formula: str = Field("y ~ .", description="The response, `~`, then the terms or a curve.")

    def options(self) -> dict[str, Any]:
        """The fields that were given and that describe the model, as keywords for the solver."""
        given = self.model_dump(include=_DECLARED_NAMES, exclude_unset=True, exclude_none=True, by_alias=True)
        return given | {"formula": self.formula}


class FitRequest(FitFields, TableRequest):
    predict: bool | PostedTable | None = Field(
        None, description="New rows, true or false. By default the posted rows, and none for a dataset."
    )
    save_as: ModelName | None = Field(None, description="Stores the model as a new version under this name.")

    @property
    def rows_to_predict(self) -> bool | PostedTable:
        return self.dataset is None if self.predict is None else self.predict

    @property
    def asks_for_predictions(self) -> bool:
        """Whether the caller asked, and does not merely get the fitted values by default."""
        return self.predict not in (None, False) or bool(self.interval or self.times or self.untransform)

    @property
    def extras(self) -> list[str]:
        """`include`, as a list."""
        return [self.include] if isinstance(self.include, str) else self.include or []

    def diagnosed(self) -> Self:
        """For a reply that people read, which should point to a row that dominates the fit without being asked."""
        return self if self.by else self.model_copy(update={"include": [*self.extras, "notable_rows"]})

    def refuse(self, *names: str, because: str) -> None:
        """For a route that takes a fit request, but on which these fields would have no effect."""
        for name in names:
            if getattr(self, name) not in (None, False):
                raise InvalidRequest(f"{name!r} has no effect here: {because}. Use /v1/fit.", field=name)


@declares(PlotOptions)
class PlotRequest(FitRequest):
    pass
