"""Spreadsheets. A sheet is turned into CSV, so titles, gaps and totals are handled in one place."""

from regressd.solver.base.errors import InvalidRequest, Notice, listing, shorten, suggestion
from regressd.solver.data.table import Table

from .delimited import TextFile
from .dialect import Dialect
from .isolation import unpack_to_file
from .upload import Scratch, Upload


def read(upload: Upload) -> Table:
    scratch = Scratch()
    wanted = None if upload.sheet is None else shorten(upload.sheet)  # Names have at most 31 characters.
    path, book = unpack_to_file(upload, "an Excel workbook (or another zip archive)", "workbook", scratch, wanted)
    if wanted is not None and book["sheet"] is None:
        hint = suggestion(wanted, book["sheets"], "sheets")
        raise InvalidRequest(f"The workbook has no sheet {wanted!r}. {hint}", field="sheet")
    notices = []
    if wanted is None and (others := [name for name in book["sheets"] if name != book["sheet"]]):
        detail = f"Read the sheet {shorten(book['sheet'])!r} and not {listing(others)}. Set 'sheet' to choose."
        notices.append(Notice("sheets_skipped", detail))
    with path.open(encoding="utf-8") as stream:
        return TextFile(stream, upload, Dialect(",")).read(notices)
