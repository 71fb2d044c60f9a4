"""Parsed JSON as a table: columns, rows, pandas' split form, and columns of equal-length lists."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, chain, pairwise, repeat, starmap
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from regressd.solver.base.arrays import Vector
from regressd.solver.base.errors import InvalidRequest, NotANumber, shorten
from regressd.solver.base.run import checkpoint, require_memory
from regressd.solver.data.cells.cells import Cells, encode, tidy
from regressd.solver.data.cells.kinds import Interpreter
from regressd.solver.data.table import Column, Table, common_length, spell

from .errors import DEFAULT_LIMITS, ReadLimits
from .json_arrays import BulkArray

_NUMERIC = frozenset({float, int, type(None)})
_LARGEST_EXACT_INTEGER = 2**53
_ROWS_AT_ONCE = 256
_FORMS = 'columns {"x": [1, 2]}, rows [{"x": 1}, {"x": 2}] or {"columns": ["x"], "data": [[1], [2]]}'

Values: TypeAlias = list[Any] | BulkArray


class RawTable(NamedTuple):
    """A table in any form, as the untyped cells of each column."""

    names: list[str]
    n_rows: int
    values: Callable[[str], Values]


def table_from_json(value: Any, field: str = "data", limits: ReadLimits = DEFAULT_LIMITS) -> Table:
    return typed_table(raw_table(value, field, limits), field, limits)


def typed_table(raw: RawTable, field: str, limits: ReadLimits) -> Table:
    names, n_rows, values = raw
    limits.check_columns(len(names))
    interpreter = Interpreter(field_name=field)

    def read(name: str) -> Column:
        return _column(name, values(name), interpreter)

    def read_text(name: str) -> Column:
        return _labels(name, values(name), field)

    def has_codes(name: str) -> bool:
        cells = values(name)
        has_text = cells.picks is not None if isinstance(cells, BulkArray) else str in map(type, cells)
        return has_text and interpreter.has_codes(name, read_text(name).levels)

    lone = _lone_numbers(raw) if n_rows == 1 else None
    return Table(names, n_rows, read, read_text, has_codes=has_codes, notices=interpreter.notices, lone_numbers=lone)


def _lone_numbers(raw: RawTable) -> dict[str, float]:
    return {
        name: cell
        for name in raw.names
        if type(cells := raw.values(name)) is list
        and (type(cell := cells[0]) is float or (type(cell) is int and abs(cell) < _LARGEST_EXACT_INTEGER))
    }


def raw_table(value: Any, field: str, limits: ReadLimits) -> RawTable:
    if not isinstance(value, dict):
        return _rows(value, field)
    if "columns" in value and value.keys() - {"index"} == {"columns", "data"} and holds(value["data"], list):
        header = value["columns"]
        return _split(header.parse() if isinstance(header, BulkArray) else header, value["data"], field, limits)
    limits.check_columns(len(value))
    kinds = set(map(type, value.values()))
    if kinds == {dict} and len({tuple(column) for column in value.values()}) == 1:
        value = {name: list(column.values()) for name, column in value.items()}  # pandas' default.
    elif kinds and kinds.isdisjoint((list, BulkArray, dict)):
        return _rows([value], field)
    elif not kinds <= {list, BulkArray}:
        name = next(name for name, column in value.items() if not isinstance(column, list | BulkArray))
        detail = f"Column {shorten(name)!r} is not a list of values. Write {field} as {_FORMS}."
        raise InvalidRequest(detail, field=field)
    try:
        return RawTable(list(value), common_length({name: len(value[name]) for name in value}), value.__getitem__)
    except InvalidRequest as error:
        raise InvalidRequest(error.detail, field=field) from None


def holds(array: Any, kind: type) -> bool:
    """Whether this is an array that is empty or starts with a `kind`."""
    if isinstance(array, BulkArray):
        return isinstance(array.first, kind)
    return isinstance(array, list) and (not array or isinstance(array[0], kind))


def _rows(rows: Any, field: str) -> RawTable:
    if not holds(rows, dict):
        raise InvalidRequest(f"The values in {field} have no column names. Write it as {_FORMS}.", field=field)
    if isinstance(rows, BulkArray):
        return _members(list(rows.first), list(rows.first), rows)
    for number, row in enumerate(rows, 1):
        if type(row) is not dict:
            raise InvalidRequest(f"Row {number} of {field} is not an object, as the first row is.", field=field)
    if len(rows) == 1:
        return RawTable(list(rows[0]), 1, lambda name: [rows[0][name]])
    names: dict[str, Any] = {}
    for row in rows:
        names.update(row)
    require_memory(len(rows) * len(names), f"the rows of {field}, with their absent keys")
    numbers = _number_columns(rows, names) if len(rows) > _ROWS_AT_ONCE else {}
    return RawTable(list(names), len(rows), lambda name: numbers.get(name) or [row.get(name) for row in rows])


def _number_columns(rows: list[dict[str, Any]], names: Iterable[str]) -> dict[str, BulkArray]:
    """The columns that doubles hold exactly. A few rows at a time stay in the processor's cache."""
    columns = {name: np.empty(len(rows)) for name in names}
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        checkpoint()
        block = rows[start : start + _ROWS_AT_ONCE]
        for name in list(columns):
            cells = list(map(dict.get, block, repeat(name)))
            if _NUMERIC.issuperset(map(type, cells)):
                columns[name][start : start + len(block)] = _floats(cells)
            else:
                del columns[name]
    return {name: array for name, numbers in columns.items() if _is_exact(array := bulk_numbers(numbers))}


