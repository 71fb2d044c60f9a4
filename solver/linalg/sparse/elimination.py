"""Gaussian elimination of a symmetric sparse matrix's first rows: A = L·diag(D, S)·Lᵀ, with S the Schur complement.

The factorisation is left-looking (Davis 2006, chapter 4), and the inverse's entries come from the recurrence
of Takahashi, Fagan and Chin (1973). A column that the earlier ones determine gets an infinite pivot, which
makes its unknown 0.
"""

import numpy as np

from ...base.arrays import Indices, Vector
from ...base.compiled import kernel
from ...base.run import require_memory
from .border import Border
from .lanes import Sides, axpy, load, store, zeros
from .pattern import Codes, Pattern

SAMPLE = 64  # Columns from which the fill is estimated: one for each bit of a word.


class Elimination:
    """The work that depends on the pattern alone.

    The first `count` rows must hold all their own entries, fill included. Where they touch each other,
    each lists its columns in rising order. Where they do not, the pattern may have a `Border`.
    """

    def __init__(self, pattern: Pattern, count: int, border: Border | None = None) -> None:
        self.count, self._border = count, (border := border or Border.of(pattern, count, 0))
        self._transposed = _transpose(pattern.starts, border.ends, pattern.columns)
        room = int(len(pattern.columns) + min(border.pairs, float(pattern.size - count) ** 2))
        if room > 8 * len(pattern.columns):
            require_memory(3 * min(room, 2 * estimated_fill(pattern, border.ends)), "the links between the levels")
        self.rest = rest = Pattern(
            *_fill(pattern.starts, border.ends, pattern.columns, border.width, *self._transposed)
        )
        first = pattern.starts[count]
        self.filled = Pattern(
            np.concatenate([pattern.starts[:count], rest.starts + first]),
            np.concatenate([pattern.columns[:first], rest.columns + np.uint32(count)]),
        )
        # A filled row begins with the entries that it had, so only those of the rest have moved.
        shifts = (self.filled.starts - pattern.starts)[count:-1]
        self._fixed = pattern.size + int(pattern.starts[count])
        self._moved = np.repeat(shifts, np.diff(pattern.starts[count:])) + np.arange(
            self._fixed, pattern.size + len(pattern.columns)
        )

    def factorise(self, values: Vector, floors: Vector) -> Vector:
        """D, the rows of DLᵀ and S, on the filled pattern. A pivot at or below its floor counts as zero."""
        factor = np.concatenate([values[: self._fixed], np.zeros(len(self.rest.columns))])
        factor[self._moved] = values[self._fixed :]
        _eliminate(self.filled.starts, self._border.ends, self.filled.columns, *self._transposed, factor, floors)
        self._border.eliminate(self.filled, factor)
        return factor

    def triangle(self, factor: Vector) -> tuple[Codes, Codes, Vector, Vector, int]:
        """The arguments of `forward` and `backward`."""
        size = self.filled.size
        return self.filled.starts, self.filled.columns, factor[:size], factor[size:], self.count

    def invert(self, factor: Vector, rest: Vector) -> Vector:
        """A⁻¹ on the original pattern, from S⁻¹ on that of the rest."""
        inverse = np.zeros(len(factor))
        inverse[self.count : self.filled.size], inverse[self._fixed :] = np.split(rest, [self.rest.size])
        starts, columns, transposed = self.filled.starts, self.filled.columns, self._transposed
        if self._border.width:
            transposed = _transpose(starts, starts[1 : self.count + 1], columns)
        _invert(starts, columns, self.count, *transposed, factor, inverse)
        return np.concatenate([inverse[: self._fixed], inverse[self._moved]])


def estimated_fill(pattern: Pattern, ends: Codes) -> float:
    """About how many entries the first rows, up to these `ends`, would put in the rest, from a sample of columns."""
    width = pattern.size - (count := len(ends))
    sample = np.random.default_rng(0).choice(width, min(width, SAMPLE), replace=False)
    bits = np.zeros(pattern.size, np.uint64)
    bits[count + sample] = np.uint64(1) << np.arange(len(sample), dtype=np.uint64)
    reached = np.bitwise_count(_reach(pattern.starts, ends, pattern.columns, bits)[count:])
    return float(reached.sum()) * width / max(2 * len(sample), 1)


@kernel("u8[::1](u4[::1], u4[::1], u4[::1], u8[::1])")
def _reach(starts: Codes, ends: Codes, columns: Codes, bits: Indices) -> Indices:
    reached = np.zeros_like(bits)
    for g in range(len(ends)):
        present = np.uint64(0)
        for p in range(starts[g], ends[g]):
            present |= bits[columns[p]]
        if present:
            for p in range(starts[g], ends[g]):
                reached[columns[p]] |= present
    return reached


@kernel("UniTuple(u4[::1], 3)(u4[::1], u4[::1], u4[::1])")
def _transpose(starts: Codes, ends: Codes, columns: Codes) -> tuple[Codes, Codes, Codes]:
    """The first rows by column: where each column begins, and the row and the place of each entry."""
    heads = np.zeros(len(starts) + 1, np.uint32)
    tallies, cursors = heads[2:], heads[1:]
    for g in range(len(ends)):
        for p in range(starts[g], ends[g]):
            tallies[columns[p]] += 1
    for j in range(len(tallies)):
        tallies[j] += cursors[j]
    rows, places = np.empty(heads[-1], np.uint32), np.empty(heads[-1], np.uint32)
    for g in range(len(ends)):
        for p in range(starts[g], ends[g]):
            t = cursors[columns[p]]
            rows[t], places[t], cursors[columns[p]] = g, p, t + 1
    return heads, rows, places


