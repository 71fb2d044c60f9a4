"""The one reader behind every route: bytes in, a lazily typed `solver.table.Table` out."""

from service.formats.errors import MalformedJson, ReadLimits, UnreadableFile
from service.formats.files import decompress, read_file
from service.formats.json_documents import read_json_request
from service.formats.json_tables import table_from_json
from service.formats.json_text import load_json

__all__ = [
    "MalformedJson",
    "ReadLimits",
    "UnreadableFile",
    "decompress",
    "load_json",
    "read_file",
    "read_json_request",
    "table_from_json",
]
