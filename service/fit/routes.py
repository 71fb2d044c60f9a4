import re
from functools import cache, partial

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from regressd.solver.model.summary import summarise

from ..datasets.sources import open_source
from ..schemas.fit import LINE, FitRequest
from ..schemas.results import FitResult
from ..storage.store import Store
from ..web.bodies import read_body
from ..web.idempotency import TAKES_KEY, idempotency_key, replay_headers
from ..web.openapi import also, request_body
from ..web.replies import HTML, JSON, TEXT, inert_reply, json_reply, negotiate
from ..web.scheduling import SMALL_BYTES, schedule
from . import operations

router = APIRouter(tags=["Fit"])

# These ask for no search, resampling or storage.
_QUICK_FIELDS = {"data", "dataset", "formula", "loss", "weights", "missing", "std_errors", "cluster", "level"}
_QUICK_FIELDS |= {"parameters", "start", "predict", "interval"}
_QUICK_LOSSES = ("squared", "absolute", "quantile", "huber", "logistic", "binomial", "poisson", "gamma")
_QUICK_ERRORS = ("classical", "hc0", "hc1", "hc2", "hc3")
_SEARCHED_TERMS = re.compile(r"\||\b(s|Surv)\s*\(")  # Like a curve without a start, these take many iterations.

_EXAMPLES = {
    "A straight line": {"data": LINE, "formula": "y ~ x"},
    "Predictions for new rows": {
        "data": LINE,
        "formula": "y ~ x",
        "predict": [{"x": 7}, {"x": 8}],
        "interval": "prediction",
    },
    "A median": {"data": LINE, "formula": "y ~ x", "loss": {"kind": "quantile", "tau": 0.5}},
    "A lasso": {"data": LINE, "formula": "y ~ x + x^2", "penalty": {"kind": "lasso", "lambda": 0.5}},
    "A curve": {
        "data": {"t": [0, 1, 2, 3, 4, 5], "y": [10.1, 6.9, 4.9, 3.8, 3.1, 2.6]},
        "formula": "y ~ a*exp(-k*t) + c",
        "parameters": ["a", "k", "c"],
    },
}


@router.post(
    "/v1/fit",
    response_model=FitResult,
    responses=also(TEXT, HTML),
    openapi_extra=request_body(FitRequest, _EXAMPLES) | TAKES_KEY,
)
async def fit(request: Request) -> Response:
    """Fit a formula to a table. Nothing is stored unless `save_as` is given.

    `Accept` picks JSON, a summary table (`text/plain`) or a report with plots (`text/html`).
    """
    media_type = negotiate(request, (JSON, TEXT, HTML))
    body, store = await read_body(request), request.app.state.store
    parse = cache(lambda: body.parse(FitRequest))

    def answer() -> Response:
        spec = parse()
        key = idempotency_key(request, body) if spec.save_as else None
        if media_type == JSON:
            reply = json_reply(operations.fit(spec, store, key))
        elif media_type == TEXT:
            shown = spec if spec.asks_for_predictions else spec.model_copy(update={"predict": False})
            result = operations.fit(shown.diagnosed(), store, key)
            reply = PlainTextResponse(summarise(result, spec.asks_for_predictions, spec.times or ()))
        else:
            from ..report.page import report

            conclude = partial(operations.conclude, spec=spec, store=store, key=key)
            reply = inert_reply(report(spec, open_source(spec, store), conclude), media_type)
        reply.headers.update(replay_headers(key))
        return reply

    return await schedule(request, body, answer, lambda: media_type == JSON and _is_quick(parse(), store))


def _is_quick(spec: FitRequest, store: Store) -> bool:
    loss = getattr(spec.loss, "kind", "squared")
    errors = getattr(spec.std_errors, "kind", "classical")
    if not (spec.model_fields_set <= _QUICK_FIELDS and loss in _QUICK_LOSSES and errors in _QUICK_ERRORS):
        return False
    if (spec.parameters and not (spec.start and loss == "squared")) or _SEARCHED_TERMS.search(spec.formula):
        return False
    if spec.dataset is None:
        return True
    from ..datasets.operations import column_file_size

    return 0 < column_file_size(store, spec.dataset) <= SMALL_BYTES
