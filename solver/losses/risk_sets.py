"""Who is at risk when each event occurs, and sums over those sets, in time that is linear in the rows.

Tied events follow Efron (1977), "The efficiency of Cox's likelihood function for censored data": at the k-th of m,
each of them is still at risk with a share 1 - k/m of its weight. Here every event is a *slot* with such a set.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..base.arrays import Indices, Mask, Matrix, Vector
from ..base.compiled import kernel
from ..base.run import require_memory

SAME_TIME = 1e-10  # Times this close, for their size, differ only by the rounding of a subtraction.
SLOTS_AT_ONCE = 2_048


class Hazards(NamedTuple):
    """Minus the log partial likelihood, with each row's weighted risk and each slot's total of those.

    Within each run of times, the risks are relative to exp of its `peaks`, which keeps them from overflowing.
    """

    cost: float
    risks: Vector
    totals: Vector
    peaks: Vector


class Walk(NamedTuple):
    """The changes to the risk set, backward in time: the sets then grow, so only late entrants are ever subtracted.

    In each step one of the `rows` joins or leaves, by its sign, or a sign of 0 empties the set. A slot's set is that
    after `before` steps, with its share of the tied events that join by `after` steps.
    """

    rows: Indices
    signs: Vector
    before: Indices
    after: Indices
    shares: Vector


@dataclass(frozen=True)
class RiskSets:
    """Event times are numbered through all the strata. `order` lists the rows that are at risk at any of them.

    Row i of that order is at risk from time `first[i]` to `last[i]`. Those whose last time is t start at
    `bounds[2t]` with the events, and go on from `bounds[2t + 1]` with the censored. The slots of time t start at
    `slots[t]`. `weights` include the frequency.
    """

    order: Indices
    first: Indices
    last: Indices
    bounds: Indices
    slots: Indices
    times: Vector
    strata: Indices
    events: Mask
    weights: Vector

    @classmethod
    def of(
        cls,
        start: Vector | None,
        stop: Vector,
        events: Mask,
        strata: Indices | None,
        weights: Vector,
        counts: Vector | None,
    ) -> "RiskSets":
        """A row is at risk after `start`, up to and including `stop`."""
        n, moments = len(stop), stop if start is None else np.append(stop, start)
        labels = np.zeros(len(moments), np.int64) if strata is None else np.resize(strata, len(moments))
        order = np.argsort(moments)
        order = order if strata is None else order[np.argsort(labels[order], kind="stable")]
        moments, labels = moments[order], labels[order]
        opens = np.append(True, (np.diff(moments) > SAME_TIME * np.abs(moments[1:])) | (np.diff(labels) != 0))
        ranks = np.cumsum(opens) - 1
        has_event = np.zeros(ranks[-1] + 1, bool)
        has_event[ranks[np.append(events, np.zeros(len(order) - n, bool))[order]]] = True
        passed, heads = np.cumsum(has_event)[ranks], np.flatnonzero(opens)[has_event]
        if start is None:
            first, last = np.searchsorted(labels[heads], np.arange(labels[-1] + 1))[labels], passed - 1
        else:
            by_row = np.empty(2 * n, np.int64)
            by_row[order] = passed
            order = order[order < n]
            last = by_row[order] - 1
            first = np.minimum(by_row[order + n], last + ~events[order])  # A row is at risk of its own event.
        keys, used = 2 * last + ~events[order], np.flatnonzero(first <= last)
        used = used[np.argsort(keys[used], kind="stable")]
        order, sizes = order[used], np.bincount(keys[used], minlength=2 * len(heads))
        tied = sizes if counts is None else np.bincount(keys[used], counts[order], 2 * len(heads)).astype(np.int64)
        require_memory(6 * int(tied[::2].sum()), "a risk set for each event")
        bounds, slots = np.append(0, np.cumsum(sizes)), np.append(0, np.cumsum(tied[::2]))
        times = moments[heads], labels[heads]
        return cls(order, first[used], last[used], bounds, slots, *times, events[order], weights[order])

    def weighted(self, factor: float) -> "RiskSets":
        return self if factor == 1 else replace(self, weights=factor * self.weights)

    @cached_property
    def event_weights(self) -> Vector:
        return self.weights * self.events

    @cached_property
    def slot_times(self) -> Indices:
        return np.repeat(np.arange(len(self.times)), np.diff(self.slots))

    @cached_property
    def slot_weights(self) -> Vector:
        """Tied events share their weight equally."""
        return (np.bincount(self.last, self.event_weights, len(self.times)) / np.diff(self.slots))[self.slot_times]

    @cached_property
    def opens_run(self) -> Mask:
        """The times at which nobody is at risk who was before, such as each stratum's first."""
        earliest = np.minimum.accumulate(self.first[::-1])[::-1][self.bounds[:-1:2]]
        return np.asarray(earliest == np.arange(len(self.times)))

    @cached_property
    def walk(self) -> Walk:
        count, late = len(self.order), np.flatnonzero(~self.opens_run[self.first])
        leaving = np.append(late, np.zeros(np.count_nonzero(self.opens_run), int))
        times = np.append(self.first[late], np.flatnonzero(self.opens_run))
        places = count - self.bounds[2 * times]
        rows = np.insert(np.arange(count, dtype=np.uint32)[::-1], places, leaving)
        signs = np.insert(np.ones(count), places, -1.0 * (np.arange(len(leaving)) < len(late)))
        ends = count + len(times) - np.cumsum(np.bincount(times, minlength=len(self.times)))
        before, after = ((ends - self.bounds[k:-1:2]).astype(np.uint32)[self.slot_times] for k in (1, 0))
        left = self.slots[1:][self.slot_times] - np.arange(self.slots[-1])
        return Walk(rows, signs, before, after, left / np.diff(self.slots)[self.slot_times])

    def sums(self, columns: Matrix, risks: Vector, scales: Vector, out: Matrix) -> Matrix:
        """Each slot's scale times the sum over its set of `risks` times each of the `columns`, given as rows."""
        _sums(columns, risks, scales, out, *self.walk)
        return out

    def exposures(self, values: Vector) -> Vector:
        """For each row, the sum of the `values` of the slots in whose sets it is: the transpose of `sums`."""
        return _exposures(values, len(self.order), *self.walk)

    def hazards(self, eta: Vector) -> Hazards:
        """`eta` is in this order."""
        starts = self.bounds[:-1:2][self.opens_run]
        peaks = np.maximum.reduceat(eta, starts) if len(eta) else np.zeros(0)
        lowered = eta - np.repeat(peaks, np.diff(np.append(starts, len(eta))))
        risks = self.weights * np.exp(lowered)
        totals = self.sums(np.ones((1, len(eta))), risks, np.ones(self.slots[-1]), np.empty((1, self.slots[-1])))[0]
        cost = float(self.slot_weights @ np.log(totals) - self.event_weights @ lowered)
        return Hazards(cost if np.isfinite(cost) else np.inf, risks, totals, peaks)

    def concordance(self, eta: Vector) -> float:
        """Harrell's: the chance that of two rows in a set, the one whose event comes first has the higher hazard."""
        ranks = np.unique(eta, return_inverse=True)[1]
        agreeing, pairs = _concordant(ranks, self.weights, *self.walk)
        return agreeing / pairs if pairs > 0 else np.nan


