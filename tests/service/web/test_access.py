import pytest
from fastapi.testclient import TestClient

from regressd.service import serve
from regressd.service.serve import own_key

FIT = {"data": {"x": [1, 2, 3], "y": [2, 4, 7]}, "save_as": "line"}
ROW = {"data": {"x": [4]}}


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def test_without_keys_only_local_callers_and_our_own_pages_are_served(client):
    def status(**headers):
        return client.get("/v1/models", headers={k.replace("_", "-"): v for k, v in headers.items()}).status_code

    for host in ("localhost:8000", "127.0.0.1:8000", "[::1]:8000", "LOCALHOST"):
        assert status(host=host) == status(host=host, origin=f"http://{host}") == 200
    for host in ("example.com", "localhost.example.com", "127.0.0.1.example.com:8000", "localhost:1@a.test"):
        assert status(host=host) == status(host=host, origin=f"http://{host}") == 403
    for origin in ("https://example.com", "null", "http://localhost:3000"):
        assert status(origin=origin) == 403
    assert status(sec_fetch_site="cross-site") == 403
    assert client.get("/docs", headers={"sec-fetch-site": "cross-site"}).status_code == 200  # A link to it.


def test_a_keyless_app_refuses_connections_that_came_from_beyond_loopback(client):
    exposed = TestClient(client.app, base_url="http://192.0.2.1")  # In process: only the label differs.
    assert exposed.get("/v1/models", headers={"host": "localhost"}).status_code == 401


def test_each_key_may_do_what_its_list_allows(make_client):
    client = make_client(api_keys="first, second", predict_keys="reader")
    for headers in ({}, bearer(""), bearer("firs"), bearer("first,second"), {"authorization": "Basic first"}):
        response = client.post("/v1/fit", json=FIT, headers=headers)
        assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
    for key in ("first", "second"):
        headers = bearer(key) | {"host": "fits.example.com"}
        assert client.post("/v1/fit", json=FIT, headers=headers).status_code == 200
    assert client.post("/v1/models/line/predict", json=ROW, headers=bearer("reader")).status_code == 200
    assert client.get("/v2/models/line", headers=bearer("reader")).status_code == 200
    assert client.get("/v2/models/line").json().keys() == {"error"}


def test_every_route_but_the_probes_needs_a_key_and_few_take_a_predict_key(make_client):
    client = make_client(api_keys="admin", predict_keys="reader")
    for path, operations in client.get("/openapi.json").json()["paths"].items():
        for method in operations:
            is_open = path in ("/", "/healthz", "/readyz") or path.startswith("/v2/health/")
            assert (client.request(method, path).status_code != 401) == is_open, path
            predicts = is_open or path.startswith("/v2") or path.endswith("/predict")
            assert (client.request(method, path, headers=bearer("reader")).status_code != 403) == predicts, path


def test_a_key_is_made_once_printed_once_and_kept_private(tmp_path, capsys):
    key = own_key(tmp_path / "data")
    assert len(key) >= 32
    assert key in capsys.readouterr().out
    assert own_key(tmp_path / "data") == key
    assert key not in "".join(capsys.readouterr())
    assert [file.stat().st_mode & 0o077 for file in (tmp_path / "data").iterdir()] == [0]


@pytest.mark.parametrize(
    ("host", "configured", "makes_one"),
    [("127.0.0.1", "", False), ("::1", "", False), ("0.0.0.0", "", True), ("", "", True), ("::", "k", False)],
)
def test_a_server_beyond_loopback_always_has_a_key(tmp_path, monkeypatch, host, configured, makes_one):
    monkeypatch.setenv("REGRESSD_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("REGRESSD_API_KEYS", configured)
    monkeypatch.setattr(serve.uvicorn, "run", lambda *_, **__: None)
    serve.serve(host)
    expected = own_key(tmp_path) if makes_one else configured
    assert ",".join(serve.Settings().api_keys) == expected


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("REGRESSD_MAX_TERMS", "many")
    with pytest.raises(SystemExit, match="REGRESSD_MAX_TERMS"):
        serve.serve()
