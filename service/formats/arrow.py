"""Arrow's schemas and arrays as columns, for posted files and registered folders alike."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from pyarrow import types

from regressd.solver.base.arrays import Vector
from regressd.solver.base.errors import InvalidRequest, Notice, listing, shorten
from regressd.solver.base.run import require_memory
from regressd.solver.data.cells.cells import Cells
from regressd.solver.data.cells.kinds import Interpreter
from regressd.solver.data.table import Column

from .layout import name_columns

# Whether a column holds categories, and whether its dictionary's order was declared or came by chance.
Category: TypeAlias = Literal["declared", "unordered"] | None

_ROW_LABELS = re.compile(r"__index_level_\d+__|__null_dask_index__")
_TICKS_A_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


class DataColumn(NamedTuple):
    place: int
    category: Category


def data_columns(schema: pa.Schema, notices: list[Notice]) -> dict[str, DataColumn]:
    """The columns by name, without the unnamed row labels that pandas and Dask store as columns."""
    names = schema.names
    if len(set(names)) < len(names):
        names = name_columns(names)
        renamed = listing(sorted(set(names) - set(schema.names)))
        notices.append(Notice("columns_named", f"Some column names are repeated, so columns were named {renamed}."))
    if skipped := list(filter(_ROW_LABELS.fullmatch, names)):
        notices.append(Notice("column_skipped", f"Left out {listing(skipped)}, the row labels of pandas."))
    fields = map(DataColumn, count(), categories(schema))
    return {name: field for name, field in zip(names, fields, strict=True) if not _ROW_LABELS.fullmatch(name)}


def categories(schema: pa.Schema) -> list[Category]:
    categoricals = _pandas_categoricals(schema)
    return [_category(field, field.name in categoricals) for field in schema]


def _pandas_categoricals(schema: pa.Schema) -> set[str]:
    """Parquet has dictionaries only of text, so only pandas' own record tells that numbers are categories."""
    with suppress(LookupError, TypeError, ValueError, RecursionError):
        columns = json.loads(schema.metadata[b"pandas"])["columns"]
        return {column["field_name"] for column in columns if column["pandas_type"] == "categorical"}
    return set()


def _category(field: pa.Field, is_from_pandas: bool) -> Category:
    if not types.is_dictionary(kind := field.type):
        return "unordered" if is_from_pandas else None
    # R's factors are not marked as ordered, but they have narrow codes. Text that was merely encoded has 32 bits.
    is_factor = kind.index_type.bit_width < 32 and b"_PL_CATEGORICAL2" not in (field.metadata or {})
    return "declared" if kind.ordered or is_from_pandas or is_factor else "unordered"


def is_text(kind: pa.DataType) -> bool:
    return bool(types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind))


def is_list(kind: pa.DataType) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


