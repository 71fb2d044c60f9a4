"""A model with its fit result: what a version holds, and the document that moves it between servers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import orjson
from pydantic import Field, ValidationError

from regressd import solver
from regressd.solver.base.errors import InvalidRequest
from regressd.solver.data.table import Column, Label
from regressd.solver.model.summary import qualified_term

from ..schemas.results import FitResult
from ..storage.tables import timestamp
from ..web.replies import encode_json
from ..web.specs import Spec, explain
from .schemas import Origin

if TYPE_CHECKING:
    from regressd.solver.groups.fit import GroupedResult
    from regressd.solver.groups.model import GroupedModel

AnyModel: TypeAlias = "solver.Model | GroupedModel"
AnyResult: TypeAlias = "solver.FitResult | GroupedResult"

FORMAT_VERSION = 1
SAME_ESTIMATE = 1e-6  # The relative difference that is put down to another machine's rounding.
_PER_ROW = ("predictions", "lower", "upper", "classes", "residuals", "diagnostics")


class ExportDocument(Spec):
    format_version: Literal[1] = Field(description="The version of this layout.")
    model: dict[str, Any] = Field(description="All that a prediction needs, with usable `coefficients` by term.")
    result: dict[str, Any] = Field(description="The fit result, without per-row values.")


@dataclass(frozen=True)
class Export:
    """Three JSON texts. `summary` is the little that lists show, so that they need not read the rest."""

    summary: bytes
    model: bytes
    result: bytes

    @classmethod
    def of(cls, fit: AnyResult, dataset: str | list[str] | None = None) -> "Export":
        """`dataset` is the stored one that was fitted, if any."""
        return cls._encode(fit.model, fit.to_dict(per_row=False), Origin(dataset=dataset, fitted_at=timestamp()))

    @classmethod
    def from_document(cls, document: ExportDocument) -> "Export":
        model = solver.load_model(document.model)
        _check_result(document.result)
        if isinstance(model, solver.Model):
            _check_estimates(model, document.result)
            _check_usable(model, document.model)
        origin = Origin.of(document.model.get("origin") or {})
        try:
            return cls._encode(model, document.result, origin)
        except orjson.JSONEncodeError as error:
            raise InvalidRequest(f"'result' cannot be stored: {error}.", field="result") from None

    @classmethod
    def _encode(cls, model: AnyModel, result: dict[str, Any], origin: Origin) -> "Export":
        document, summary = model.to_dict(), {"formula": result["formula"], "inputs": dict(model.needs)}
        if model.training is not None:
            profile, document["origin"] = model.training.profile, origin.model_dump()
            ranges = {name: _as_written(model, name, ends) for name, ends in profile.ranges.items()}
            summary["training"] = {"n": profile.rows, "ranges": ranges, "time": profile.period, **document["origin"]}
        return cls(encode_json(summary), encode_json(document), encode_json(result))

    def to_bytes(self) -> bytes:
        parts = {"model": orjson.Fragment(self.model), "result": orjson.Fragment(self.result)}
        return orjson.dumps({"format_version": FORMAT_VERSION, **parts})


def _as_written(model: AnyModel, name: str, values: Sequence[float]) -> list[Label]:
    return list(map(Column(model.design.kinds.get(name, "number"), np.empty(0)).label, values))


def _check_usable(model: "solver.Model", document: dict[str, Any]) -> None:
    """Refuses an export whose coefficients were edited, since predictions would ignore the edit."""
    from regressd.solver.model.document import usable_coefficients

    if document["format"] == 1:
        return
    given, used = document.get("coefficients"), usable_coefficients(model)
    if not isinstance(given, dict) or not all(
        isinstance(given.get(term), int | float)
        and value - (slack := SAME_ESTIMATE * abs(value)) <= given[term] <= value + slack
        for term, value in used.items()
    ):
        detail = "The 'coefficients' of 'model' do not follow from its 'working' ones."
        raise InvalidRequest(f"{detail} Import the export as it was given.", field="model")


def _check_result(result: dict[str, Any]) -> None:
    try:
        FitResult.model_validate(result, strict=True)
    except ValidationError as error:
        faults: list[Any] = [fault | {"loc": ("result", *fault["loc"])} for fault in error.errors()]
        raise explain(faults, {"result": result}) from None
    for part in (result, *(result.get("groups") or ())):
        for name in _PER_ROW & part.keys():
            raise InvalidRequest(f"A stored result holds no per-row values. Remove {name!r}.", field="result")


def _check_estimates(model: "solver.Model", result: dict[str, Any]) -> None:
    """A version must not show one set of coefficients and predict with another."""
    from regressd.solver.design.design import made_unique
    from regressd.solver.model.document import usable_coefficients

    rows = [*(result.get("thresholds") or ()), *(result.get("coefficients") or ())]
    # The results of format 1 can name two columns alike.
    shown = dict(zip(made_unique(list(map(qualified_term, rows))), (row["estimate"] for row in rows), strict=True))
    with np.errstate(all="ignore"):
        used = usable_coefficients(model)
        agree = all(
            term in used and (value is None or np.isclose(float(value), used[term], rtol=SAME_ESTIMATE, atol=0))
            for term, value in shown.items()
        )
    # A smooth is shown as a whole, without the coefficients of its basis.
    if not agree or (len(shown) < len(used) and not result.get("smooths")):
        raise InvalidRequest(
            "The coefficients in 'result' are not those of 'model'. Import the export as it was given.", field="result"
        )
