"""What registration learned of a folder. It is stored, as JSON, where an uploaded dataset has its file's name."""

import msgspec

from service.datasets.layout import Failure
from service.folders.listing import Keys
from service.folders.places import Listed
from solver.errors import Notice
from solver.table import Kind


class File(msgspec.Struct):
    listed: Listed
    rows: int
    keys: Keys


class ColumnType(msgspec.Struct, omit_defaults=True):
    """What every partition must give for a column, or why it cannot be used. It has no kind until a value is seen.

    `from_text` says that the files hold it as text, which is then kept as written wherever it serves as labels.
    """

    kind: Kind | None = None
    shape: tuple[int, ...] = ()
    failure: Failure | None = None
    from_text: bool = False


class Manifest(msgspec.Struct):
    folder: str
    files: list[File]
    columns: dict[str, ColumnType]
    notices: list[Notice]