def _split(header: Any, rows: list[Any] | BulkArray, field: str, limits: ReadLimits) -> RawTable:
    limits.check_columns(len(header) if isinstance(header, list) else 0)
    if not isinstance(header, list) or not all(isinstance(name, str | int | float) for name in header):
        raise InvalidRequest(f"In {field}, 'columns' must be a list of names.", field=field)
    names = [spell(name) for name in header]
    for name, count in Counter(names).items():
        if count > 1:
            raise InvalidRequest(f"{count} columns are named {shorten(name)!r}. Rename them.", field=field)
    for number, row in enumerate([rows.first] if isinstance(rows, BulkArray) else rows, 1):
        if not isinstance(row, list) or len(row) != len(names):
            raise InvalidRequest(
                f"Row {number} of {field} is not a list of {len(names)} values, one for each column. "
                "Write null for a missing one.",
                field=field,
            )
    if isinstance(rows, BulkArray):
        return _members(names, range(len(names)), rows)
    places = {name: place for place, name in enumerate(names)}
    return RawTable(names, len(rows), lambda name: [row[places[name]] for row in rows])


def _members(names: list[str], keys: Sequence[Any], rows: BulkArray) -> RawTable:
    """The columns that `keys` pick from each row. A list among them takes up several cells."""
    widths = (len(member) if isinstance(member := rows.first[key], list) else 1 for key in keys)
    places = dict(
        zip(names, zip(keys, starmap(slice, pairwise(accumulate(widths, initial=0))), strict=True), strict=True)
    )
    return RawTable(names, len(rows), lambda name: rows.member(*places[name]))


def _column(name: str, values: Values, interpreter: Interpreter) -> Column:
    if isinstance(values, BulkArray):
        return _bulk_column(name, values, interpreter)
    kinds = set(map(type, values))
    if kinds <= _NUMERIC:
        return Column("number", _floats(values))
    if type(next(cell for cell in values if cell is not None)) is list:
        return _matrix(name, values, interpreter.field_name)
    _refuse_nesting(name, values, kinds, interpreter.field_name)
    numbers = _floats([cell if type(cell) in _NUMERIC else None for cell in values])
    words = encode(None if type(cell) in _NUMERIC else spell(cell) for cell in values)
    return interpreter.column(name, Cells(numbers, *words))


def _bulk_column(name: str, array: BulkArray, interpreter: Interpreter) -> Column:
    if not isinstance(array.first, (list, dict)):
        return Column("number", array.numbers[0]) if array.picks is None else interpreter.column(name, _cells(array))
    _column(name, [array.first], interpreter)  # Whatever is wrong with the shape of one row is wrong with all.
    if array.picks is None:
        return Column("matrix", array.numbers.T)
    picks = array.picks.T
    rows, cells = np.nonzero(picks >= 0)
    others = [array.others[pick] for pick in picks[rows, cells].tolist()]
    _refuse_text(name, others, rows.__getitem__, interpreter.field_name)
    matrix = array.numbers.T.copy("F")
    matrix[rows, cells] = others
    return Column("matrix", matrix)


