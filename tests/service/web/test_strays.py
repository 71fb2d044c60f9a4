LINE = {"data": {"x": [1, 2, 3], "y": [2, 4, 7]}, "save_as": "line"}


def test_a_version_given_outside_the_path_deletes_and_reads_nothing(client):
    for _ in range(2):
        client.post("/v1/fit", json=LINE)
    replies = [
        client.delete("/v1/models/line?version=1"),
        client.request("DELETE", "/v1/models/line", json={"version": 1}),
        client.get("/v1/models/line/export?version=1"),
        client.post("/v1/models/line/predict?version=1", json={"data": {"x": [1]}}),
    ]
    assert [reply.status_code for reply in replies] == [422] * 4
    assert len(client.get("/v1/models/line/versions?limit=5").json()["data"]) == 2


def test_probes_and_pages_put_up_with_a_query(client):
    assert [client.get(f"{path}?from=monitor").status_code for path in ("/healthz", "/metrics", "/")] == [200] * 3