_WALK = "u4[::1], V, u4[::1], u4[::1], V"


@kernel(f"void(M, V, V, f8[:, ::1], {_WALK})", reorder=True)
def _sums(
    columns: Matrix,
    risks: Vector,
    scales: Vector,
    sums: Matrix,
    rows: Indices,
    signs: Vector,
    before: Indices,
    after: Indices,
    shares: Vector,
) -> None:
    """A batch of slots at a time, so that the running sums stay in the cache.

    Four columns go together, as one sum alone would spend its time waiting for its own last addition.
    """
    running, carried = np.empty((len(rows) + 1, 4)), np.zeros(len(columns) + 3)
    last, end, done = len(columns) - 1, len(shares), np.uint32(0)
    while end:
        start = max(end - SLOTS_AT_ONCE, 0)
        while shares[start] < 1:  # Tied events stay in one batch.
            start -= 1
        steps, turns = rows[done : after[start]], signs[done:]
        for j in range(0, len(columns), 4):
            a, b, c, d = columns[j], columns[min(j + 1, last)], columns[min(j + 2, last)], columns[min(j + 3, last)]
            running[0] = p, q, r, s = carried[j], carried[j + 1], carried[j + 2], carried[j + 3]
            for k in range(len(steps)):
                i, kept, w = steps[k], abs(turns[k]), turns[k] * risks[steps[k]]
                p, q, r, s = p * kept + w * a[i], q * kept + w * b[i], r * kept + w * c[i], s * kept + w * d[i]
                running[k + 1, 0], running[k + 1, 1], running[k + 1, 2], running[k + 1, 3] = p, q, r, s
            carried[j : j + 4] = p, q, r, s
            for slot in range(np.uint64(start), np.uint64(end)):
                without, within = before[slot] - done, after[slot] - done
                for m in range(min(4, len(columns) - j)):
                    others = running[without, m]
                    sums[j + m, slot] = scales[slot] * (others + shares[slot] * (running[within, m] - others))
        end, done = start, after[start]


