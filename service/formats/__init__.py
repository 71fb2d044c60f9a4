"""The one reader behind every route: bytes in, a lazily typed `Table` out."""

from .errors import MalformedJson, ReadLimits, UnreadableFile
from .files import charset_of, decompress, read_file
from .json_file import read_json_request
from .json_tables import table_from_json
from .json_text import load_json
from .upload import codec_named

__all__ = [
    "MalformedJson",
    "ReadLimits",
    "UnreadableFile",
    "charset_of",
    "codec_named",
    "decompress",
    "load_json",
    "read_file",
    "read_json_request",
    "table_from_json",
]
