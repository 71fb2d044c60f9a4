import datetime
import os

import duckdb
import orjson
import pandas as pd
import polars as pl
import pytest

from regressd.service.datasets.folders.places import FileChanged
from regressd.service.datasets.folders.reader import FolderPartition
from regressd.service.datasets.operations import DatasetRecord, add_dataset, open_partitioned
from regressd.service.errors import Conflict
from regressd.service.storage.errors import StorageUnavailable
from tests.service.tall_data import REQUESTS, reply, tall_frame, to_digits

SMALL = pl.DataFrame({"x": [1, 2, 3, 4], "y": [2.1, 3.9, 6.2, 7.8]})


def write(folder, files):
    for name, frame in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame(frame).write_parquet(folder / name)
    return folder


def register(client, path):
    return client.post("/v1/datasets/register", json={"path": str(path)})


def fit(client, dataset, formula="y ~ x", **fields):
    return client.post("/v1/fit", json={"dataset": dataset.json()["id"], "formula": formula, **fields})


@pytest.fixture
def client(make_client, root):
    return make_client(dataset_roots=root)


@pytest.fixture(params=[2**29, 100], ids=["whole", "partitioned"])
def any_client(request, make_client, root):
    return make_client(dataset_roots=root, max_mapped_bytes=request.param)


def test_files_are_rows_in_the_natural_order_of_their_names(any_client, root):
    write(root, {"part-10.parquet": SMALL[2:], "part-2.parquet": SMALL[:2, ::-1], "part-3.parquet": SMALL[:0]})
    (root / "_SUCCESS").touch()
    dataset = register(any_client, root)
    assert (dataset.status_code, dataset.json()["rows"], dataset.json()["warnings"]) == (201, 4, [])
    assert any_client.get(dataset.headers["location"]).json() == dataset.json()
    assert fit(any_client, dataset, predict=True).json()["predictions"] == pytest.approx([2.09, 4.03, 5.97, 7.91])


@pytest.mark.parametrize("name", REQUESTS)
def test_a_fit_in_partitions_is_the_fit_in_one_piece(make_client, root, frame, name):
    client = make_client(dataset_roots=root, max_mapped_bytes=160_000)
    dataset = register(client, write(root, {"1.parquet": frame[:2000], "2.parquet": frame[2000:]}))
    digits = 8 if name == "logistic lasso" else 10  # It starts elsewhere, and stops within its tolerance.
    assert fit(client, dataset, **REQUESTS[name]).json() == to_digits(reply(frame, REQUESTS[name]), digits)


def test_deleting_the_dataset_leaves_its_files(client, root):
    dataset = register(client, write(root, {"a.parquet": SMALL}) / "a.parquet")
    assert client.delete(dataset.headers["location"]).status_code == 204
    assert pl.read_parquet(root / "a.parquet").equals(SMALL)


def test_folder_names_give_columns(any_client, root):
    files = {"year=2023/city=New%20York": [1, 3], "year=2024/city=New%20York": [4, 6], "year=2024/city=Oslo": [9, 11]}
    dataset = register(any_client, write(root, {f"{name}/a.parquet": {"y": y} for name, y in files.items()}))
    found = fit(any_client, dataset, "y ~ I(year - 2023) + city").json()["coefficients"]
    assert [row["estimate"] for row in found] == pytest.approx([2, 3, 5])
    assert found[2]["term"] == "city[Oslo]"


def test_a_column_keeps_its_kind_where_a_partition_would_read_otherwise(any_client, root):
    day = datetime.date(1970, 1, 2)
    first = {"x": [1, 2], "g": ["a", "a"], "d": [None, None], "y": [1.0, 2.0]}
    second = {"x": [3.5, 4.5], "g": ["7", "7"], "d": [day, day], "y": [13.5, 14.5]}
    dataset = register(any_client, write(root, {"1.parquet": first, "2.parquet": second}))
    found = fit(any_client, dataset, "y ~ x + C(g)").json()["coefficients"]
    assert [row["estimate"] for row in found] == pytest.approx([10, 1, -10])
    assert fit(any_client, dataset, "y ~ 0 + d").json()["coefficients"][0]["estimate"] == pytest.approx(14)


@pytest.mark.parametrize("other", [{"z": ["a", "b"]}, {}, {"z": [datetime.date(2020, 1, 1)] * 2}], ids=str)
def test_a_column_that_files_disagree_on_fails_only_when_used(any_client, root, other):
    write(root, {"1.parquet": SMALL[:2].with_columns(z=1), "2.parquet": SMALL[2:].to_dict() | other})
    dataset = register(any_client, root)
    assert fit(any_client, dataset).status_code == 200
    refusal = fit(any_client, dataset, "y ~ z").json()
    assert (refusal["code"], refusal["column"]) == ("unreadable_file", "z")
    assert "2.parquet" in refusal["detail"]


