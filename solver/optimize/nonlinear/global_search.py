"""The lowest of many local minima: draw points, screen them cheaply, descend from the promising ones.

Each round also redraws one group of variables at a time around the best points so far, as in Mladenović
and Hansen (1997), "Variable neighborhood search". That places one peak or one frequency after another,
where drawing all at once would need exponentially many tries. Effort is counted, never timed, so a
seed fixes the answer.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ...base.arrays import Indices, Mask, Matrix, Vector
from ...base.run import checkpoint

ELITE = 8
GROUPS_PER_ROUND = 6
SAME_COST = 1e-7  # Two descents into one minimum end at costs that differ by up to this share.
PROGRESS = 100  # A round has gained if it lowered the best cost by this many times its resolution.


class Candidates(NamedTuple):
    """A point in each row. An undefined cost is infinite. Costs within `resolution` of each other are the same."""

    points: Matrix
    costs: Vector
    resolution: Vector

    def take(self, chosen: Indices | Mask | slice) -> "Candidates":
        return Candidates(self.points[chosen], self.costs[chosen], self.resolution[chosen])

    def joined(self, other: "Candidates") -> "Candidates":
        return Candidates(*(np.concatenate(pair) for pair in zip(self, other, strict=True)))

    def distinct(self) -> "Candidates":
        """The finite ones, lowest first. Of those that tie, only the first given stays."""
        kept: list[int] = []
        for k in np.argsort(self.costs, kind="stable")[: np.count_nonzero(self.costs < np.inf)].tolist():
            if kept and self.costs[k] - self.costs[kept[-1]] <= max(self.resolution[k], self.resolution[kept[-1]]):
                kept[-1] = min(kept[-1], k)
            else:
                kept.append(k)
        return self.take(np.array(kept, int))


class Landscape(Protocol):
    @property
    def groups(self) -> Sequence[Mask]:
        """Sets of variables that are worth redrawing together while the others stay."""
        ...

    def draw(self, count: int) -> Matrix: ...

    def redraw(self, count: int, point: Vector, group: Mask) -> Matrix: ...

    def exchanges(self, point: Vector) -> Matrix:
        """The point with parts that have changed places, which no descent could bring about."""
        ...

    def screen(self, points: Matrix) -> tuple[Matrix, Vector]:
        """The points, perhaps improved where that costs little, and their costs."""
        ...

    def descend(self, points: Matrix) -> Candidates: ...

    def is_in_doubt(self, point: Vector) -> bool:
        """Whether there is reason to think that some point is much better."""
        ...


@dataclass(frozen=True)
class SearchEffort:
    """Per round, `draws` new points and `descents`. A search ends after so many rounds in a row gain nothing."""

    draws: int
    descents: int
    patience: int = 1
    patience_in_doubt: int = 1
    most_rounds: int = 1


def multi_start(
    one_round: Callable[[int, Candidates], Candidates],
    effort: SearchEffort,
    known: Candidates,
    in_doubt: Callable[[Vector], bool] = lambda _: False,
) -> Candidates:
    """The best few local minima, lowest first, counting those already `known`. There are none if nowhere is finite.

    `one_round` is given its number and the best so far, and descends from new starts.
    """
    elite, idle = known.distinct(), 0
    for turn in range(effort.most_rounds):
        checkpoint()
        before, elite = elite, elite.joined(one_round(turn, elite)).distinct().take(slice(ELITE))
        if not len(elite.costs):
            continue
        if elite.costs[0] == -np.inf:
            break
        gained = not len(before.costs) or elite.costs[0] < before.costs[0] - PROGRESS * before.resolution[0]
        idle = 0 if gained else idle + 1
        if idle >= effort.patience_in_doubt or (idle >= effort.patience and not in_doubt(elite.points[0])):
            break
    return elite


def search(landscape: Landscape, effort: SearchEffort, rng: np.random.Generator, known: Candidates) -> Candidates:
    """`multi_start` from a landscape's draws, and from variations of the best points so far."""

    def one_round(turn: int, elite: Candidates) -> Candidates:
        starts = promising(landscape, landscape.draw(effort.draws), effort.descents // (2 if turn else 1))
        if turn and len(elite.costs):
            starts = np.concatenate([starts, *_variations(landscape, effort, rng, elite)])
        return landscape.descend(starts)

    return multi_start(one_round, effort, known, landscape.is_in_doubt)


def _variations(
    landscape: Landscape, effort: SearchEffort, rng: np.random.Generator, elite: Candidates
) -> list[Matrix]:
    groups = [landscape.groups[k] for k in rng.permutation(len(landscape.groups))[:GROUPS_PER_ROUND]]
    moves = [(elite.points[0], group) for group in groups]
    if groups:
        moves += [(elite.points[0], groups[0] | groups[-1]), (rng.choice(elite.points), groups[0])]
    count = max(3, effort.descents // max(len(moves), 1))
    redrawn = [promising(landscape, landscape.redraw(effort.draws // 3, *move), count) for move in moves]
    return [*redrawn, landscape.exchanges(elite.points[0])]


def promising(landscape: Landscape, drawn: Matrix, count: int) -> Matrix:
    """The best few, and then ever fewer down the ranking: the very best tend to share one basin."""
    points, costs = landscape.screen(drawn)
    order = np.argsort(costs, kind="stable")[: np.count_nonzero(costs < np.inf)]
    ranks = np.arange(count) + (len(order) / 3 * np.linspace(0, 1, count + 1)[:-1] ** 4).astype(int)
    return np.asarray(points[order[ranks[ranks < len(order)]]])
