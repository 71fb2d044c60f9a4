import io
import math
import subprocess
import sys
from contextlib import ExitStack
from datetime import date, timedelta
from decimal import Decimal

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pytest

from regressd.service.client import Client, ServerError, Stored
from regressd.service.client.options import PlotCall
from regressd.service.client.tables import body_of
from regressd.service.schemas.fit import PlotRequest

COLUMNS = {"x": [1.0, 2, 3, 4, math.nan], "g": ["a", "b", "a", "b", None], "y": [3, 15, 7, 19, 0]}
CSV = b"x,g,y\n1,a,3\n2,b,15\n3,a,7\n4,b,19\n,,0\n"


@pytest.fixture
def service(tmp_path, monkeypatch):
    monkeypatch.setenv("REGRESSD_DATA_DIR", str(tmp_path / "data"))
    with Client() as client:
        yield client


def test_every_kind_of_table_gives_the_same_fit(service, tmp_path):
    (tmp_path / "t.csv").write_bytes(CSV)
    frame, dataset = pd.DataFrame(COLUMNS), service.upload(COLUMNS)
    tables = [
        COLUMNS,
        COLUMNS | {"y": np.array(COLUMNS["y"])},
        frame.to_dict("records"),
        frame,
        frame.astype({"x": "Int64", "g": "category"}),
        pl.DataFrame(COLUMNS),
        tmp_path / "t.csv",
        io.BytesIO(CSV),
        dataset,
        Stored(dataset.id),
    ]
    for table in tables:
        result = service.fit(table, "y ~ x + g", predict={"x": [10], "g": ["b"]})
        assert [row.estimate for row in result.coefficients] == [1, 2, 10]
        assert (result.predictions, result.metrics.n_dropped) == ([31], 1)


Y = [3.0, 5, 7, 11]
DAYS = ["1970-01-02", "1970-01-03", "1970-01-04", "1970-01-06"]


def forms_of(column):
    """As JSON, and as Arrow from a mapping and from a frame."""
    return [{"x": column, "y": Y}, {"x": column, "y": np.array(Y)}, pd.DataFrame({"x": column, "y": Y})]


@pytest.mark.parametrize(
    "column",
    [
        [Decimal("1.0"), Decimal(2), Decimal(3), Decimal(5)],
        [1, pd.NA, 3, 5],
        [*pd.to_datetime(DAYS[:3]), pd.NaT],
        np.array(DAYS, "M8[s]"),
        [timedelta(days) for days in (1, 2, 3, 5)],
        np.ma.masked_array([1, 2, 99, 5], [0, 0, 1, 0]),
    ],
)
def test_cells_mean_the_same_in_every_kind_of_table(service, column):
    for table in forms_of(column):
        assert [row.estimate for row in service.fit(table).coefficients] == pytest.approx([1, 2])


@pytest.mark.parametrize(("cell", "code"), [(math.inf, "not_finite"), (date(2020, 1, 1), "not_a_number")])
def test_an_odd_cell_is_refused_only_where_it_is_used(service, cell, code):
    for table in forms_of([1, 2, cell, 4]):
        assert service.fit(table, "y ~ 1").metrics.n == 4
        with pytest.raises(ServerError, match="row 3") as raised:
            service.fit(table)
        assert raised.value.code == code


def test_categories_stay_categories_and_nan_is_none_of_them(service):
    for table in (*forms_of(["a", "b", math.nan, "b"]), *forms_of(pd.Categorical([1, 2, None, 2]))):
        assert [row.estimate for row in service.fit(table).coefficients] == [3, 5]


def test_categories_that_a_gap_made_floats_keep_their_whole_names(service):
    frame = pd.DataFrame({"g": pd.Series([1, 1, 10, 10, None]).astype("category"), "y": [0, 2, 4, 6, 9]})
    assert service.fit(frame, predict={"g": [10]}).predictions == [5]


def test_an_infinite_bound_is_open_but_nan_is_no_option(service):
    line = {"x": [1, 2, 3, 5], "y": Y}
    assert service.fit(line, bounds={"x": (-np.inf, np.float32(1))}).coefficients[1].estimate == 1
    with pytest.raises(ServerError, match="level"):
        service.fit(line, level=math.nan)


def test_lists_run_past_one_page(service):
    service.fit(COLUMNS, save_as="m")
    export = service.export_model("m")
    for _ in range(101):
        service.import_model("m", export)
    assert [entry.version for entry in service.versions("m")] == list(range(1, 103))


def test_a_name_cannot_reach_another_route(service):
    service.fit(COLUMNS, save_as="m")
    for ref in ("x/../m", "m?x", "m#x"):
        with pytest.raises((ValueError, ServerError)):
            service.delete_model(ref)
    assert [entry.name for entry in service.models()] == ["m"]


def test_the_typed_options_are_the_servers_fields():
    assert {*PlotCall.__dataclass_fields__, "dataset"} == {*PlotRequest.field_names(), "svg"}


def test_a_client_of_a_remote_server_loads_nothing_heavy():
    code = "import sys, regressd; regressd.Client('http://127.0.0.1:1'); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "httpx" in loaded
    assert not loaded & {"numba", "matplotlib", "sqlalchemy", "scipy", "fastapi", "polars"}


@pytest.mark.parametrize("column", [list(range(100_000)), np.arange(100_000)])
def test_a_large_table_is_sent_in_chunks_under_its_true_length(column):
    request = httpx.Request("POST", "http://localhost", **body_of({"data": {"x": column}}, ExitStack()))
    sizes = list(map(len, request.stream))
    assert max(sizes) <= 2**16 < sum(sizes) == int(request.headers["content-length"])