def test_late_stray_text_among_numbers_is_refused_with_its_row(any_client, root):
    dataset = register(any_client, write(root, {"a.parquet": SMALL.with_columns(x=pl.Series(["1", "2", "3", "oops"]))}))
    refusal = fit(any_client, dataset).json()
    assert (refusal["code"], refusal["row"]) == ("not_a_number", 4)
    assert fit(any_client, dataset, "y ~ C(x)").status_code == 200


def test_other_files_and_later_files_are_left_out_and_reported(any_client, root):
    (root / "more.csv").touch()
    dataset = register(any_client, write(root, {"a.parquet": SMALL}))
    write(root, {"b.parquet": SMALL})
    result = fit(any_client, dataset).json()
    assert result["metrics"]["n"] == 4
    assert [(it["code"], it["detail"].split("'")[1]) for it in result["warnings"]] == [
        ("files_skipped", "more.csv"),
        ("files_skipped", "b.parquet"),
    ]


@pytest.mark.parametrize("change", [os.remove, SMALL.reverse().write_parquet])
def test_a_file_that_changes_after_registration_is_noticed(client, root, change):
    dataset = register(client, write(root, {"a.parquet": SMALL, "b.parquet": SMALL}))
    change(root / "b.parquet")
    refusal = fit(client, dataset)
    assert (refusal.status_code, "b.parquet" in refusal.json()["detail"]) == (409, True)


def test_a_file_that_changes_between_two_passes_is_noticed(make_client, root):
    client = make_client(dataset_roots=root, max_mapped_bytes=50)
    source = open_partitioned(
        client.app.state.store, register(client, write(root, {"a.parquet": SMALL})).json()["id"]
    ).simplest()
    assert sum(source.map(lambda table: table.column("x").values.sum(), ["x"])) == 10
    write(root, {"a.parquet": SMALL.with_columns(x=0)})
    with pytest.raises(Conflict):
        list(source.map(lambda table: table.column("x"), ["x"]))


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({}, "not_found"),
        ({"a.parquet": SMALL[:0]}, "too_few_rows"),
        ({"a.parquet": SMALL, "_delta_log/0.checkpoint.parquet": SMALL}, "unreadable_file"),
    ],
)
def test_a_folder_that_is_no_table_is_refused(client, root, files, code):
    assert register(client, write(root, files)).json()["code"] == code


@pytest.mark.parametrize("length", [0, 4, 200])
def test_a_file_that_is_cut_short_is_named(client, root, length):
    os.truncate(write(root, {"a.parquet": SMALL, "b.parquet": SMALL}) / "b.parquet", length)
    refusal = register(client, root).json()
    assert (refusal["code"], "b.parquet" in refusal["detail"]) == ("unreadable_file", True)


def test_nothing_outside_the_roots_can_be_registered(client, root):
    outside = write(root.with_name("root-private"), {"a.parquet": SMALL})
    (root / "door").symlink_to(outside)
    write(root, {"holder/own.parquet": SMALL})
    (root / "holder/link.parquet").symlink_to(outside / "a.parquet")
    paths = [outside, outside / "absent", root.parent, f"{root}/../root-private", f"file://{outside}", "root", ""]
    paths += [root / "door", root / "door/a.parquet", root / "holder", root / "holder/link.parquet", root, f"{root}/\0"]
    paths += [f"{root}*", f"simplecache::{root}", f"s3://{root}"]
    assert {str(path): register(client, path).status_code for path in paths} == dict.fromkeys(map(str, paths), 403)


def test_wildcards_are_plain_letters(client, root):
    write(root, {"a/1.parquet": SMALL, "[a]*/1.parquet": SMALL[:3]})
    assert register(client, root / "*").status_code == 404
    assert register(client, root / "[a]*").json()["rows"] == 3


def test_a_folder_replaced_by_a_link_out_of_the_roots_is_not_followed(client, root):
    dataset = register(client, write(root / "data", {"a.parquet": SMALL}))
    (root / "data").symlink_to((root / "data").rename(root.with_name("private")))
    assert fit(client, dataset).status_code == 403


def test_a_dataset_is_closed_when_its_root_is_withdrawn(make_client, root):
    dataset = register(make_client(dataset_roots=f"/unused, {root}"), write(root, {"a.parquet": SMALL}))
    assert dataset.status_code == 201
    assert fit(make_client(dataset_roots=""), dataset).status_code == 403


def test_labels_that_are_one_number_stay_apart(any_client, root):
    table = {"release": ["1.1"] * 4 + ["1.10"] * 4, "y": [1, 2, 3, 4, 5, 6, 7, 8]}
    groups = fit(any_client, register(any_client, write(root, {"a.parquet": table})), "y ~ 1", by="release").json()
    assert [(g["key"]["release"], g["coefficients"][0]["estimate"]) for g in groups["groups"]] == [
        ("1.1", 2.5),
        ("1.10", 6.5),
    ]


