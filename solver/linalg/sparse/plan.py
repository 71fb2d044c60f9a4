"""Which rows to eliminate, in what order, and how to solve the rest. It depends on the pattern, not on the weights."""

import math
from dataclasses import dataclass
from enum import IntEnum

from ...base.run import current_run
from .border import Border
from .elimination import Elimination, estimated_fill
from .ordering import Reordering, minimum_degree
from .pattern import Pattern

SMALL = 150  # Rows that a dense factorisation takes faster than they can be ordered.
LARGEST_DENSE = 700  # Rows whose dense factorisation costs about as much as conjugate gradients.
MOST_WORK = 50  # Multiplications for each entry, past which forming the complement costs more than iterating.
MOST_GROWTH = 4  # Of the entries. Chains and bands fill in less; well connected levels fill in without end.
HUB = 10  # Times the root of the size: as in AMD, the ordering leaves alone a row with more entries.
# Times the mean degree, and in entries. Large firms would take most of the ordering's time, and never stall iterations.
QUICK_HUB, SMALLEST_HUB = 5, 50


class Effort(IntEnum):
    """Each is tried if the one before does not converge."""

    QUICK = 0  # Forms the Schur complement only where it is sparse.
    REDUCED = 1  # Forms it in any case. Both eliminate its chains and trees, on which conjugate gradients are slow.
    EXACT = 2  # Never iterates.


@dataclass(frozen=True)
class EliminationPlan:
    steps: list[Elimination | Reordering]
    core: Pattern
    dense: bool
    implicit: int = 0  # The core's first rows, which conjugate gradients eliminate on the fly.


def make_plan(pattern: Pattern, levels: int, q: int, last: int, effort: Effort) -> EliminationPlan:
    """The largest block comes first in the `pattern`, as `q` runs of `levels` rows. The `last` may be a border."""
    border = Border.of(pattern, levels, last if (pattern.size - levels) * last <= len(pattern.columns) else 0)
    if effort == Effort.QUICK and pattern.size - levels > SMALL and _fills_in(pattern, border):
        return EliminationPlan([], pattern, dense=False, implicit=levels)
    steps: list[Elimination | Reordering] = []
    for k in range(q):
        steps.append(step := Elimination(pattern, levels, None if k else border))
        pattern = step.rest
    if pattern.size > SMALL and len(pattern.columns) < pattern.size**2 / 10:
        most: float = current_run().limits.max_memory_bytes / 64  # The bytes that an entry takes at the peak.
        if effort < Effort.EXACT:
            most = min(most, MOST_GROWTH * len(pattern.columns))
        hub = HUB * math.sqrt(pattern.size)
        if effort == Effort.QUICK:
            hub = min(hub, max(QUICK_HUB * 2 * len(pattern.columns) / pattern.size, SMALLEST_HUB))
        if (order := minimum_degree(pattern, most, hub)).count:
            steps += [order, step := Elimination(order.pattern, order.count)]
            pattern = step.rest
    return EliminationPlan(steps, pattern, dense=effort == Effort.EXACT or pattern.size <= LARGEST_DENSE)


def _fills_in(pattern: Pattern, border: Border) -> bool:
    entries = len(pattern.columns)
    return border.pairs > entries and (
        border.pairs > MOST_WORK * entries or estimated_fill(pattern, border.ends) > entries
    )
