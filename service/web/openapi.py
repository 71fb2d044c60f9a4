"""The OpenAPI document. Routes read their own bodies, so they declare them here."""

import json
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from .forms import FORM
from .problems import PROBLEM_JSON, ProblemDetails, ProtocolError, follows_protocol
from .replies import JSON, TEXT
from .specs import Spec

_REFERENCE = "#/components/schemas/{model}"
# Generators know a file by `format`, although OpenAPI 3.1 has replaced that with `contentMediaType`.
_FILE = {"type": "string", "format": "binary", "contentMediaType": "application/octet-stream"}
# Every route takes it. Without an optional parameter, openapi-python-client writes a module that cannot be
# imported for a route with several kinds of body.
_REQUEST_ID = {
    "name": "x-request-id",
    "in": "header",
    "description": "Names the request in the reply and the log.",
    "schema": {"type": "string"},
}
_bodies: dict[str, type[BaseModel]] = {}


def request_body(spec: type[BaseModel], examples: Mapping[str, Any]) -> dict[str, Any]:
    """A route's `openapi_extra`. A spec that holds tables is also documented as a form."""
    _bodies[spec.__name__] = spec
    # FastAPI drops every null from the document, so examples pass through it as text.
    shown = {name: {"summary": name, "value": json.dumps(value)} for name, value in examples.items()}
    content: dict[str, Any] = {JSON: {"schema": _refer(spec.__name__), "examples": shown}}
    if issubclass(spec, Spec) and spec.table_fields():
        content[FORM] = {"schema": _refer(f"{spec.__name__}Form")}
    return {"requestBody": {"required": True, "content": content}}


def also(*media_types: str) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`, where `Accept` can ask for more than JSON."""
    return {200: {"content": {media_type: {"schema": {"type": "string"}} for media_type in media_types}}}


def operation_id(route: APIRoute) -> str:
    """Generated clients name their functions by this, so each route's function needs a name of its own."""
    return route.name


def _refer(name: str) -> dict[str, str]:
    return {"$ref": _REFERENCE.format(model=name)}


def document(app: FastAPI) -> dict[str, Any]:
    schema = get_openapi(title=app.title, version=app.version, description=app.description, routes=app.routes)
    components = schema.setdefault("components", {})
    components["schemas"] = dict(sorted((_own_schemas() | components.get("schemas", {})).items()))
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    for model in components["schemas"].values():
        for name, field in model.get("properties", {}).items():
            model["properties"][name] = _plain_field(field)
    _name_spellings(components["schemas"])
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{}, {"key": []}]
    for path, operations in schema["paths"].items():
        for operation in operations.values():
            operation["parameters"] = [*operation.get("parameters", ()), _REQUEST_ID]
            operation["responses"].pop("422", None)
            operation["responses"] |= _error_responses(path)
            content = operation.get("requestBody", {}).get("content", {}).get(JSON, {})
            for example in content.get("examples", {}).values():
                example["value"] = json.loads(example["value"])
    return schema


def _own_schemas() -> dict[str, Any]:
    models: list[type[BaseModel]] = [*_bodies.values(), ProblemDetails, ProtocolError]
    _, found = models_json_schema([(model, "validation") for model in models], ref_template=_REFERENCE)
    schemas: dict[str, Any] = found["$defs"]
    for name, spec in _bodies.items():
        if issubclass(spec, Spec) and spec.table_fields():
            schemas[f"{name}Form"] = _as_form(schemas[name], spec.table_fields())
    return schemas


def _as_form(schema: dict[str, Any], tables: frozenset[str]) -> dict[str, Any]:
    properties = {}
    for name, field in schema["properties"].items():
        # Without an empty example, the API pages would fill each field with the word "string".
        kind = _FILE if name in tables else {"type": "string", "examples": [""]}
        properties[name] = kind | {"description": _plain_field(field).get("description", "")}
    description = "The same fields as in JSON. Tables are files, and nested values are written as JSON."
    return schema | {"title": f"{schema['title']}Form", "description": description, "properties": properties}


def _plain_field(field: dict[str, Any]) -> dict[str, Any]:
    """A field without its title, which only repeats its name, and with its default in words.

    openapi-typescript requires a field that has a `default`. Other generators send the default as if the caller
    had chosen it, which overrules one that depends on the data.
    """
    plain = {keyword: value for keyword, value in field.items() if keyword not in ("default", "title")}
    if (default := field.get("default")) is not None:
        shown = default if isinstance(default, str) else json.dumps(default)
        plain["description"] = f"{field.get('description', '')} The default is `{shown}`.".lstrip()
    return plain


def _name_spellings(node: Any) -> None:
    """Generators name an enum's members in capitals, so HC1 beside hc1 needs a name of its own."""
    if isinstance(node, dict):
        values = node.get("enum", ())
        names = [f"{it}_IN_CAPITALS" if str(it).isupper() and it.lower() in values else it for it in values]
        if names != list(values):
            node["x-enum-varnames"] = names
    for part in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        _name_spellings(part)


def _error_responses(path: str) -> dict[str, Any]:
    media_type, model = (JSON, ProtocolError) if follows_protocol(path) else (PROBLEM_JSON, ProblemDetails)
    content = {media_type: {"schema": _refer(model.__name__)}}
    if model is ProblemDetails:
        content[TEXT] = {"schema": {"type": "string"}}
    return {
        "4XX": {"description": "The request is refused, with the cause.", "content": content},
        "5XX": {"description": "The server is overloaded, or out of time or space.", "content": content},
    }
