"""Spreadsheets. A sheet is turned into CSV, so titles, gaps and totals are handled in one place."""

from service.formats.delimited import TextFile
from service.formats.dialect import Dialect
from service.formats.isolation import unpack
from service.formats.scratch import Scratch
from service.formats.upload import Upload
from solver.errors import InvalidRequest, Notice, listing, shorten, suggestion
from solver.table import Table


def read(upload: Upload) -> Table:
    scratch = Scratch()
    wanted = [] if upload.sheet is None else [shorten(upload.sheet)]  # Names have at most 31 characters.
    path, book = unpack(upload, scratch, "workbook", "an Excel workbook (or another zip archive)", *wanted)
    if book["sheet"] is None:
        hint = suggestion(wanted[0], book["sheets"], "sheets")
        raise InvalidRequest(f"The workbook has no sheet {wanted[0]!r}. {hint}", field="sheet")
    notices = []
    if not wanted and (others := [name for name in book["sheets"] if name != book["sheet"]]):
        detail = f"Read the sheet {shorten(book['sheet'])!r} and not {listing(others)}. Set 'sheet' to choose."
        notices.append(Notice("sheets_skipped", detail))
    with path.open(encoding="utf-8") as stream:
        return TextFile(stream, upload, Dialect(",")).read(notices)
