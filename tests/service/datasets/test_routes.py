import gzip
import io
import json

import polars as pl
import pytest

from regressd.service.datasets.operations import delete_dataset, open_partitioned, save_dataset
from regressd.service.formats import table_from_json

TABLE = {"x": [1.5, 2, 3, None, 5, 6, 7], "g": list("abababb"), "y": [2.0, 5, 6, 9, 11, 12, 16]}
FRAME = pl.DataFrame(TABLE, strict=False)
CSV = FRAME.write_csv().encode()


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def raw(content, content_type):
    return {"content": content, "headers": {"Content-Type": content_type}}


UPLOADS = {
    "data": {"json": {"data": TABLE}},
    "csv": raw(CSV, "text/csv"),
    "curl's default label": raw(CSV, "application/x-www-form-urlencoded"),
    "form": {"files": {"data": ("../../table.csv", CSV)}},
    "gzip": {"content": gzip.compress(CSV), "headers": {"Content-Encoding": "gzip"}},
    "rows": raw(json.dumps(FRAME.to_dicts()), "application/json"),
    "lines": raw(FRAME.write_ndjson(), "application/x-ndjson"),
    "parquet": raw(written(FRAME.write_parquet), "application/vnd.apache.parquet"),
    "arrow": raw(written(FRAME.write_ipc), "application/vnd.apache.arrow.file"),
}


@pytest.mark.parametrize("kind", UPLOADS)
def test_a_stored_table_fits_as_a_posted_one(client, kind):
    reply = client.post("/v1/datasets", **UPLOADS[kind])
    dataset = reply.json()
    assert (reply.status_code, dataset["rows"]) == (201, 7)
    assert [(c["name"], c["type"]) for c in dataset["columns"]] == [("x", "number"), ("g", "text"), ("y", "number")]
    assert client.get(reply.headers["Location"]).json() == dataset
    stored = client.post("/v1/fit", json={"dataset": dataset["id"], "predict": True})
    assert stored.json() == client.post("/v1/fit", json={"data": TABLE}).json()


def test_what_the_reader_said_reaches_only_the_fits_that_it_concerns(client):
    content = b"x,cost,note,y\n1,$2,1,3\n2,$5,2,4\n3,$4,n/k,8\n4,$9,4,9.5\nTotal,$20,,24.5\n"
    dataset = client.post("/v1/datasets", content=content).json()
    assert dataset["columns"][2]["error"]["code"] == "not_a_number"
    assert "units_removed" in [warning["code"] for warning in dataset["warnings"]]
    for formula, status in [("y ~ x", 200), ("y ~ cost", 200), ("y ~ C(note)", 200), ("y ~ note", 422)]:
        posted = client.post("/v1/fit", files={"data": content}, data={"formula": formula, "predict": "false"})
        stored = client.post("/v1/fit", json={"dataset": dataset["id"], "formula": formula})
        assert stored.status_code == status
        assert stored.json() == posted.json() | ({"field": "dataset"} if status == 422 else {})


def test_a_list_goes_on_after_a_deleted_entry(make_client, database_url, tmp_path):
    client = make_client(database_url=database_url)
    ids = [client.post("/v1/datasets", content=CSV).json()["id"] for _ in range(3)]
    page = client.get("/v1/datasets?limit=2").json()
    assert ([entry["id"] for entry in page["data"]], page["has_more"]) == ([ids[2], ids[1]], True)
    assert [client.delete(f"/v1/datasets/{ids[1]}").status_code for _ in range(2)] == [204, 404]
    page = client.get(f"/v1/datasets?limit=2&starting_after={ids[1]}").json()
    assert ([entry["id"] for entry in page["data"]], page["has_more"]) == ([ids[0]], False)
    assert sorted(path.name for path in (tmp_path / "data/datasets").iterdir()) == [ids[0], ids[2]]
    for unknown in (ids[1], "../regressd.sqlite3", "\0"):
        assert client.post("/v1/fit", json={"dataset": unknown}).json()["code"] == "not_found"


def test_a_fit_under_way_outlives_its_dataset(store):
    dataset = save_dataset(store, table_from_json(TABLE))
    source = open_partitioned(store, dataset.id).simplest()
    delete_dataset(store, dataset.id)
    assert source.head().column("y").values.tolist() == TABLE["y"]


def test_a_refused_upload_leaves_nothing(make_client, tmp_path):
    client = make_client(max_dataset_bytes=2000)
    refusals = [
        ({"content": iter([CSV] * 100)}, 413),
        ({"content": b'{"data": {"x": [1,'}, 400),
        ({"content": written(FRAME.write_parquet)[:-20]}, 422),
        ({"content": b""}, 422),
        ({"json": {"data": {"x": []}}}, 422),
        ({"json": {"data": TABLE, "name": "mine"}}, 422),
        ({"files": {"file": CSV}}, 422),
        ({"files": {"data": CSV}, "data": {"sheet": "Sheet1"}}, 422),
        ({"content": CSV, "params": {"shet": "Sheet1"}}, 422),
    ]
    assert [client.post("/v1/datasets", **upload).status_code for upload, _ in refusals] == [s for _, s in refusals]
    assert client.get("/v1/datasets").json() == {"data": [], "has_more": False}
    assert [*(tmp_path / "data/datasets").iterdir(), *(tmp_path / "data/pending").iterdir()] == []


def test_a_files_name_sent_in_its_place_is_told_how_to_send_the_file(client):
    assert "data=@" in client.post("/v1/datasets", files={"data": (None, "cars.csv")}).json()["detail"]
    assert client.post("/v1/datasets", files={"data": (None, CSV)}).status_code == 201
