"""Parquet and Arrow as other programs write them, posted and as a registered folder."""

import datetime
import io
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from regressd.service.datasets.operations import open_partitioned
from regressd.solver.base.errors import InvalidRequest


@pytest.fixture
def path(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root/a.parquet"


@pytest.fixture(params=["posted", "stored", "folder"])
def load(request, read, make_client, path):
    def load():
        if request.param == "posted":
            return read(path)
        client = make_client(dataset_roots=path.parent)
        if request.param == "stored":
            reply = client.post("/v1/datasets", content=path.read_bytes())
        else:
            reply = client.post("/v1/datasets/register", json={"path": str(path)})
        return read(open_partitioned(client.app.state.store, reply.json()["id"]).simplest())

    return load


def order(file, name):
    column = file.table.column(name)
    assert column.ordered == file.table.text(name).ordered
    return list(column.levels) if column.ordered else None


def test_what_pandas_declares(load, path):
    frame = pd.DataFrame(
        {
            "dose": pd.Categorical(["high", "low", None], ["low", "mid", "high"]),
            "k": pd.Categorical([10, 2, 10]),
            "at": pd.to_datetime(["1970-01-02T05:30+05:30"] * 3),
            "__null_dask_index__": [0, 1, 2],
        },
        index=[[5, 6, 7], ["a", "b", "c"]],
    )
    frame.to_parquet(path, row_group_size=2)
    file = load()
    assert file.columns() == {"dose": ["high", "low", None], "k": ["10", "2", "10"], "at": ["1970-01-02"] * 3}
    assert (order(file, "dose"), order(file, "k")) == (["low", "mid", "high"], ["2", "10"])
    assert "__index_level_1__" in file.notices()


def test_an_enum_has_an_order_and_merely_encoded_text_has_none(load, path):
    kinds = {"enum": pl.Enum(["z", "b", "a"]), "encoded": pl.Categorical}
    pl.DataFrame({name: ["b", "a", "z"] for name in kinds}, kinds).write_parquet(path)
    file = load()
    assert (order(file, "enum"), order(file, "encoded")) == (["z", "b", "a"], None)


def test_a_factor_of_r_and_a_far_date_of_spark(load, path):
    factor = pa.DictionaryArray.from_arrays(pa.array([1, 0], pa.int8()), ["low", "high"])
    end = pa.array([datetime.datetime(9999, 12, 31), None], pa.timestamp("us"))
    pq.write_table(pa.table({"f": factor, "end": end}), path, use_deprecated_int96_timestamps=True)
    file = load()
    assert order(file, "f") == ["low", "high"]
    assert file.table.column("end").values[0] == (datetime.date(9999, 12, 31) - datetime.date(1970, 1, 1)).days


def test_a_type_that_is_not_used_does_no_harm(load, path):
    columns = "1.5 AS x, INTERVAL 3 DAY AS wait, uuid() AS id, MAP {1: 2} AS m, TIME '06:00' AS t, TIME '24:00' AS late"
    duckdb.sql(f"SELECT {columns}").write_parquet(str(path))
    file = load()
    assert (file["x"], file["t"], file.text("t")) == ([1.5], [0.25], ["06:00:00"])
    with pytest.raises(InvalidRequest, match="'wait' has the type"):
        file["wait"]


def test_long_decimals_and_views_of_text_in_compressed_feather(read, path):
    long = pa.array([Decimal("0.1"), None], pa.decimal256(60, 20))
    views = pa.array(["a label of more than twelve bytes", None], pa.string_view())
    feather.write_feather(pa.table({"d": long, "s": views, "none": pa.nulls(2)}), path, compression="zstd")
    assert read(path).columns() == {"d": [0.1, None], "s": views.to_pylist(), "none": [None, None]}


def test_a_table_without_rows_keeps_its_columns(read, path):
    kinds = {"x": pl.Float64, "g": pl.String, "e": pl.Enum(["a"]), "d": pl.Date}
    pl.DataFrame(schema=kinds).write_parquet(path)
    assert read(path).columns() == {name: [] for name in kinds}


def test_uuids_are_text(read):
    ids = pa.array([bytes(range(16)), None], pa.uuid())
    pq.write_table(pa.table({"id": ids}), file := io.BytesIO())
    assert read(file.getvalue())["id"] == ["00010203-0405-0607-0809-0a0b0c0d0e0f", None]