def test_numbers_saved_as_text_are_the_same_labels_in_every_partition(any_client, root):
    table = {"g": ["1", "1", "1.0", "NA", "2", "2", "NA", "2"], "y": [1, 2, 3, 99, 5, 6, 99, 7]}
    reply = fit(any_client, register(any_client, write(root, {"a.parquet": table})), "y ~ 0 + C(g)").json()
    assert [row["estimate"] for row in reply["coefficients"]] == [2, 6]


def test_folder_names_that_are_codes_stay_labels(any_client, root):
    files = {"zip=02134/k=01": [1, 3], "zip=10001/k=1": [5, 7], "zip=10001/k=NULL": [9]}
    dataset = register(any_client, write(root, {f"{name}/a.parquet": {"y": y} for name, y in files.items()}))
    assert fit(any_client, dataset, "y ~ 0 + zip").json()["coefficients"][0]["term"] == "zip[02134]"
    result = fit(any_client, dataset, "y ~ 0 + k").json()
    assert ([row["estimate"] for row in result["coefficients"]], result["metrics"]["n_dropped"]) == ([2, 6], 1)


def test_a_folder_warns_of_its_labels_as_a_posted_table_does(any_client, root):
    files = {"1.parquet": {"g": ["Kia", "NA"], "y": [1, 2]}, "2.parquet": {"g": ["KIA", "KIA"], "y": [3, 5]}}
    warnings = fit(any_client, register(any_client, write(root, files)), "y ~ g").json()["warnings"]
    assert {"similar_labels", "missing_as_label"} <= {warning["code"] for warning in warnings}


def test_a_folder_that_the_first_release_registered_keeps_its_columns(client, root):
    pd.DataFrame({"k": pd.Categorical([1, 2, 4])}, index=[[0, 0, 0], [3, 5, 9]]).to_parquet(path := root / "a.parquet")
    file = {"listed": [str(path), path.stat().st_size, str(path.stat().st_mtime_ns)], "rows": 3, "keys": {}}
    columns = {"k": {"kind": "number"}, "__index_level_1__": {"kind": "number"}}
    manifest = orjson.dumps({"folder": str(root), "files": [file], "columns": columns, "notices": []}).decode()
    record = DatasetRecord("ds_" + "0" * 32, "", "parquet", manifest, 3, b'{"columns": [], "warnings": []}')
    add_dataset(client.app.state.store, record)
    reply = client.post("/v1/fit", json={"dataset": record.id, "formula": "`__index_level_1__` ~ k"}).json()
    assert [row["estimate"] for row in reply["coefficients"]] == pytest.approx([1, 2])


def test_duckdb_names_a_folder_for_a_missing_key(client, root):
    rows = "SELECT * FROM (VALUES ('02134', 1), ('02134', 3), ('10001', 5), (NULL, 9)) AS t(zip, y)"
    duckdb.sql(rows).write_parquet(str(root), partition_by=["zip"])
    result = fit(client, register(client, root), "y ~ 0 + zip").json()
    assert {row["term"]: row["estimate"] for row in result["coefficients"]} == {"zip[02134]": 2, "zip[10001]": 5}


def test_the_row_labels_of_dask_are_no_column(client, root):
    frames = pytest.importorskip("dask.dataframe")
    frames.from_pandas(pd.DataFrame(SMALL.to_dict(as_series=False)), npartitions=2).to_parquet(root)
    assert [column["name"] for column in register(client, root).json()["columns"]] == ["x", "y"]


def test_row_groups_of_any_size_give_each_row_once(make_client, root):
    client = make_client(dataset_roots=root, max_mapped_bytes=800)
    for number, size in enumerate([3, 24, 1000]):
        pl.DataFrame({"x": range(100 * number, 100 * number + 100)}).write_parquet(
            root / f"{number}.pq", row_group_size=size
        )
    rows = client.get(register(client, root).headers["location"] + "/rows").text.split()
    assert rows[1:] == [f'"{x}"' for x in range(300)]


@pytest.mark.parametrize("error", [StorageUnavailable("No answer."), FileChanged("It has changed.")], ids=repr)
def test_a_failed_read_does_not_pass_for_the_end_of_an_interval(make_client, root, monkeypatch, error):
    client = make_client(dataset_roots=root, max_mapped_bytes=4_000)
    dataset = register(client, write(root, {"a.parquet": tall_frame(300).select("k", "b")}))
    load, reads, failing = FolderPartition.load, [], None

    def flaky(self, names):
        reads.append(self)
        if len(reads) == failing:
            raise error
        return load(self, names)

    monkeypatch.setattr(FolderPartition, "load", flaky)
    assert fit(client, dataset, "k ~ b", loss="poisson", interval_method="profile").status_code == 200
    failing, reads[:] = len(reads) * 3 // 4, []
    assert fit(client, dataset, "k ~ b", loss="poisson", interval_method="profile").json().get("code") == error.code
