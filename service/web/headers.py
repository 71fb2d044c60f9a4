"""A request's headers. Starlette's own view scans them all, and raises, for each name that is absent."""

from starlette.types import Scope


def header(scope: Scope, name: bytes) -> str:
    """The value under a lower-case `name`, or an empty text."""
    if "header_values" not in scope:
        scope["header_values"] = dict(scope["headers"])
    values: dict[bytes, bytes] = scope["header_values"]
    return values[name].decode("latin-1") if name in values else ""
