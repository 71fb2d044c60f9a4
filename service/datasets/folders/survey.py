"""Learns a folder's columns and length from its files' footers, its first values and its text."""

from collections.abc import Sequence

import pyarrow as pa
from pyarrow import types

from regressd.solver.base.errors import Notice, TooFewRows, shorten
from regressd.solver.data.cells.kinds import Interpreter, find_codes

from ...formats import ReadLimits, UnreadableFile
from ...formats.arrow import Category, data_columns, is_list, is_text
from ..column_types import Agreement, ColumnType, joined_order
from ..layout import COLUMN_ERRORS, ColumnFailure
from ..partitions import distinct_notices
from .listing import File, Manifest, folder_keys, inner_name
from .places import Listed, opened
from .reader import FolderPartition, partitions_of, values_of

_MOST_LABELS = 100_000  # More than this are measurements or identifiers.
_TEXT, _CATEGORY = "text", "a category"


def survey(
    folder: str, listed: Sequence[Listed], notices: list[Notice], limits: ReadLimits, max_mapped_bytes: int
) -> tuple[Manifest, Sequence[Notice]]:
    """The manifest, and what the reader had to say of single columns."""
    files, agreement, notices = [], Agreement("files", UnreadableFile.code), list(notices)
    for file, keys in zip(listed, folder_keys(folder, listed), strict=True):
        with opened(file) as parquet:
            schema = parquet.schema_arrow
            groups = [parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups)]
        if len(set(schema.names)) < len(schema):
            raise UnreadableFile(f"{shorten(file.path, 200)!r} repeats a column's name. Rename it.", field="path")
        files.append(File(file, sum(groups), keys, groups if len(groups) > 1 else []))
        if sum(groups):
            fields = data_columns(schema, notices)
            stored = {name: _family(schema.field(place).type, category) for name, (place, category) in fields.items()}
            from_keys = {name: _family(pa.scalar(key).type, None) for name, key in keys.items() if name not in stored}
            agreement.add(inner_name(folder, file.path), stored | from_keys)
            limits.check_columns(len(agreement.failures))
    if not agreement.failures:
        raise TooFewRows("The files have no rows, so there is nothing to register.", field="path")
    columns = {name: ColumnType(failure=failure) for name, failure in agreement.failures.items()}
    partitions, found = partitions_of(files, columns, max_mapped_bytes), list[Notice]()
    for name, (family, _) in agreement.families.items():
        try:
            columns[name] = columns[name] if columns[name].failure else _learn(partitions, name, family, found)
        except COLUMN_ERRORS as error:
            columns[name] = ColumnType(failure=ColumnFailure(error.code, error.detail, error.facts))
    return Manifest(folder, files, columns, list(dict.fromkeys(notices))), distinct_notices(found)


def _family(kind: pa.DataType, category: Category) -> str | None:
    """Types of one family can be joined without changing a value."""
    if category:
        return _CATEGORY
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        return "a number"
    if types.is_timestamp(kind):
        return f"a time in {'a zone' if kind.tz else 'no zone'}"
    if is_list(kind):
        return "a list"
    return None if types.is_null(kind) else _TEXT if is_text(kind) else shorten(str(kind))


def _learn(partitions: Sequence[FolderPartition], name: str, family: str, notices: list[Notice]) -> ColumnType:
    """The first values decide the kind. Text is read to the end, for its labels and for any that is not a value."""
    learned, labels, orders = ColumnType(), dict[str, None](), list[Sequence[str] | None]()
    for partition in partitions:
        parts = partition.fetch([name], interpreter := partition.interpreter())[name]
        if learned.kind != "text":
            column = learned.conformed(name, values_of(parts), partition.first_row)
            notices += interpreter.notices
            if not column.missing().all():
                learned = ColumnType(column.kind, column.values.shape[1:])
        if family in (_TEXT, _CATEGORY) and len(labels) < _MOST_LABELS:
            texts = [part.labels() for part in parts]
            labels |= dict.fromkeys(level for text in texts for level in text.levels)
            orders += [text.levels if text.ordered else None for text in texts if text.levels and family == _CATEGORY]
        elif learned.kind == "text" or (learned.kind and family != _TEXT):
            orders = []  # An order of only some levels would lose the others.
            break
    if learned.kind != "text":
        return ColumnType(learned.kind, learned.shape, twins=find_codes(labels))
    (reviewer := Interpreter()).review_labels(name, labels)
    order = joined_order(name, orders, reviewer.notices)
    notices += reviewer.notices
    return ColumnType("text", order=order, notices=reviewer.notices)
