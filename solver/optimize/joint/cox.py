"""Cox's partial likelihood with its derivatives (Therneau and Grambsch, 2000, "Modeling Survival Data")."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from ...base.arrays import Indices, Matrix, Vector
from ...base.compiled import kernel
from ...base.run import checkpoint, require_memory
from ...base.threads import map_in_threads
from ...data.block import Block, join_blocks
from ...data.passes import CACHED_NUMBERS
from ...data.rows import Rows
from ...linalg.products import gram
from ...losses.cox import Survival
from ...losses.risk_sets import Hazards
from ..newton.local_model import Local
from ..newton.separation import STILL, furthest
from .likelihood import JointLikelihood, local_of

COLUMNS_AT_ONCE = 16  # Of levels, where a result needs each one's column.
UNINFORMED = 1e-10  # Information that is this share of the squares that it was taken from is only rounding.


class CoxLikelihood(JointLikelihood):
    """`block` is all the rows without their design, and `terms` the design, less the intercept, in `sets.order`."""

    def __init__(self, rows: Rows, loss: Survival) -> None:
        purpose = "Cox regression, which orders all the rows by time"
        require_memory(rows.most_rows * (3 * rows.dense_width + 24), purpose)
        blocks = rows.all_blocks() or [rows.whole(purpose)]
        bare = join_blocks([block.with_dense(np.zeros((len(block), 0))) for block in blocks])
        self.block = bare.without_codes()
        self.sets = sets = loss.risk_sets(self.block)
        require_memory(rows.dense_width * (2 * rows.count + int(sets.slots[-1])), purpose)
        x = np.empty((len(sets.order), blocks[0].dense.shape[1] - 1), order="F")

        def fill(j: int) -> None:
            np.concatenate([block.dense[:, j + 1] for block in blocks]).take(sets.order, out=x[:, j], mode="clip")

        self._map = map_in_threads if x.size > CACHED_NUMBERS else map
        list(self._map(fill, range(x.shape[1])))
        codes = bare.indicators and bare.indicators.take(sets.order).narrowed(np.arange(1, rows.width))[0]
        offset = None if bare.offset is None else bare.offset[sets.order]
        self.terms = Block(x, bare.y[sets.order], sets.order, offset=offset, indicators=codes)
        self._room = cache(lambda: np.empty((x.shape[1] if codes is None else COLUMNS_AT_ONCE, sets.slots[-1])))

    def start(self) -> Vector:
        return np.zeros(self.terms.width)

    def eta(self, point: Vector) -> Vector:
        return self.terms.linear(point)

    @np.errstate(all="ignore")
    def cost(self, point: Vector) -> float:
        return self.sets.hazards(self.eta(point)).cost

    @np.errstate(all="ignore")
    def local(self, point: Vector, curved: bool = True) -> Local:
        sets, eta = self.sets, self.eta(point)
        hazards = sets.hazards(eta)
        expected = self.expected(hazards)
        hessian = self.information(hazards, expected) if curved else np.zeros(0)
        gradient = self.terms.transposed_times(expected - sets.event_weights)
        return local_of(hazards.cost, gradient, hessian, float(sets.event_weights.sum()), eta)

    def expected(self, hazards: Hazards, factors: Vector | float = 1.0) -> Vector:
        """The weight of events that each row could expect. `factors`, here and below, multiply the slots' weights."""
        return hazards.risks * self.sets.exposures(factors * self.sets.slot_weights / hazards.totals)

    def information(self, hazards: Hazards, expected: Vector, factors: Vector | float = 1.0) -> Matrix:
        """The sum over the slots of the terms' covariance in each risk set."""
        terms, weights = self.terms, factors * self.sets.slot_weights

        def part(of_means: bool) -> Matrix:
            if not of_means:
                return terms.gram(expected)
            if terms.indicators is None:
                return gram(self._means(terms.dense, hazards), weights)
            return self._products_of_sums(hazards.risks, weights / hazards.totals**2)

        means, squares = self._map(part, (True, False))
        return squares - means

    def _products_of_sums(self, risks: Vector, weights: Vector) -> Matrix:
        """The weighted products of the slots' sums of `risks` times the terms, straight from the codes.

        A slot's sum is b + share·d, where d is that of the tied events. Its products are those of b and of b + d,
        mixed by the share, less share·(1 - share)·d·dᵀ.
        """
        from scipy.sparse import csr_array

        sets, terms, (rows, signs, before, after, shares) = self.sets, self.terms, self.sets.walk
        met = np.bincount(np.append(before, after), np.append(weights * (1 - shares), weights * shares), len(rows) + 1)
        _add_running_products(
            half := np.zeros((terms.width, terms.width)), *terms.compressed(), risks, rows, signs, met.astype(float)
        )
        ties = np.bincount(sets.slot_times, weights * shares * (1 - shares))[sets.last]
        tied = np.flatnonzero(sets.events & (ties > 0))
        starts, places, values = terms.take(tied).compressed()
        entries = np.repeat(tied, np.diff(starts))
        sums = csr_array(
            (values * (risks * np.sqrt(ties))[entries], (sets.last[entries], places)), (len(sets.times), terms.width)
        )
        return np.asarray(half + half.T - sums.T @ sums)

    def _means(self, x: Matrix, hazards: Hazards) -> Matrix:
        return self.sets.sums(x.T, hazards.risks, 1 / hazards.totals, self._room()[: x.shape[1]]).T

    def columns(self, hazards: Hazards) -> Iterator[tuple[Vector, Vector]]:
        """Each term's column, with its mean in each slot's set. Later ones overwrite them."""
        terms, places = self.terms, np.arange(self.terms.width)
        batches = np.split(places, places[COLUMNS_AT_ONCE::COLUMNS_AT_ONCE])
        for x in [terms.dense] if terms.indicators is None else (terms.on_columns(batch).x for batch in batches):
            checkpoint()
            yield from zip(x.T, self._means(x, hazards).T, strict=True)

    def score_residuals(self, point: Vector) -> Any:
        """Each row's share of the cost's gradient, for a weight of 1 (Lin and Wei, 1989).

        Every row has a share in every level's, so they are a linear operator, and not a matrix.
        """
        from scipy.sparse.linalg import LinearOperator

        sets, terms, hazards = self.sets, self.terms, self.sets.hazards(self.eta(point))
        steps, risks, ties = sets.slot_weights / hazards.totals, hazards.risks / sets.weights, np.diff(sets.slots)
        excess = risks * sets.exposures(steps) - sets.events

        def sums(x: Vector, weights: Vector, scales: Vector) -> Vector:
            return np.asarray(sets.sums(x[None], weights, scales, np.empty((1, len(steps))))[0])

        def times(direction: Vector) -> Vector:
            means = sums(x := terms.times(direction), hazards.risks, 1 / hazards.totals)
            at_event, residuals = (np.bincount(sets.slot_times, means) / ties)[sets.last], np.zeros(len(self.block))
            residuals[sets.order] = excess * x + sets.events * at_event - risks * sets.exposures(steps * means)
            return residuals

        def transposed_times(values: Vector) -> Vector:
            at_event = np.bincount(sets.last, sets.events * (u := values[sets.order]), len(ties)) / ties
            pulls = (at_event[sets.slot_times] - sums(u, risks, steps)) / hazards.totals
            return terms.transposed_times(excess * u + hazards.risks * sets.exposures(pulls))

        def each(product: Callable[[Vector], Vector], height: int, columns: Matrix) -> Matrix:
            vectors = np.ascontiguousarray(np.atleast_2d(columns.T))
            require_memory(3 * height * len(vectors), "the score residuals of every row")
            checkpoint()
            return np.reshape(list(self._map(product, list(vectors))), (-1, height)).T

        n, width = len(self.block), len(point)
        right, left = partial(each, times, n), partial(each, transposed_times, width)
        return LinearOperator((n, width), right, left, matmat=right, rmatmat=left, dtype=float)

    def objections(self, direction: Vector) -> Matrix:
        """No row may gain on an event while it is at risk."""
        sets, moves = self.sets, self.terms.times(direction)
        events = np.flatnonzero(sets.events)
        events = events[np.lexsort((moves[events], sets.last[events]))]
        lowest = events[np.unique(sets.last[events], return_index=True)[1]]
        rivals = lowest[_least_between(moves[lowest], sets.first, sets.last)]
        # The event just before a row serves too, if it can. The lowest alone would rule out one level in each round.
        follows = np.flatnonzero(sets.events[:-1] & (sets.first[1:] <= sets.last[:-1]) & (np.diff(moves) > STILL))
        rivals[follows + 1] = follows
        chosen = furthest(moves - moves[rivals], len(direction), math.inf)
        return self.terms.take(chosen).x - self.terms.take(rivals[chosen]).x

    def uninformed(self) -> list[int]:
        """Those that, given the earlier ones, are the same throughout each risk set, as a stratum's own column is."""
        expected = self.expected(hazards := self.sets.hazards(self.eta(self.start())))
        left, floors = self.information(hazards, expected), UNINFORMED * self.terms.squares(expected)
        for j, floor in enumerate(floors):  # Cholesky's factor takes the place of `left`, with zeros for those found.
            rest = left[j, j:] - left[:j, j] @ left[:j, j:]
            left[j, j:] = rest / np.sqrt(rest[0]) if rest[0] > floor else 0.0
        return np.flatnonzero(left.diagonal() == 0).tolist()