@dataclass
class ArrowColumn:
    name: str
    array: pa.ChunkedArray
    category: Category
    interpreter: Interpreter

    def __post_init__(self) -> None:
        if isinstance(kind := self.array.type, pa.UuidType):
            self.array = pa.chunked_array([[cell and str(cell) for cell in self.array.to_pylist()]], pa.large_string())
        elif isinstance(kind, pa.BaseExtensionType):
            self.array = pa.chunked_array([chunk.storage for chunk in self.array.chunks], kind.storage_type)

    def values(self) -> Column:
        array, kind = self.array, self.array.type
        if self.category:
            column = self.labels()
            self.interpreter.review_labels(self.name, column.levels)
            return column
        if is_text(kind):
            return self.interpreter.column(self.name, self._cells())
        if _is_numeric(kind):
            return Column("boolean" if types.is_boolean(kind) else "number", _floats(array))
        if types.is_date(kind) or types.is_timestamp(kind):
            return Column("date", _days(array))
        if types.is_duration(kind) or types.is_time(kind):
            self.interpreter.note_durations(self.name)
            return Column("number", _days(array))
        if is_list(kind) and _is_numeric(kind.value_type):
            return self._matrix()
        raise self._unusable(f"has the type {shorten(str(kind))}")

    def labels(self) -> Column:
        kind = self.array.type
        if self.category:
            return self._categories()
        if (
            is_text(kind)
            or types.is_integer(kind)
            or types.is_time(kind)
            or (types.is_decimal(kind) and not kind.scale)
        ):
            return self._cells().labels()
        if (column := self.values()).kind == "matrix":
            raise self._unusable("holds lists, where one label a row is needed")
        return column.as_text()

    def has_codes(self) -> bool:
        if types.is_time(self.array.type):
            return True
        return is_text(self.array.type) and self.interpreter.has_codes(self.name, self._cells().words)

    def _encoded(self) -> tuple[Any, pa.Array]:
        """Codes with -1 for null, and the one dictionary that they share."""
        array, kind = self.array, self.array.type
        if types.is_dictionary(kind):
            # Merged dictionaries may outgrow narrow codes, and views of text cannot be merged.
            wide = pa.large_string() if is_text(kind.value_type) else kind.value_type
            chunks = [
                pa.DictionaryArray.from_arrays(chunk.indices.cast(pa.int32()), chunk.dictionary.cast(wide))
                for chunk in array.chunks
            ]
            array = pa.chunked_array(chunks, pa.dictionary(pa.int32(), wide))
        else:
            array = (array.cast(pa.large_string()) if types.is_string_view(kind) else array).dictionary_encode()
        whole = array.combine_chunks()
        return np.asarray(whole.indices.fill_null(-1)), whole.dictionary

    def _cells(self) -> Cells:
        codes, distinct = self._encoded()
        if types.is_time(distinct.type):
            words = [re.sub(r"\.0+$", "", word) for word in distinct.cast(pa.string()).to_pylist()]
        else:
            words = list(map(str, distinct.to_pylist()))
        return Cells.of_text(Column("text", codes, words))

    def _categories(self) -> Column:
        """Numbers and dates whose order was not declared, or was lost, have their natural one."""
        try:
            codes, distinct = self._encoded()
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise self._unusable(f"has the type {shorten(str(self.array.type))}") from None
        plain = replace(self, array=pa.chunked_array([distinct]), category=None)
        names, is_declared = plain.labels(), self.category == "declared"
        if not is_declared and not is_text(distinct.type):
            order = np.argsort(plain.values().values)
            codes, names, is_declared = np.append(np.argsort(order), -1)[codes], names.take(order), True
        return Cells.of_categories(codes, names).labels(ordered=is_declared)

    def _matrix(self) -> Column:
        lists = self.array.combine_chunks()
        lengths = _floats(pa.chunked_array([lists.value_lengths()]))
        present = ~np.isnan(lengths)
        width = int(lengths[present][0]) if present.any() else 0
        if (unlike := present & (lengths != width)).any() or not width:
            row = int(np.argmax(unlike)) + self.interpreter.first_row + 1
            raise self._unusable(f"holds lists that are empty or of unequal length, as in row {row}")
        require_memory(len(lists) * width, f"the matrix {shorten(self.name)!r}")
        matrix = np.full((len(lists), width), np.nan, order="F")
        matrix[present] = _floats(pa.chunked_array([lists.flatten()])).reshape(-1, width)
        return Column("matrix", matrix)

    def _unusable(self, problem: str) -> InvalidRequest:
        return InvalidRequest(
            f"Column {shorten(self.name)!r} {problem}. Convert it to numbers, text or dates, or leave it out.",
            field=self.interpreter.field_name,
            column=self.name,
        )


def _is_numeric(kind: pa.DataType) -> bool:
    tests = (types.is_floating, types.is_integer, types.is_boolean, types.is_decimal, types.is_null)
    return any(test(kind) for test in tests)


def _floats(array: pa.ChunkedArray) -> Vector:
    if types.is_decimal(array.type):  # By way of text, which rounds once.
        array = array.cast(pa.string())
    numbers: Vector = np.asarray(array if array.type == pa.float64() else array.cast(pa.float64(), safe=False))
    return numbers


def _days(array: pa.ChunkedArray) -> Vector:
    """From the ticks themselves, which are in UTC whatever zone the column names."""
    kind = array.type
    ticks_a_day = 1 if types.is_date32(kind) else _TICKS_A_DAY[getattr(kind, "unit", "ms")]
    return _floats(array.cast(pa.int32() if kind.bit_width == 32 else pa.int64())) / ticks_a_day
