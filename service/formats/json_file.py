"""JSON and JSON Lines files."""

from service.formats.errors import MalformedJson
from service.formats.json_documents import read_json_table
from service.formats.upload import Upload
from solver.table import Table


def read(upload: Upload) -> Table:
    with upload.open_text() as stream:
        text = b"".join(block.encode() for block in iter(lambda: stream.read(2**22), ""))
    try:
        return read_json_table(text, upload.field, upload.limits)
    except MalformedJson as error:
        raise MalformedJson(error.detail, field=upload.field, **error.facts) from None
