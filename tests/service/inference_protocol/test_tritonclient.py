"""NVIDIA's own client against a real server."""

import json

import numpy as np
import pytest
import tritonclient.http as triton
from numpy.testing import assert_allclose
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from benchmarks.serving import regressd

# y is 1 + 2x, and 10 more for the second label.
DATA = {"x": [1, 2, 3, 4, 5, 6], "g": ["a", "é"] * 3, "y": [3, 15, 7, 19, 11, 23], "sold": list("nnynyy")}


@pytest.fixture(scope="module")
def client():
    fits = [
        {"formula": "y ~ x + g", "save_as": "m"},
        {"formula": "y ~ x", "save_as": "m"},
        {"formula": "sold ~ x", "loss": "logistic", "save_as": "sold"},
    ]
    with regressd() as server, triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        for fit in fits:
            assert server.call("/v1/fit", json.dumps({"data": DATA} | fit).encode())[0] == 200
        yield client


def tensor(name, values, binary=True):
    given = triton.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype))
    return given.set_data_from_numpy(values, binary_data=binary)


def test_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert [client.is_model_ready(*ref) for ref in [("m",), ("m", "1"), ("m", "3"), ("n",)]] == [
        True,
        True,
        False,
        False,
    ]
    metadata = client.get_model_metadata("m", "1")
    assert metadata["versions"] == ["1", "2"]
    assert [(given["name"], given["datatype"]) for given in metadata["inputs"]] == [("x", "FP64"), ("g", "BYTES")]
    assert [output["name"] for output in client.get_model_metadata("sold")["outputs"]] == ["predictions", "classes"]


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "int64", "uint8"])
@pytest.mark.parametrize("binary_text", [True, False])
def test_binary_and_json_tensors_mix(client, dtype, binary_text):
    inputs = [tensor("g", np.array(["é", "a"], object), binary_text), tensor("x", np.array([7, 8], dtype))]
    outputs = None if binary_text else [triton.InferRequestedOutput("predictions", binary_data=False)]
    result = client.infer("m", inputs, "1", outputs, request_id="r1")
    assert_allclose(result.as_numpy("predictions"), [25, 17])
    assert (result.get_response()["id"], result.get_response()["model_version"]) == ("r1", "1")
    assert ("data" in result.get_output("predictions")) == (not binary_text)


def test_labels_intervals_and_missing_values(client):
    inputs = [tensor("x", np.array([0, np.nan, 9]))]
    result = client.infer("sold", inputs, parameters={"interval": "confidence"}, request_compression_algorithm="gzip")
    assert result.as_numpy("classes").tolist() == [b"n", b"", b"y"]
    lower, predictions, upper = (result.as_numpy(name) for name in ("lower", "predictions", "upper"))
    assert ((lower < predictions) & (predictions < upper)).tolist() == [True, False, True]
    assert np.isnan(predictions[1]) and "'x' had no value" in result.get_response()["parameters"]["warnings"]


def test_errors_reach_the_caller(client):
    with pytest.raises(InferenceServerException, match="no column 'x'"):
        client.infer("m", [tensor("z", np.ones((2, 1)))])
    with pytest.raises(InferenceServerException, match="no model 'n'"):
        client.infer("n", [tensor("x", np.ones(2))])