@kernel(f"f8[::1](V, i8, {_WALK})")
def _exposures(
    values: Vector, count: int, rows: Indices, signs: Vector, before: Indices, after: Indices, shares: Vector
) -> Vector:
    exposures, met, total = np.zeros(count), np.zeros(len(rows) + 1), 0.0
    for slot in range(len(shares)):
        met[before[slot]] += values[slot] * (1 - shares[slot])
        met[after[slot]] += values[slot] * shares[slot]
    for k in range(len(rows) - 1, -1, -1):
        total = (total + met[k + 1]) * abs(signs[k])
        exposures[rows[k]] += signs[k] * total
    return exposures


@kernel()
def _add(tree: Vector, level: Vector, rank: int, weight: float) -> None:
    """To the weight at each rank, and to the Fenwick tree of its sums."""
    level[rank], place = level[rank] + weight, rank + 1
    while place < len(tree):
        tree[place] += weight
        place += place & -place


@kernel(f"UniTuple(f8, 2)(i8[::1], V, {_WALK})")
def _concordant(
    ranks: Indices, weights: Vector, rows: Indices, signs: Vector, before: Indices, after: Indices, shares: Vector
) -> tuple[float, float]:
    """The weight of the pairs in the right order, with ties as half, and of all. Tied events make no pair."""
    tree, level = np.zeros(len(ranks) + 1), np.zeros(len(ranks))
    agreeing, pairs, present, emptied, done = 0.0, 0.0, 0.0, 0, 0
    for slot in np.flatnonzero(shares == 1)[::-1]:
        for k in range(done, before[slot]):
            _add(tree, level, ranks[rows[k]], signs[k] * weights[rows[k]])
            present = present * abs(signs[k]) + signs[k] * weights[rows[k]]
            if not signs[k]:
                for step in range(emptied, k):
                    _add(tree, level, ranks[rows[step]], -signs[step] * weights[rows[step]])
                emptied = k
        done = int(before[slot])
        for row in rows[before[slot] : after[slot]]:
            below, place = level[ranks[row]] / 2, ranks[row]
            while place:
                below, place = below + tree[place], place & (place - 1)
            agreeing, pairs = agreeing + weights[row] * below, pairs + weights[row] * present
    return agreeing, pairs
