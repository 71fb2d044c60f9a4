import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Self, TypeVar

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from pydantic import BeforeValidator, Field, model_validator

from regressd import solver
from regressd.solver.base.errors import InvalidRequest
from regressd.solver.model.summary import comparison_text

from ..cluster.scheduler import open_spread
from ..datasets.sources import open_source
from ..schemas.declared import TableRequest, declares
from ..schemas.fit import LINE, FitFields, FitRequest, PlotRequest
from ..schemas.names import Reference
from ..schemas.options import CompareOptions, DescribeOptions, MinimizeOptions
from ..storage.store import Store
from ..web.bodies import read_body
from ..web.openapi import also, request_body
from ..web.replies import JSON, PNG, SVG, TEXT, inert_reply, json_reply, negotiate
from ..web.specs import Bounds, ByName, ListOf, Spec
from ..web.work import offload
from .results import Comparison, Description, Minimum, Surface

S = TypeVar("S", bound=Spec)

router = APIRouter()


def _route(
    tag: str, spec: type[S], reply: type | None, examples: Mapping[str, Any], offered: Sequence[str] = (JSON,)
) -> Callable[[Callable[[S, Store, str], Response]], None]:
    """Serves a function at /v1/ and its name. On a worker thread, it gets the request, the store and the media type."""

    def register(answer: Callable[[S, Store, str], Response]) -> None:
        @router.post(
            f"/v1/{answer.__name__}",
            name=answer.__name__,
            description=inspect.getdoc(answer),
            tags=[tag],
            response_model=reply,
            response_class=JSONResponse if reply else Response,
            responses=also(*(media_type for media_type in offered if media_type != JSON)),
            openapi_extra=request_body(spec, examples),
        )
        async def endpoint(request: Request) -> Response:
            media_type, body = negotiate(request, offered), await read_body(request)
            return await offload(request, lambda: answer(body.parse(spec), request.app.state.store, media_type))

    return register


class ModelToCompare(FitFields):
    ref: str | None = Field(None, description="A saved model, such as `cars@production`, in place of the other fields.")

    @model_validator(mode="after")
    def _is_saved_or_new(self) -> Self:
        if self.ref is not None and (others := self.model_fields_set - {"ref"}):
            raise InvalidRequest(f"A saved model is scored as it stands, so it takes no {min(others)}.", field="models")
        return self


_BARE_REF = BeforeValidator(
    lambda given: {"ref": given} if isinstance(given, str) else given, json_schema_input_type=str | ModelToCompare
)


@declares(CompareOptions)
class CompareRequest(TableRequest):
    models: ListOf[Annotated[ModelToCompare, _BARE_REF]] = Field(
        description="Each a saved model's ref, or the fields of a fit."
    )


_TWO_MODELS = {
    "A line against a parabola": {"data": LINE, "models": [{"formula": "y ~ x"}, {"formula": "y ~ x + x^2"}]}
}


@_route("Fit", CompareRequest, Comparison, _TWO_MODELS, (JSON, TEXT))
def compare(spec: CompareRequest, store: Store, media_type: str) -> Response:
    """Fit or score several models on the rows that all can use, and test those that are nested."""
    models = [each.options() if each.ref is None else _saved(store, each.ref) for each in spec.models]
    reply = solver.compare(open_source(spec, store), models, validate=spec.validate_, level=spec.level, seed=spec.seed)
    for entry, each in zip(reply["models"], spec.models, strict=True):
        entry |= {"ref": each.ref} if each.ref else {}
    return json_reply(reply) if media_type == JSON else PlainTextResponse(comparison_text(reply))


def _saved(store: Store, ref: str) -> Any:
    from ..models.operations import load_model  # A comparison of fits alone loads no database code.

    return load_model(store, Reference.parse(ref))


@declares(MinimizeOptions, bounds=ByName[Bounds])
class MinimizeRequest(Spec):
    expression: str = Field(description="Arithmetic, in which every free name is a variable.")


_FUNCTIONS = {
    "Rosenbrock's valley": {"expression": "(1 - x)^2 + 100*(y - x^2)^2"},
    "Within bounds": {"expression": "x*sin(x)", "bounds": {"x": [0, 10]}},
}


@_route("Fit", MinimizeRequest, Minimum, _FUNCTIONS, (JSON, PNG, SVG))
def minimize(spec: MinimizeRequest, _: Store, media_type: str) -> Response:
    """Find where an expression is least. In one or two variables, `Accept` may ask for a picture."""
    fields = spec.model_dump(exclude_none=True)
    found = solver.minimize(**fields).to_dict()
    if media_type == JSON:
        return json_reply(found)
    from ..plots.canvas import render
    from ..plots.surface import draw_function

    return inert_reply(render(draw_function(spec.expression, fields.get("bounds", {}), found), media_type), media_type)


@declares(DescribeOptions)
class DescribeRequest(TableRequest):
    columns: ListOf[str] | None = Field(None, description="The columns to describe. By default, all.")


@_route("Explore", DescribeRequest, Description, {"Two columns": {"data": LINE}})
def describe(spec: DescribeRequest, store: Store, _: str) -> Response:
    """Summarise each column, how the numeric ones vary together, and which are almost dependent."""
    return json_reply(solver.describe(open_spread(spec, store), spec.columns, spec.ddof, spec.missing_codes))


class SurfaceRequest(FitRequest):
    vary: ByName[ListOf[float] | None] = Field(
        description="One or two terms, each with its values, or null for a range around the optimum."
    )


_GRIDS = {
    "Along the slope": {"data": LINE, "formula": "y ~ x", "vary": {"x": [1, 1.5, 2, 2.5, 3]}},
    "Over two terms": {"data": LINE, "formula": "y ~ x", "vary": {"(Intercept)": [-1, 0, 1], "x": None}},
}


@_route("Explore", SurfaceRequest, Surface, _GRIDS)
def surface(spec: SurfaceRequest, store: Store, _: str) -> Response:
    """The cost over a grid of one or two coefficients, with the others held at the optimum."""
    spec.refuse("predict", "save_as", because="a surface holds only costs")
    return json_reply(solver.surface(open_source(spec, store), vary=spec.vary, **spec.options()))


_PICTURES = {
    "A line and its band": {"data": LINE, "formula": "y ~ x", "plot": "fit", "residual_lines": True},
    "The cost over both coefficients": {"data": LINE, "formula": "y ~ x", "plot": "surface"},
}


@_route("Explore", PlotRequest, None, _PICTURES, (PNG, SVG))
def plot(spec: PlotRequest, store: Store, media_type: str) -> Response:
    """Fit, then draw one picture: PNG, or SVG if `Accept` asks for it."""
    from ..plots.canvas import render
    from ..plots.catalogue import draw

    return inert_reply(render(draw(spec, open_source(spec, store)), media_type), media_type)
