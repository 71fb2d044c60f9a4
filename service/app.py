"""The application: its routes, its middleware, and what it holds while it runs."""

import gc
import importlib
import logging
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from functools import cache, partial
from types import SimpleNamespace

from fastapi import Depends, FastAPI
from fastapi_offline import FastAPIOffline
from starlette.middleware import Middleware

import solver
from service.datasets.routes import router as datasets
from service.describe.routes import router as describe
from service.fit.routes import router as fit
from service.folders.routes import router as folders
from service.inference_protocol.routes import router as inference_protocol
from service.jobs.lifespan import running_jobs
from service.jobs.routes import router as jobs
from service.minimize.routes import router as minimize
from service.models.routes import router as models
from service.playground.routes import router as playground
from service.plots.routes import router as plots
from service.probes.routes import router as probes
from service.settings import Settings
from service.storage.store import Store
from service.surface.routes import router as surface
from service.web.access import Access
from service.web.bodies import BodyBudget
from service.web.observer import Observer
from service.web.openapi import document
from service.web.problems import handle_errors
from service.web.prometheus import Meters
from service.web.shortcut import Shortcut
from service.web.strays import refuse_strays
from service.web.work import Workers

ROUTERS = (
    fit,
    minimize,
    describe,
    surface,
    plots,
    datasets,
    folders,
    models,
    jobs,
    inference_protocol,
)


def create_app(settings: Settings | None = None, *, warm_up: bool = True) -> FastAPI:
    """Without `warm_up`, which suits a single command, each part of the solver loads on first use."""
    settings, meters = settings or Settings(), Meters()
    app = FastAPIOffline(
        title="regressd",
        version="0.1.0",
        description="Regression as a service: post a table and a formula, get a checked fit.",
        static_url="/static/docs",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        telemetry={"tracing": False, "metrics": False, "logs": False},
        lifespan=partial(_lifespan, warm_up=warm_up),
        middleware=[
            Middleware(Observer, meters, settings.log_requests),
            Middleware(Access, settings),
            Middleware(BodyBudget, settings.max_buffered_bytes),
            Middleware(Shortcut, ROUTERS),
        ],
    )
    # Starlette's own State finds each attribute only after a failed look-up.
    app.state = SimpleNamespace(settings=settings, meters=meters)  # type: ignore[assignment]
    for router in ROUTERS:
        app.include_router(router, dependencies=[Depends(refuse_strays)])
    for router in (probes, playground):  # Monitors and links add queries of their own.
        app.include_router(router)
    handle_errors(app)
    app.openapi = cache(partial(document, app))  # type: ignore[method-assign]
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI, warm_up: bool) -> AsyncIterator[None]:
    state = app.state
    with (
        ThreadPoolExecutor(1, "warm-up") as background,
        closing(Store(state.settings)) as state.store,
        closing(Workers(state.settings)) as state.workers,
    ):
        # The first start compiles the kernels, and health checks must pass meanwhile.
        state.warming = background.submit(_warm_up if warm_up else lambda: None)
        if warm_up:  # Readiness does not wait for matplotlib, but the first picture should not either.
            background.submit(importlib.import_module, "service.report.page")
        if getattr(state, "serving", False):  # All that has loaded by then lasts as long as the process.
            background.submit(gc.freeze)
        with running_jobs(state) as state.jobs:
            yield


def _warm_up() -> None:
    try:
        solver.warm_up()
        from solver.threads import serial_blas

        serial_blas.hold()
    except Exception:
        logging.getLogger(__name__).exception("The solver did not load, so /readyz will keep failing.")
        raise
