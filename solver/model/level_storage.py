"""The levels' matrices in a saved model: the fewest rows that have them, and large arrays packed.

An interval depends on how the training rows link a new row's levels, so no summary of each level alone can give it.
"""

import base64
import math
import zlib
from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
from scipy.sparse import csr_array, triu

from ..base.arrays import EPSILON, Indices, Matrix, Vector
from ..base.run import require_memory
from ..data.codes import numbered
from ..data.table import Column
from .document import numbers_in

LONGEST_LIST = 10_000  # Numbers up to which an array is saved as a plain list.


def packed(array: Matrix | Indices) -> Any:
    """Its little-endian numbers, byte by byte so that like bytes lie together, compressed by zlib, in base 64.

    Integers are held as the differences along each row, which are small where they are sorted.
    """
    if array.size <= LONGEST_LIST:
        return array.tolist()
    numbers = array.astype("<f8") if array.dtype.kind == "f" else np.diff(array, prepend=0).astype("<i4")
    planes = numbers.ravel().view(np.uint8).reshape(array.size, -1).T
    text = base64.b64encode(zlib.compress(planes.tobytes(), level=3)).decode()
    return {"type": numbers.dtype.name, "shape": list(array.shape), "packed": text}


def unpacked(part: Mapping[str, Any], field: str, *shape: int) -> Matrix:
    """As `numbers_in`, for a list or for what `packed` made."""
    if not isinstance(given := part[field], Mapping):
        return numbers_in(part, field, *shape)
    kind = np.dtype({"float64": "<f8", "int32": "<i4"}[given["type"]])
    if (size := math.prod(numbers_in(given, "shape", -1).astype(int).tolist())) <= 0:
        raise ValueError(f"{field} must have a shape")
    require_memory(4 * size, "the model's levels")
    try:  # The stated size bounds the memory, whatever the bytes would expand to.
        planes = (stream := zlib.decompressobj()).decompress(
            base64.b64decode(given["packed"]), size * kind.itemsize + 1
        )
    except zlib.error as error:
        raise ValueError(f"{field} is damaged ({error})") from None
    if not stream.eof:
        raise ValueError(f"{field} is damaged (it does not end where it should)")
    numbers = np.frombuffer(planes, np.uint8).reshape(kind.itemsize, size).T.ravel().view(kind).reshape(given["shape"])
    return numbers_in({field: numbers if kind.kind == "f" else numbers.cumsum(axis=-1)}, field, *shape)


def packed_matrix(matrix: Any, symmetric: bool = False) -> dict[str, Any]:
    """A `symmetric` one keeps its upper triangle."""
    matrix = (triu(matrix, format="csr") if symmetric else csr_array(matrix)).sorted_indices()
    parts = {"starts": matrix.indptr, "columns": matrix.indices, "values": matrix.data}
    return {"width": matrix.shape[1], "symmetric": symmetric, **{name: packed(part) for name, part in parts.items()}}


def unpacked_matrix(part: Mapping[str, Any]) -> Any:
    starts, columns = (unpacked(part, name, -1).astype(int) for name in ("starts", "columns"))
    matrix = csr_array((unpacked(part, "values", -1), columns, starts), shape=(len(starts) - 1, part["width"]))
    matrix.check_format(full_check=True)
    return matrix + triu(matrix, 1).T if part.get("symmetric") else matrix


def cells_of(codes: Indices) -> tuple[Indices, Indices]:
    """The distinct columns of `codes`, in order, and the place of each column among them."""
    cells = numbered([Column("number", own) for own in codes])
    order = np.lexsort(codes[::-1, cells.firsts])
    return codes[:, cells.firsts[order]], np.argsort(order)[cells.codes]


def fewest_rows(codes: Indices, weights: Vector | None) -> tuple[Indices, Vector]:
    """Codes and weights with the same cross products. Their number is bounded by that of the pairs of levels."""
    cells, weights = _merged(codes, weights)
    if (count := len(codes)) < 3:
        return cells, weights
    # Cross products see only pairs of levels. So by inclusion and exclusion, a row equals signed multiples of those
    # that keep two, one or none of its levels, and have level 0 of each other category.
    multiples = {2: 1, 1: 2 - count, 0: math.comb(count - 1, 2)}
    parts = [
        _merged(cells * np.isin(np.arange(count), kept)[:, None], multiple * weights)
        for size, multiple in multiples.items()
        for kept in combinations(range(count), size)
    ]
    if sum(len(own) for _, own in parts) >= len(weights):
        return cells, weights
    return _merged(*map(np.hstack, zip(*parts, strict=True)))


def _merged(codes: Indices, weights: Vector | None) -> tuple[Indices, Vector]:
    cells, places = cells_of(codes)
    return cells, np.bincount(places, weights).astype(float)


def principal_rows(codes: Indices, weights: Vector | None, values: Matrix) -> tuple[Indices, Vector, Matrix]:
    """The same for rows with `values`. The fewest rows that have a cell's cross products are their eigenvectors."""
    (cells, places), weighted = cells_of(codes), values.T if weights is None else values.T * weights
    products = np.array([[np.bincount(places, first * second) for second in values.T] for first in weighted])
    sizes, vectors = np.linalg.eigh(products.T)
    members, kept = np.nonzero(sizes > len(products) * EPSILON * sizes[:, -1:])
    return cells[:, members], sizes[members, kept], vectors[members, :, kept]
