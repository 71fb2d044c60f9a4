"""Temporary files that last as long as the table that reads from them."""

import shutil
import tempfile
import weakref
from pathlib import Path

from solver.table import Table


class Scratch:
    """A folder that is made on first use, and deleted once nothing refers to this object."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        self._count = 0

    def new_path(self) -> Path:
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="regressd-"))
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self._count += 1
        return self._folder / str(self._count)

    def hold(self, content: bytes) -> Path:
        (path := self.new_path()).write_bytes(content)
        return path

    def keep_for(self, table: Table) -> Table:
        if self._folder is not None:
            weakref.finalize(table, id, self)  # The finalizer holds its argument until the table goes.
        return table
