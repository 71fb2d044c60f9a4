"""A minimum-degree order (Tinney and Walker 1967) that stops where the rest of the matrix is no longer sparse."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ...base.arrays import Vector
from ...base.compiled import kernel
from .pattern import Codes, Pattern, merged

DENSE_SHARE = 0.1  # A row that touches this share of the rest costs less in LAPACK's dense factorisation.


@dataclass(frozen=True)
class Reordering:
    """Row j of `pattern` was row `order[j]`, and its first `count` rows are ready to eliminate."""

    pattern: Pattern
    count: int
    order: Codes
    places: Codes  # Of each old value, the diagonal included.

    def apply(self, values: Vector) -> Vector:
        return np.bincount(self.places, values, self.pattern.size + len(self.pattern.columns)).astype(float, copy=False)


def minimum_degree(pattern: Pattern, most_entries: float, hub: float) -> Reordering:
    """Rows are chosen until the factor and the rest would hold `most_entries` between them.

    A row with more entries than a `hub` goes last, and is not tracked.
    """
    size, rows, columns = pattern.size, pattern.rows(), pattern.columns
    graph, _ = merged(np.concatenate([rows, columns]), np.concatenate([columns, rows]), size)
    order, starts, neighbours = _choose(graph.starts, graph.columns, most_entries, hub)
    count, rank = len(starts) - 1, np.empty(size, np.uint32)
    rank[order] = np.arange(size)
    chosen = csr_array((np.ones(len(neighbours), bool), rank[neighbours], starts), shape=(count, size))
    chosen.sort_indices()
    rows, columns = rank[rows], rank[columns]
    reordered, places = merged(
        np.concatenate([np.repeat(np.arange(count, dtype=np.uint32), np.diff(starts)), np.minimum(rows, columns)]),
        np.concatenate([chosen.indices.astype(np.uint32), np.maximum(rows, columns)]),
        size,
    )
    return Reordering(reordered, count, order, np.concatenate([rank, places[len(neighbours) :] + np.uint32(size)]))


@kernel("UniTuple(u4[::1], 3)(u4[::1], u4[::1], f8, f8)")
def _choose(starts: Codes, columns: Codes, most_entries: float, hub: float) -> tuple[Codes, Codes, Codes]:
    """The order of all rows, and the neighbours that each chosen one had when it was eliminated.

    Rows whose degree is within a limit are taken from a queue, and the limit rises when none is left.
    Each row's neighbours lie together in a pool, and move to its end when they need more room.
    """
    size = len(starts) - 1
    homes, degrees = starts[:-1].astype(np.int64), (starts[1:] - starts[:-1]).astype(np.int64)
    rooms, pool, used, entries = degrees.copy(), columns.copy(), len(columns), len(columns) / 2
    hubs, taken, queued = degrees > hub, np.zeros(size, np.bool_), np.zeros(size, np.bool_)
    order, queue, marks = np.empty(size, np.uint32), np.empty(size, np.uint32), np.zeros(size, np.int64)
    count, limit, stamp, hub_pairs = 0, 2, 0, hubs.sum() ** 2 / 2
    while count < size and limit <= max(DENSE_SHARE * (size - count), 2) and entries <= most_entries:
        head, tail = 0, 0
        for j in range(size):
            if degrees[j] <= limit and not (taken[j] or hubs[j]):
                queue[tail], queued[j] = j, True
                tail += 1
        while head < tail and entries <= most_entries:
            j = queue[head % size]
            head, queued[j] = head + 1, False
            if degrees[j] > limit:
                continue
            order[count], taken[j], count = j, True, count + 1
            clique = pool[homes[j] : homes[j] + degrees[j]]
            for k in clique:
                if hubs[k]:
                    added = min((len(clique) - 1) / 2, hub_pairs)  # At the most.
                    entries, hub_pairs = entries + added, hub_pairs - added
                    continue
                if degrees[k] + len(clique) > rooms[k]:
                    rooms[k] = 2 * (degrees[k] + len(clique))
                    if used + rooms[k] > len(pool):
                        pool = np.concatenate((pool, np.empty(used + rooms[k], np.uint32)))
                    for p in range(degrees[k]):
                        pool[used + p] = pool[homes[k] + p]
                    homes[k], used = used, used + rooms[k]
                own, kept, stamp = pool[homes[k] :], np.uint32(0), stamp + 1
                marks[k] = stamp
                for p in range(np.uint32(degrees[k])):
                    other = own[p]
                    own[kept], marks[other] = other, stamp
                    kept = np.uint32(kept + (other != j))
                for other in clique:
                    own[kept] = other
                    kept = np.uint32(kept + (marks[other] != stamp))
                entries += (kept + 1 - degrees[k]) / 2
                degrees[k] = kept
                if kept <= limit and not queued[k]:
                    queue[tail % size], queued[k] = k, True
                    tail += 1
        limit += 1 + limit // 5
    new_starts = np.zeros(count + 1, np.uint32)
    for g in range(count):
        new_starts[g + 1] = new_starts[g] + degrees[order[g]]
    neighbours = np.empty(new_starts[count], np.uint32)
    for g in range(count):
        for p in range(degrees[order[g]]):
            neighbours[new_starts[g] + p] = pool[homes[order[g]] + p]
    for j in range(size):
        if not taken[j]:
            order[count], count = j, count + 1
    return order, new_starts, neighbours
