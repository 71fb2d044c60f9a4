import pytest
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient
from starlette.middleware import Middleware

from regressd.service import app
from regressd.service.app import refuse_strays
from regressd.service.web.shortcut import Shortcut

LINE = {"data": {"x": [1, 2, 3], "y": [2, 4, 7]}}


def test_the_shortcut_answers_as_fastapi_would(client, monkeypatch):
    client.post("/v1/fit", json=LINE | {"save_as": "line"})
    monkeypatch.setattr(app, "Shortcut", lambda inner, _routers: inner)
    with TestClient(app.create_app(), base_url="http://localhost") as long_way:
        for path in ("/v1/fit", "/v1/models/line@1/predict", "/v1/models/none/predict", "/v2/models/line/infer"):
            for body in (LINE, {"date": 1}):
                short, long = client.post(path, json=body), long_way.post(path, json=body)
                assert (short.status_code, short.content) == (long.status_code, long.content)


def test_the_shortcut_skips_no_dependency_that_would_act(client):
    """FastAPI adds the dependencies of the app and of `include` out of the shortcut's sight."""
    for route in iter_route_contexts(client.app.routes):
        if "POST" in (route.methods or ()):
            calls = [{each.call for each in it.dependant.dependencies} for it in (route, route.original_route)]
            assert calls[0] - calls[1] == {refuse_strays}, route.path
    # On a POST, that one looks only at the query.
    assert client.post("/v1/fit?formula=y", json=LINE).json()["field"] == "formula"


@pytest.mark.parametrize("place", ["router", "route"])
def test_a_route_with_a_dependency_takes_the_long_way(place):
    called = []
    dependencies = {place: [Depends(lambda: called.append(place))]}
    router = APIRouter(dependencies=dependencies.get("router"))

    @router.post("/guarded", dependencies=dependencies.get("route"))
    async def guarded(request: Request) -> Response:
        return Response()

    application = FastAPI(middleware=[Middleware(Shortcut, [router])])
    application.include_router(router)
    assert (TestClient(application).post("/guarded").status_code, called) == (200, [place])