@kernel("UniTuple(u4[::1], 2)(u4[::1], u4[::1], u4[::1], i8, u4[::1], u4[::1], u4[::1])")
def _fill(
    starts: Codes, ends: Codes, columns: Codes, border: int, heads: Codes, rows: Codes, places: Codes
) -> tuple[Codes, Codes]:
    """The rows after the first, with the entries that eliminating those puts in them."""
    size, count = len(starts) - 1, len(ends)
    new_starts, marks = np.zeros(size - count + 1, np.uint32), np.full(size, size, np.uint32)
    filled, own = np.empty(size, np.uint32), np.empty(size, np.uint32)
    for j in range(count, size):
        used, marks[j] = np.uint32(0), j
        for p in range(starts[j], starts[j + 1]):
            own[used], marks[columns[p]], used = columns[p], j, np.uint32(used + 1)
        for t in range(heads[j], heads[j + 1]):
            for p in range(np.uint32(places[t] + 1), ends[rows[t]]):
                if marks[columns[p]] != j:
                    own[used], marks[columns[p]], used = columns[p], j, np.uint32(used + 1)
        for k in range(size - border, size):
            if marks[k] != j:
                own[used], used = k, np.uint32(used + 1)
        first = np.int64(new_starts[j - count])
        if first + used > len(filled):
            filled = np.concatenate((filled, np.empty(first // 2 + size, np.uint32)))
        for p in range(used):
            filled[first + p] = own[p] - count
        new_starts[j - count + 1] = first + used
    return new_starts, filled[: new_starts[-1]]


@kernel("void(u4[::1], u4[::1], u4[::1], u4[::1], u4[::1], u4[::1], f8[::1], V)")
def _eliminate(
    starts: Codes, ends: Codes, columns: Codes, heads: Codes, rows: Codes, places: Codes, factor: Vector, floors: Vector
) -> None:
    size = len(starts) - 1
    entries, work = factor[size:], np.zeros(size)
    for j in range(size):
        if heads[j] < heads[j + 1]:
            lost = 0.0
            for t in range(heads[j], heads[j + 1]):
                multiplier = entries[places[t]] / factor[rows[t]]
                lost += multiplier * entries[places[t]]
                for p in range(np.uint32(places[t] + 1), ends[rows[t]]):
                    work[columns[p]] += multiplier * entries[p]
            factor[j] -= lost
            for p in range(starts[j], starts[j + 1]):
                entries[p] -= work[columns[p]]
                work[columns[p]] = 0.0
        if j < len(ends) and factor[j] <= floors[j]:
            factor[j] = np.inf


@kernel("void(u4[::1], u4[::1], i8, u4[::1], u4[::1], u4[::1], V, f8[::1])")
def _invert(
    starts: Codes, columns: Codes, count: int, heads: Codes, rows: Codes, places: Codes, factor: Vector, inverse: Vector
) -> None:
    """From the last row up: once row j of the inverse is whole, it is passed on to the rows that hold column j."""
    size = len(starts) - 1
    entries, found, work = factor[size:], inverse[size:], np.zeros(size)
    for j in range(size - 1, -1, -1):
        if j < count:
            total = 1.0
            for p in range(starts[j], starts[j + 1]):
                found[p] /= factor[j]
                total -= entries[p] * found[p]
            inverse[j] = total / factor[j]
        for p in range(starts[j], starts[j + 1]):
            work[columns[p]] = found[p]
        for t in range(heads[j], heads[j + 1]):
            entry = entries[places[t]]
            total = entry * inverse[j]
            for p in range(np.uint32(places[t] + 1), starts[rows[t] + np.uint32(1)]):
                total += entries[p] * work[columns[p]]
                found[p] -= entry * work[columns[p]]
            found[places[t]] -= total


@kernel("void(u4[::1], u4[::1], V, V, i8, f8[:, :, ::1])")
def forward(starts: Codes, columns: Codes, pivots: Vector, entries: Vector, count: int, sides: Sides) -> None:
    """Multiply each side by L⁻¹, in place."""
    for x in sides:
        for g in range(count):
            multiple = axpy(-1 / pivots[g], load(x, g), zeros())
            for p in range(starts[g], starts[g + 1]):
                store(x, columns[p], axpy(entries[p], multiple, load(x, columns[p])))


@kernel("void(u4[::1], u4[::1], V, V, i8, f8[:, :, ::1])")
def backward(starts: Codes, columns: Codes, pivots: Vector, entries: Vector, count: int, sides: Sides) -> None:
    """Solve for the first `count` unknowns, in place, once the others are known."""
    for x in sides:
        for g in range(count - 1, -1, -1):
            total = load(x, g)
            for p in range(starts[g], starts[g + 1]):
                total = axpy(-entries[p], load(x, columns[p]), total)
            store(x, g, axpy(1 / pivots[g], total, zeros()))
