"""The application: its routes, its middleware, and what it holds while it runs."""

import gc
import importlib
import logging
from collections.abc import AsyncIterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from functools import cache, partial
from types import SimpleNamespace

from fastapi import APIRouter, Depends, FastAPI
from fastapi_offline import FastAPIOffline
from starlette.middleware import Middleware
from starlette.requests import Request

from regressd.solver.base.errors import InvalidRequest, shorten

from .settings import Settings
from .startup import warm_up
from .storage.store import Store
from .web.access import Access
from .web.bodies import BodyBudget
from .web.headers import header
from .web.observer import Observer
from .web.openapi import document, operation_id
from .web.prefix import Prefix
from .web.problems import handle_errors
from .web.prometheus import Meters
from .web.shortcut import Shortcut
from .web.work import Workers

# The packages whose `routes` module has a `router`.
RESOURCES = ("fit", "analyses", "datasets", "models", "jobs", "inference_protocol")
_ADVICE = "Fields go in the body of a POST, and a model's version in the path, as in /v1/models/cars@3."


def create_app(settings: Settings | None = None, *, bare: bool = False) -> FastAPI:
    """A `bare` application, which suits a single command, has no routes until `include` and loads nothing ahead."""
    routers = [] if bare else [router_of(name) for name in RESOURCES]
    settings, meters = settings or Settings(), Meters()
    app = FastAPIOffline(
        title="regressd",
        version="0.2.0",
        description="Regression as a service: post a table and a formula, get a checked fit.",
        static_url="/static/docs",
        redoc_url=None,
        generate_unique_id_function=operation_id,
        swagger_ui_parameters={"validatorUrl": None},
        telemetry={"tracing": False, "metrics": False, "logs": False},
        lifespan=partial(_lifespan, bare=bare),
        middleware=[
            *([Middleware(Prefix, settings.root_path)] if settings.root_path else []),
            Middleware(Observer, meters, settings.log_requests),
            Middleware(Access, settings),
            Middleware(BodyBudget, settings.max_buffered_bytes),
            Middleware(Shortcut, routers),
        ],
    )
    # Starlette's own State is slower, as it finds each attribute only after a failed look-up.
    app.state = SimpleNamespace(settings=settings, meters=meters)  # type: ignore[assignment]
    for router in routers:
        include(app, router)
    for name in () if bare else ("probes", "playground"):  # These ignore any query, as monitors and links add some.
        app.include_router(router_of(name))
    handle_errors(app)
    app.openapi = cache(partial(document, app))  # type: ignore[method-assign]
    return app


def router_of(resource: str) -> APIRouter:
    router: APIRouter = importlib.import_module(f"regressd.service.{resource}.routes").router
    return router


def include(app: FastAPI, router: APIRouter) -> None:
    app.include_router(router, dependencies=[Depends(refuse_strays)])


async def refuse_strays(request: Request) -> None:
    """Refuse what a route would not read, or `DELETE /v1/models/cars?version=1` would remove every version.

    A route that takes a query checks the names against its own schema.
    """
    scope = request.scope
    if request.query_params and not scope["route"].dependant.query_params:
        name = shorten(next(iter(request.query_params)))
        raise InvalidRequest(f"This route takes no query parameter {name!r}. {_ADVICE}", field=name)
    has_body = header(scope, b"content-length") not in ("", "0") or header(scope, b"transfer-encoding")
    if request.method == "DELETE" and has_body:
        raise InvalidRequest(f"DELETE takes no body. {_ADVICE}")


@asynccontextmanager
async def _lifespan(app: FastAPI, bare: bool) -> AsyncIterator[None]:
    state = app.state
    with (
        ThreadPoolExecutor(1, "warm-up") as background,
        closing(Store(state.settings)) as state.store,
        closing(Workers(state.settings)) as state.workers,
    ):
        if bare:
            state.warming = Future()  # It never ends, so no work is taken to be brief enough for the event loop.
        else:
            state.store.open()
            # The first start compiles the kernels, and health checks must pass meanwhile.
            state.warming = background.submit(_warm_up)
            # These are too slow to import for readiness or a request to wait for.
            for module in ("scipy.optimize", "regressd.service.report.page"):
                background.submit(importlib.import_module, module)
        if getattr(state, "serving", False):  # A garbage collection over all that is loaded would stall requests.
            background.submit(gc.freeze)
        yield


def _warm_up() -> None:
    try:
        warm_up()
    except Exception:
        logging.getLogger(__name__).exception("The solver did not load, so /readyz will keep failing.")
        raise