def _labels(name: str, values: Values, field: str) -> Column:
    if isinstance(values, BulkArray):
        if _is_exact(values):
            return _cells(values).labels()
        values = [values.first] if isinstance(values.first, (list, dict)) else values.parse()
    _refuse_nesting(name, values, set(map(type, values)), field)
    whole = (int(cell) if type(cell) is float and cell.is_integer() and abs(cell) < 2**63 else cell for cell in values)
    codes, levels = encode(None if cell is None else tidy(spell(cell)) or None for cell in whole)
    return Column("text", codes, levels)


def _is_exact(array: BulkArray) -> bool:
    """Whether its elements are single values, with no long identifiers, which can round to the same double."""
    return not isinstance(array.first, (list, dict)) and not (np.abs(array.numbers) >= _LARGEST_EXACT_INTEGER).any()


def exact_cells(values: Values) -> Vector | list[Any]:
    """A column as doubles if they hold all of it exactly, and otherwise as plain values."""
    if isinstance(values, list) or not _is_exact(values):
        return values if isinstance(values, list) else values.parse()
    if values.picks is None:
        return values.numbers[0]  # type: ignore[no-any-return]
    cells = zip(with_nulls(values.numbers[0]), values.picks[0].tolist(), strict=True)
    return [number if pick < 0 else values.others[pick] for number, pick in cells]


def bulk_numbers(numbers: Vector) -> BulkArray:
    return BulkArray(0, numbers[None], None, [], lambda: with_nulls(numbers))


def with_nulls(numbers: Vector) -> list[Any]:
    return [None if math.isnan(number) else number for number in numbers.tolist()]


def _cells(array: BulkArray) -> Cells:
    codes, words = np.full(len(array), -1, np.int32), list[str]()
    if array.picks is not None:
        rows = array.picks[0] >= 0
        others = map(array.others.__getitem__, array.picks[0, rows].tolist())
        codes[rows], words = encode(cell if type(cell) is str else spell(cell) for cell in others)
    return Cells(array.numbers[0], codes, words)


def _floats(numbers: list[Any]) -> Vector:
    try:
        return np.array(numbers, float)
    except OverflowError:  # By way of text, an integer past the largest double becomes infinite.
        return np.array([number if number is None else float(str(number)) for number in numbers], float)


def _refuse_nesting(name: str, values: list[Any], kinds: set[type], field: str) -> None:
    if dict in kinds or list in kinds:
        row = next(row for row, cell in enumerate(values, 1) if isinstance(cell, dict | list))
        raise InvalidRequest(
            f"Column {shorten(name)!r} has an object or a list in row {row}, where one value is needed.",
            field=field,
            column=name,
            row=row,
        )


def _matrix(name: str, rows: list[Any], field: str) -> Column:
    width = next(len(row) for row in rows if isinstance(row, list))
    require_memory(len(rows) * width, f"the matrix {shorten(name)!r}")
    absent = [None] * width
    rows = [absent if row is None else row for row in rows]
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != width or not width:
            raise InvalidRequest(
                f"Column {shorten(name)!r} is a matrix, but row {number} is not a list of {width or 'some'} "
                "numbers. Give every row the same length, with null for a missing value.",
                field=field,
                column=name,
                row=number,
            )
    cells = list(chain.from_iterable(rows))
    _refuse_text(name, cells, lambda place: place // width, field)
    return Column("matrix", np.asfortranarray(_floats(cells).reshape(-1, width)))


def _refuse_text(name: str, cells: list[Any], row_of: Callable[[int], int], field: str) -> None:
    for place, cell in enumerate(cells):
        if type(cell) not in _NUMERIC and type(cell) is not bool:
            row = int(row_of(place)) + 1
            raise NotANumber(
                f"Column {shorten(name)!r} is a matrix of numbers, but row {row} has {shorten(repr(cell))}. "
                "Give text a column of its own.",
                field=field,
                column=name,
                row=row,
            )
