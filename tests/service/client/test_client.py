import io
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest

from service.client import Client, ServerError, Stored
from service.client.options import PlotOptions
from service.plots.schemas import PlotRequest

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


def test_infinity_never_passes_for_a_missing_value(service):
    columns = {"x": [1, 2, math.inf, 4], "y": [1, 2, 3, 5]}
    with pytest.raises(ValueError, match="infinity"):
        service.fit(columns)
    with pytest.raises(ServerError, match="row 3") as raised:
        service.fit(pd.DataFrame(columns))
    assert raised.value.code == "not_finite"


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
    assert {*PlotOptions.__annotations__, "data", "dataset", "formula", "plot"} == set(PlotRequest.field_names())
