"""Lists of datasets, datasets written a partition at a time, and their rows read back."""

import csv
import io
import pickle

import numpy as np
import polars as pl
import pytest

from regressd.service.datasets import writer
from regressd.service.datasets.operations import add_dataset, new_dataset, open_partitioned
from regressd.solver.base.errors import Notice, TooFewRows
from regressd.solver.data.table import Column, Table

PARQUET = {"Accept": "application/vnd.apache.parquet"}


@pytest.fixture(params=[2**29, 100], ids=["whole", "partitioned"])
def client(request, make_client):
    return make_client(max_mapped_bytes=request.param)


def save_partitions(store, tables, notices=()):
    with new_dataset(store, tables, notices) as record:
        return add_dataset(store, record)


def upload(client, *tables):
    def content(table):
        if isinstance(table, str):
            return table.encode()
        pl.DataFrame(table).write_parquet(file := io.BytesIO())
        return file.getvalue()

    return [client.post("/v1/datasets", content=content(table)).json()["id"] for table in tables]


def fit(client, dataset, formula="y ~ x", **fields):
    return client.post("/v1/fit", json={"dataset": dataset, "formula": formula, **fields}).json()


def test_a_list_of_datasets_is_one_table(client):
    days = ["x,g,y\n1,EU,2\n2,EU,5\n", "y,x,g\n7,3,NA\n9,5,NA\n", "x,g,y\n4,,1\n", "x,g,y\n6,EU,9\n7,US,8\n"]
    (whole,) = upload(client, "x,g,y\n1,EU,2\n2,EU,5\n3,NA,7\n5,NA,9\n4,,1\n6,EU,9\n7,US,8\n")
    joined, one = (fit(client, dataset, "y ~ x + g", predict=True) for dataset in (upload(client, *days), whole))
    assert joined["predictions"] == pytest.approx(one["predictions"])
    assert joined["metrics"]["n"] == 6


def test_totals_in_any_dataset_of_a_list_are_not_counted(client):
    ids = upload(client, {"g": ["NA"], "x": [7], "y": [1]}, *["g,x,y\na,1,2\nb,2,5\nTotal,3,7\n"] * 2)
    metrics = fit(client, ids, "y ~ g", missing="error")["metrics"]
    assert (metrics["n"], metrics["n_dropped"]) == (5, 0)


def test_a_column_that_datasets_disagree_on_fails_only_when_used(client):
    ids = upload(client, "x,y,z,w\n1,2,1,1\n2,3,1,1\n", "x,y,z\n3,5,a\n4,5,a\n")
    assert fit(client, ids)["metrics"]["n"] == fit(client, ids, "y ~ C(z)")["metrics"]["n"] == 4
    assert f"is a number in '{ids[0]}' but text in '{ids[1]}'" in fit(client, ids, "y ~ z")["detail"]
    assert f"is not in '{ids[1]}'" in fit(client, ids, "y ~ w")["detail"]


def test_a_list_that_is_empty_repeats_or_misses_is_refused(client):
    (one,) = upload(client, "x,y\n1,2\n")
    codes = [fit(client, ids)["code"] for ids in ([], [one, one], [one, "ds_gone"])]
    assert codes == ["invalid_request", "invalid_request", "not_found"]


@pytest.mark.parametrize(("second", "order"), [(["lo", "hi"], ["lo", "mid", "hi"]), (["hi", "lo"], None)])
def test_datasets_share_a_declared_order_if_they_agree(client, second, order):
    ids = upload(client, *({"g": pl.Series(["hi"], dtype=pl.Enum(levels))} for levels in (second, ["lo", "mid", "hi"])))
    source = open_partitioned(client.app.state.store, ids)
    for column in source.map(lambda table: table.column("g"), ["g"]):
        assert (column.label(column.values[0]), list(column.levels) if column.ordered else None) == ("hi", order)
    assert [notice.code for notice in source.notices] == ([] if order else ["level_order_lost"])


def test_a_dataset_is_written_from_partitions_and_travels_without_them(client):
    def part(start):
        ids = Column("text", np.array([0, 1, -1]), [f"id{start}", f"id{start + 1}"])
        return Table.of({"id": ids, "p": Column("number", np.arange(start, start + 3.0))})

    store, warnings = client.app.state.store, [Notice("made", "By a test.")]
    dataset = save_partitions(store, map(part, (0, 3, 6)), warnings)
    assert (dataset.rows, [warning.code for warning in dataset.warnings]) == (9, ["made"])
    rows = pl.read_parquet(client.get(f"/v1/datasets/{dataset.id}/rows", headers=PARQUET).content)
    assert rows.rows() == [(None if row % 3 == 2 else f"id{row}", row) for row in range(9)]
    last = pickle.loads(pickle.dumps(open_partitioned(store, dataset.id).partitions[-1])).load(["p"])
    assert last.column("p").values.tolist() == list(range(last.first_row, 9))
    with pytest.raises(TooFewRows):
        save_partitions(store, [])
    assert len(list(store.dataset_path(dataset.id).parent.iterdir())) == 1


@pytest.mark.parametrize("long_list", [2, 100])
def test_rows_come_back_as_parquet_and_as_csv(client, monkeypatch, long_list):
    monkeypatch.setattr(writer, "LONG_LIST", long_list)
    text = '=name,x,ok,day,code\n"=1+1",1.5,true,2024-01-31,007\n"é;""b""",2,,,7\n,,,,\nTotal,3.5,,,\n@c,-1,false,,M\n'
    (dataset,) = upload(client, text)
    frame = pl.read_parquet(client.get(f"/v1/datasets/{dataset}/rows", headers=PARQUET).content)
    assert frame.dtypes == [pl.String, pl.Float64, pl.Boolean, pl.Datetime("ms"), pl.String]
    assert frame["=name"].to_list() == ["=1+1", 'é;"b"', None, "Total", "@c"]
    reply = client.get(f"/v1/datasets/{dataset}/rows")
    assert reply.headers["content-type"].startswith("text/csv")
    assert list(csv.reader(io.StringIO(reply.text))) == [
        ["'=name", "x", "ok", "day", "code"],
        ["'=1+1", "1.5", "true", "2024-01-31", "007"],
        ['é;"b"', "2", "", "", "7"],
        ["", "", "", "", ""],
        ["Total", "3.5", "", "", ""],
        ["'@c", "-1", "false", "", "M"],
    ]


def test_a_lone_gap_and_a_matrix_survive_csv(client):
    lone, matrix = upload(client, {"p": [1.5, None]}, {"X": [[1, 2], [3, None]]})
    assert client.get(f"/v1/datasets/{lone}/rows").text.splitlines() == ['"p"', '"1.5"', '""']
    assert client.get(f"/v1/datasets/{matrix}/rows").text.splitlines() == ['"X[0]","X[1]"', "1,2", "3,"]
    assert client.get(f"/v1/datasets/{matrix}/rows", headers={"Accept": "image/png"}).status_code == 406
    assert client.get("/v1/datasets/ds_gone/rows").status_code == 404