@kernel("void(f8[:, ::1], i8[::1], i8[::1], V, V, u4[::1], V, V)")
def _add_running_products(
    half: Matrix,
    starts: Indices,
    places: Indices,
    values: Vector,
    risks: Vector,
    rows: Indices,
    signs: Vector,
    met: Vector,
) -> None:
    """`half` plus its transpose gains met[k]·s·sᵀ, where s sums `risks` times sparse rows over k steps of a `Walk`.

    A step changes s·sᵀ in its own row's few columns, and that change counts for all the later steps at once.
    """
    later, running = np.zeros(len(rows) + 1), np.zeros(len(half))
    for k in range(len(rows) - 1, -1, -1):
        later[k] = (later[k + 1] + met[k + 1]) * abs(signs[k])
    for k in range(len(rows)):
        if not signs[k]:
            running[:] = 0.0
        entries, risk = range(starts[rows[k]], starts[rows[k] + 1]), signs[k] * risks[rows[k]]
        for a in entries:
            running[places[a]] += risk * values[a] / 2
        for a in entries:
            own, factor = half[places[a]], later[k] * risk * values[a]
            for j in range(len(own)):
                own[j] += factor * running[j]
        for a in entries:
            running[places[a]] += risk * values[a] / 2


def _least_between(values: Vector, first: Indices, last: Indices) -> Indices:
    """The place of the least value in each range, ends included, as the lesser of two of a length 2**k."""
    levels, found = np.frexp(last - first + 1)[1] - 1, np.empty(len(first), np.intp)

    def lesser(a: Indices, b: Indices) -> Indices:
        return np.where(values[a] <= values[b], a, b)

    least: Indices = np.arange(len(values))
    for level in range(levels.max() + 1):
        length, ranges = 2**level, np.flatnonzero(levels == level)
        found[ranges] = lesser(least[first[ranges]], least[last[ranges] + 1 - length])
        least = lesser(least[:-length], least[length:])
    return found
