"""Replies that are files: predictions as CSV or Parquet, and a model as SQL or ONNX."""

import io
import json
from collections.abc import Mapping
from itertools import islice
from typing import Any

from starlette.responses import Response

from regressd.solver.base.errors import InvalidRequest, shorten
from regressd.solver.base.run import checkpoint
from regressd.solver.export.options import ExportOptions

from ..spreadsheet import csv_lines
from ..web.replies import BINARY, PARQUET, TEXT
from .cache import Loaded
from .predictions import typed_columns
from .reply_table import reply_columns

_MOST_HEADER_WARNINGS = 8
_LINES_PER_CHECKPOINT = 10_000


def file_reply(reply: Mapping[str, Any], media_type: str) -> Response:
    """A table has no place for the version and the warnings, so they go in headers."""
    if "drift" in reply:
        raise InvalidRequest("drift has a row for each column, so it needs a JSON reply.", field="include")
    headers = {"Regressd-Model": "{name}@{version}".format(**reply["model"])}
    if warnings := reply["warnings"][:_MOST_HEADER_WARNINGS]:
        brief = [warning | {"detail": shorten(warning["detail"], 200)} for warning in warnings]
        headers["Regressd-Warnings"] = json.dumps(brief)  # Its escapes leave only printable ASCII.
    content = io.BytesIO()
    if media_type == PARQUET:
        import polars as pl

        columns = typed_columns(reply)
        schema = {name: pl.String if isinstance(values, list) else pl.Float64 for name, values in columns.items()}
        pl.DataFrame(columns, schema, nan_to_null=True).write_parquet(content)
    else:
        lines = csv_lines(reply_columns(reply))
        while part := "".join(islice(lines, _LINES_PER_CHECKPOINT)):
            checkpoint()
            content.write(part.encode())
    return Response(content.getvalue(), 200, headers, media_type)


def portable_reply(loaded: Loaded, options: ExportOptions) -> Response:
    """The libraries are imported here, as they would slow the server's start."""
    from regressd.solver.export.closed_form import closed_form

    form, version = closed_form(loaded.model, options), f"{loaded.name}@{loaded.version}"
    headers = {"Regressd-Model": version}
    if options.format == "sql":
        from regressd.solver.export.sql import to_sql

        return Response(to_sql(form, options.dialect or "postgresql"), 200, headers, TEXT)
    from regressd.solver.export.onnx import to_onnx

    return Response(to_onnx(form, version), 200, headers, BINARY)
