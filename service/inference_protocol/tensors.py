"""Tensors, as JSON lists or as raw bytes under the binary tensor extension, and the table that they make."""

import math
import re
import struct
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regressd.solver.base.errors import InvalidRequest, Notice, listing, shorten
from regressd.solver.data.table import Column, Table, common_length

from ..formats import table_from_json
from ..models.export import AnyModel
from .schemas import InputTensor

_DTYPES = {
    "BOOL": "?",
    **{f"UINT{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": f"<f{size}" for size in (2, 4, 8)},
}
_JSON_TYPES: dict[str, set[type]] = {"BOOL": {bool, int}, "BYTES": {str}}
_LENGTH = struct.Struct("<I")
# What MLServer's codecs and KServe's examples call a tensor that has no name of its own.
_ANONYMOUS = re.compile(r"input[-_]*\d*", re.IGNORECASE)


def decode(tensors: Sequence[InputTensor], binary: memoryview) -> dict[str, NDArray[Any]]:
    """Each tensor in its shape. Text stays Python objects, as do JSON's integers, which may be long labels."""
    arrays = {}
    for tensor in tensors:
        if tensor.name in arrays:
            raise _faulty(tensor, "is given twice")
        size = tensor.parameters.binary_data_size if tensor.parameters else None
        if (size is None) == (tensor.data is None):
            raise _faulty(tensor, "needs either 'data' or the parameter 'binary_data_size'")
        if size is not None and size > len(binary):
            raise _faulty(tensor, f"has {size:,} bytes, but only {len(binary):,} follow the header")
        flat = _from_json(tensor) if size is None else _from_bytes(tensor, binary[:size])
        if len(flat) != math.prod(tensor.shape) or 0 in tensor.shape[1:]:
            raise _faulty(tensor, f"has {len(flat):,} values, which do not make rows of the shape {tensor.shape}")
        arrays[tensor.name], binary = flat.reshape(tensor.shape), binary[size or 0 :]
    if len(binary):
        raise InvalidRequest(f"{len(binary):,} bytes follow the last tensor. Check each 'binary_data_size'.")
    return arrays


def _from_json(tensor: InputTensor) -> NDArray[Any]:
    cells = tensor.data or []
    if cells and isinstance(cells[0], list):
        if any(not isinstance(row, list) or [len(row)] != tensor.shape[1:] for row in cells):
            raise _faulty(tensor, f"has nested lists that are not rows of the shape {tensor.shape}")
        cells = list(chain.from_iterable(cells))
    allowed = _JSON_TYPES.get(tensor.datatype, {int, float}) | {type(None)}
    if not allowed.issuperset(map(type, cells)):
        place, cell = next((place, cell) for place, cell in enumerate(cells, 1) if type(cell) not in allowed)
        raise _faulty(tensor, f"is {tensor.datatype}, but its value {place} is {shorten(repr(cell))}")
    try:
        return np.array(cells, float if tensor.datatype.startswith("FP") else object)
    except OverflowError:
        raise _faulty(tensor, "holds a number that is too large") from None


def _from_bytes(tensor: InputTensor, content: memoryview) -> NDArray[Any]:
    try:
        if tensor.datatype == "BYTES":
            return np.array(_texts(content), object)
        return np.frombuffer(content, _DTYPES[tensor.datatype])
    except UnicodeDecodeError:
        raise _faulty(tensor, "holds text that is not UTF-8") from None
    except (ValueError, struct.error):
        raise _faulty(tensor, f"has {len(content):,} bytes, which end within a {tensor.datatype} value") from None


def _texts(content: memoryview) -> list[str]:
    texts, end = [], 0
    while end < len(content):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(content, end)[0]
        if end > len(content):
            raise ValueError
        texts.append(str(content[start:end], "utf-8"))
    return texts


def table_of(arrays: Mapping[str, NDArray[Any]], model: AnyModel) -> Table:
    notices: list[Notice] = []
    matrices = model.widths
    widths = {name: matrices.get(name, 1) for name in model.needs}
    if _is_whole_table(arrays, widths):
        ((name, matrix),) = arrays.items()
        spans = pairwise(accumulate(widths.values(), initial=0))
        arrays = {column: matrix[:, start:stop] for column, (start, stop) in zip(widths, spans, strict=True)}
        detail = f"The columns of {listing([name])} were taken in order as {listing(widths)}."
        notices.append(Notice("matched_by_position", detail))
    columns = {
        name: array[:, 0] if array.shape[1:] == (1,) and name not in matrices else array
        for name, array in arrays.items()
    }

    def as_json(name: str) -> Table:
        """Text means here what it does in any JSON table, dates included."""
        return table_from_json({name: columns[name].tolist()}, "inputs")

    def read(name: str) -> Column:
        array = columns[name]
        if array.dtype != object:
            kind: Any = "matrix" if array.ndim == 2 else "boolean" if array.dtype == bool else "number"
            return Column(kind, array.astype(float, order="F"))
        table = as_json(name)
        column = table.column(name)
        notices.extend(table.notices)
        return column

    n_rows = common_length({name: len(array) for name, array in columns.items()})
    lone = {name: array.item() for name, array in columns.items() if array.shape == (1,) and array.dtype != object}
    return Table(list(columns), n_rows, read, lambda name: as_json(name).text(name), notices=notices, lone_numbers=lone)


def _is_whole_table(arrays: Mapping[str, NDArray[Any]], widths: Mapping[str, int]) -> bool:
    """One tensor of the model's whole width, under a name that is not a column's, right or mistyped."""
    if len(arrays) != 1:
        return False
    ((name, array),) = arrays.items()
    width = sum(widths.values())
    is_named = name.casefold() in map(str.casefold, widths)
    return array.shape[1:] == (width,) and not is_named and (width > 1 or bool(_ANONYMOUS.fullmatch(name)))


def encode_binary(values: NDArray[np.float64] | Sequence[str | None]) -> bytes:
    """A missing number is NaN, and a missing label is empty."""
    if isinstance(values, np.ndarray):
        return values.astype("<f8", copy=False).tobytes()
    texts = ((text or "").encode() for text in values)
    return b"".join(_LENGTH.pack(len(text)) + text for text in texts)


def _faulty(tensor: InputTensor, fault: str) -> InvalidRequest:
    return InvalidRequest(f"The input {shorten(tensor.name)!r} {fault}.", field="inputs")
