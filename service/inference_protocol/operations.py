"""An inference from request bytes to reply bytes, and what the protocol tells of a model."""

from typing import Any

import numpy as np
from starlette.responses import Response
from starlette.types import Scope

from regressd.solver.base.errors import InvalidRequest, listing, shorten, suggestion
from regressd.solver.data.table import Kind

from .. import formats
from ..errors import MalformedBody
from ..models.cache import Loaded
from ..models.predictions import predict_rows, typed_columns
from ..models.schemas import scoring_options
from ..web.bodies import Body
from ..web.replies import BINARY, encode_json, json_reply
from . import tensors
from .schemas import InferenceRequest, ModelMetadata, RequestParameters, TensorMetadata

HEADER_LENGTH = "Inference-Header-Content-Length"

# What MLServer's codecs add by themselves. It describes the client's own objects.
_CLIENT_PARAMETERS = {"content_type", "headers"}
_NO_PARAMETERS = RequestParameters()


def infer(loaded: Loaded, body: Body, header_length: str | None, scope: Scope) -> Response:
    request, binary = _split(body, header_length)
    if (version := request.model_version or "").isdecimal() and version != str(loaded.version):
        path = f"/v2/models/{loaded.name}/versions/{shorten(version)}/infer"
        raise InvalidRequest(f"The path, not 'model_version', picks the version. Post to {path}.")
    parameters = request.parameters or _NO_PARAMETERS
    table = tensors.table_of(tensors.decode(request.inputs, binary), loaded.model)
    options = scoring_options(parameters)
    for name in ("keep", "include"):
        if isinstance(given := options.get(name), str) and given not in table.names:
            options[name] = [part.strip() for part in given.split(",")]
    scored = predict_rows(loaded, table, options, scope)
    chances, survival = scored.pop("probabilities", None), scored.pop("survival", None)
    values, warnings = typed_columns(scored), [warning["detail"] for warning in scored["warnings"]] + _ignored(request)
    values |= {} if chances is None else {"probabilities": np.column_stack(list(chances.values()))}
    values |= {} if survival is None else {"survival": np.asarray(survival, float)}
    outputs, contents = [], []
    wanted = {output.name: output.parameters for output in request.outputs or ()} or dict.fromkeys(values)
    for name, own in wanted.items():
        output, is_binary = _output(name, values), own.binary_data if own else None
        if parameters.binary_data_output if is_binary is None else is_binary:
            contents.append(tensors.encode_binary(output.pop("data")))
            output["parameters"] = {"binary_data_size": len(contents[-1])}
        if name == "probabilities" and chances is not None:
            output.setdefault("parameters", {})["classes"] = encode_json(list(chances)).decode()
        outputs.append(output)
    reply: dict[str, Any] = {"model_name": loaded.name, "model_version": str(loaded.version), "outputs": outputs}
    if request.id is not None:
        reply["id"] = request.id
    if warnings:
        reply["parameters"] = {"warnings": " ".join(warnings)}
    if "drift" in scored:
        reply.setdefault("parameters", {})["drift"] = encode_json(scored["drift"]).decode()
    if not contents:
        return json_reply(reply)
    header = encode_json(reply)
    return Response(b"".join([header, *contents]), 200, {HEADER_LENGTH: str(len(header))}, BINARY)


def _split(body: Body, header_length: str | None) -> tuple[InferenceRequest, memoryview]:
    """The JSON at the start of the body, and the binary tensors after it."""
    content = body.content
    given = str(len(content)) if header_length is None else header_length
    if not (given.isdecimal() and len(given) < 20 and 0 < int(given) <= len(content)) and content:
        raise MalformedBody(f"{HEADER_LENGTH} must be the size of the body's JSON part, not {shorten(given)!r}.")
    end = int(given) if content else 0
    request = InferenceRequest.of(formats.load_json(content[:end], body.limits))
    names = [output.name for output in request.outputs or ()]
    if len(set(names)) < len(names):
        raise InvalidRequest("An output is asked for twice. Name each once.", field="outputs")
    return request, memoryview(content)[end:]


def _output(name: str, values: dict[str, Any]) -> dict[str, Any]:
    if name not in values:
        needs_interval = name in ("lower", "upper")
        hint = "Set the parameter 'interval'." if needs_interval else suggestion(name, values, "outputs")
        raise InvalidRequest(f"There is no output {shorten(name)!r}. {hint}", field="outputs")
    if isinstance(cells := values[name], list):
        return {"name": name, "datatype": "BYTES", "shape": [len(cells)], "data": cells}
    return {"name": name, "datatype": "FP64", "shape": cells.shape, "data": cells.ravel()}


def _ignored(request: InferenceRequest) -> list[str]:
    given = [
        request.parameters,
        *(tensor.parameters for tensor in request.inputs),
        *(output.parameters for output in request.outputs or ()),
    ]
    unknown = {name for part in given if part for name in part.model_extra or ()} - _CLIENT_PARAMETERS
    return [f"These parameters have no effect here: {listing(sorted(unknown))}."] if unknown else []


def describe(loaded: Loaded, versions: list[int]) -> ModelMetadata:
    model = loaded.model
    outputs = [TensorMetadata(name="predictions", datatype="FP64", shape=[-1])]
    if model.loss.classes:
        outputs.append(TensorMetadata(name="classes", datatype="BYTES", shape=[-1]))
    if (classes := model.design.classes) is not None and model.design.positive is None:
        outputs.append(TensorMetadata(name="probabilities", datatype="FP64", shape=[-1, len(classes.levels)]))
    return ModelMetadata(
        name=loaded.name,
        versions=[str(version) for version in versions],
        platform="regressd",
        inputs=[_describe_input(name, kind, model.widths.get(name)) for name, kind in model.needs.items()],
        outputs=outputs,
    )


def _describe_input(name: str, kind: Kind, width: int | None) -> TensorMetadata:
    datatype: Any = {"text": "BYTES", "date": "BYTES", "boolean": "BOOL"}.get(kind, "FP64")
    return TensorMetadata(name=name, datatype=datatype, shape=[-1] if width is None else [-1, width])
