"""The exact minimum of a `Programme`, by a primal-dual interior-point method that ends on the vertex.

Portnoy and Koenker (1997), "The Gaussian hare and the Laplacian tortoise", give the method and the
preprocessing of tall problems.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ...base.arrays import EPSILON, Mask, Vector
from ...base.run import require_memory
from ...base.threads import map_in_threads
from ...linalg.products import transposed_times
from .central_path import DUAL, MOST_STEPS, OVER, REACHED, UNDER, CentralPath, centred
from .hinges import HingeMinimum, Hinges, Programme, stacked
from .vertex import crossover

BAND, NARROWEST_BAND = 1.5, 1_000  # A band holds BAND·n^(2/3)·√p hinges, and no fewer than the second.
NO_SIZE = 1e-100  # Stands in for the size of a row of zeros.
LATE = 1e-6  # With equal jumps, the ties are mostly known before the duality gap has shrunk to this share.
DECISIVE, STEADY = 0.01, 0.1  # Shares of the duality gap: a step that leaves less tells the ties, or still works.


def minimise_hinges(programme: Programme) -> HingeMinimum | None:
    """None if the cost falls without end, or rounding hides its minimum."""
    hinges, nothing = programme.hinges, np.zeros(len(programme.gradient))
    count, width = hinges.x.shape
    require_memory(4 * width**2 + 16 * count, "the interior-point method")
    tied = np.abs(hinges.gaps) <= programme.rounding(nothing)
    if tied.sum() >= width or programme.is_curved or not count:
        guess = np.where(hinges.jumps < np.inf, hinges.jumps / 2, programme.dual_scale)
        if (answer := crossover(programme, nothing, tied, guess)) is not None or not count:
            return answer
    return _by_bands(programme, max(NARROWEST_BAND, int(BAND * count ** (2 / 3) * width**0.5)))


def _by_bands(programme: Programme, size: int) -> HingeMinimum | None:
    """Solve for the `size` hinges nearest the start, with the rest merged, then check that none has crossed."""
    hinges, iterations, narrower = programme.hinges, 0, size // 4
    near = np.zeros(len(hinges.gaps), bool)
    while 2 * size < len(near) and 2 * near.sum() < len(near):
        distances = np.abs(hinges.gaps) / np.maximum(programme.row_sizes * _heaviness(hinges.jumps), NO_SIZE)
        near |= distances <= np.partition(distances, size)[size]
        chosen = np.flatnonzero(near)
        merged = map_in_threads(partial(_merged, hinges), [~near & (hinges.gaps > 0), ~near & (hinges.gaps <= 0)])
        parts = [hinges.take(chosen), *merged]
        if (answer := _follow_path(replace(programme, hinges=stacked(parts, hinges.x.shape[1])))) is None:
            size *= 2
            continue
        iterations += answer.iterations
        gaps = programme.gaps_after(answer.step)
        crossed = ~near & (np.where(hinges.gaps > 0, -gaps, gaps) > programme.rounding(answer.step))
        if not crossed.any():
            near[chosen] = answer.tied[: len(chosen)]
            return HingeMinimum(answer.step, near, iterations)
        if crossed.sum() > size / 4:
            size *= 2
        elif narrower > NARROWEST_BAND:
            # The minimum is now very near, so a narrower band about this answer will hold it.
            rest = _by_bands(programme.moved(answer.step, gaps), narrower)
            return rest and HingeMinimum(answer.step + rest.step, rest.tied, iterations + rest.iterations)
        else:
            near |= crossed
    answer = _follow_path(programme)
    return answer and answer._replace(iterations=iterations + answer.iterations)


def _heaviness(jumps: Vector) -> Vector | float:
    """Each jump over the mean, and at least 1. A heavy hinge draws the minimum to itself from further away."""
    if jumps.min() == jumps.max():
        return 1.0
    finite = np.where(jumps < np.inf, jumps, 0.0)
    return np.maximum(finite / (finite.mean() or 1.0), 1.0)


def _merged(hinges: Hinges, members: Mask) -> Hinges:
    """One hinge that costs the same as `members` while they stay on one side, and less once any crosses."""
    shares = np.where(members & (hinges.jumps < np.inf), hinges.jumps, 0.0)
    if not (total := shares.sum()):
        return hinges.take(np.zeros(0, int))
    gap = (shares * hinges.gaps).sum() / total
    return Hinges(transposed_times(hinges.x, shares)[None] / total, np.array([gap]), np.array([total]))


@np.errstate(all="ignore")
def _follow_path(programme: Programme) -> HingeMinimum | None:
    hinges, unit, before = programme.hinges, programme.unit, np.zeros(0, bool)
    state = centred(hinges.gaps, hinges.jumps, programme.dual_scale * unit, unit)
    path = CentralPath(programme, state, np.zeros(len(programme.gradient)))
    for iteration in range(1, MOST_STEPS + 1):
        if (ahead := path.predict()) is None:
            break
        # Of each pair, the one that a full step would shrink more is the one that tends to 0 (Tapia, 1980).
        tied = (ahead.change[UNDER] < -0.5 * state[UNDER]) & (ahead.change[OVER] <= -0.5 * state[OVER])
        guesses = [tied] if ahead.progress < DECISIVE or np.array_equal(tied, before) else []
        if path.product < LATE * path.first:
            # A hinge of tiny jump passes that test wherever it lies, so the ties that were reached are tried too.
            reached = tied & (np.abs(ahead.gaps) <= REACHED * unit + programme.rounding(path.step))
            guesses += [reached] * bool(reached.any() and not (guesses and np.array_equal(reached, tied)))
        for guess in guesses:
            if (answer := crossover(programme, path.step, guess, state[DUAL])) is not None:
                return answer._replace(iterations=iteration)
        if path.product < EPSILON / 2 * path.first and ahead.progress < STEADY and programme.is_curved:
            # Curvatures of very different sizes can hide the optimal face. Newton's next step checks this one.
            return HingeMinimum(path.step, tied, iteration)
        before = tied
        path.correct(ahead)
    return None
