"""One choice among parameters that draw the same curve: a width's sign, a phase, the order of two peaks.

Changes that might leave the curve as it is are tried, and kept only where they do.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...base.arrays import Matrix, Vector
from ...base.errors import Notice
from ...data.block import Block
from ...data.sampling import thinned
from ...design.curve import outputs_on
from .explorer import SMALL_SAMPLE, Explorer
from .structure import SeparableCurve

MOST_CHANGES = 30
LARGEST_GROUP = 4
MOST_NAMED = 6
SAME_CURVE = 1e-18  # The share of a curve's spread, in squares, by which an equal one may differ from it.
SAME_VALUE = 1e-6  # The share by which solving for a parameter again may change it.
BELOW_ONE = 0.999  # Keeps the arctanh, which gives half the log of a ratio, finite where the signs differ.


@np.errstate(all="ignore")
def relabelled(explorer: Explorer, point: Vector) -> Vector:
    """The equal curve nearest the start; else with fewest negative values, least angles and rising order."""
    curve, hints = explorer.squares.curve, explorer.hints
    if (point * hints > 0).all() and not curve.angles and not any(_swaps(point, curve.components, hints)):
        return point
    sample, equal_among = _equality(explorer, point)
    for _ in range(MOST_CHANGES):
        half_turns = _half_turns(curve, sample, point)
        changed = [
            turned
            for other in _rearranged(point, curve.components, hints)
            for turned in _turned(other, half_turns, hints)
        ]
        options = np.vstack([point, equal_among(np.array(changed))])
        if not (best := _preferred(curve, options, hints, list(half_turns))):
            break
        point = options[best]
    return point


@np.errstate(all="ignore")
def mirror_images(explorer: Explorer, point: Vector) -> Matrix:
    """The points at which a change of sign draws the same curve with other levels, as a dose-response's two ends."""
    curve = explorer.squares.curve
    if curve.n_linear < 2 or not curve.nonlinear.any():
        return np.zeros((0, len(point)))
    others = _equality(explorer, point)[1](point * (1 - 2 * np.eye(len(point))[curve.nonlinear]))
    levels, theirs = np.abs(point[: curve.n_linear]), np.abs(others[:, : curve.n_linear])
    return np.asarray(others[np.abs(theirs - levels).max(axis=1) > SAME_VALUE * levels.max()])


def mirror_notice(names: Sequence[str], point: Vector, image: Vector) -> Notice:
    changed = np.flatnonzero(np.abs(image - point) > SAME_VALUE * np.abs(point))
    values = ", ".join(f"{names[j]} = {image[j]:.6g}" for j in changed[:MOST_NAMED])
    values += ", …" * (len(changed) > MOST_NAMED)
    return Notice(
        "mirror_image",
        f"A mirror image of these estimates fits just as well: {values}. The data cannot choose between them. "
        f"To say which you mean, give one of these parameters bounds.",
    )


def _equality(explorer: Explorer, point: Vector) -> tuple[Block, Callable[[Matrix], Matrix]]:
    """A sample, and a filter for the points that draw the same curve there, with their linear parameters solved for."""
    squares, sample = explorer.squares, thinned(explorer.pool, SMALL_SAMPLE)
    drawn = squares.curve.values(point, sample)
    same = squares.on(replace(sample, y=drawn, w=None))
    allowed = SAME_CURVE * np.square(drawn - drawn.mean()).sum() + (100 * same.linearise_at(point[None]).noise[0]) ** 2

    def equal_among(points: Matrix) -> Matrix:
        inside = ((squares.lower <= points) & (points <= squares.upper))[:, squares.curve.nonlinear].all(axis=1)
        others, gaps = same.project(points[inside])
        return np.asarray(others[gaps <= allowed])

    return sample, equal_among


def _rearranged(point: Vector, groups: list[list[int]], hints: Vector) -> Iterator[Vector]:
    yield point
    small = [group for group in groups if len(group) <= LARGEST_GROUP]
    flips: set[tuple[int, ...]] = {(place,) for group in groups for place in group}
    flips |= {pair for group in small for size in (2, 3) for pair in itertools.combinations(group, size)}
    for places in sorted(flips):
        flipped = point.copy()
        flipped[list(places)] *= -1
        yield flipped
    for first, second in _swaps(point, groups, hints):
        swapped = point.copy()
        swapped[first + second] = point[second + first]
        yield swapped


def _swaps(point: Vector, groups: list[list[int]], hints: Vector) -> Iterator[tuple[list[int], list[int]]]:
    """Pairs of like terms. Those in the hints' order in any one respect, such as their place, are already matched."""
    for first, second in itertools.combinations(groups, 2):
        alike = len(first) == len(second) <= LARGEST_GROUP and set(first).isdisjoint(second)
        if alike and not ((point[first] - point[second]) * (hints[first] - hints[second]) > 0).any():
            yield first, second


def _half_turns(curve: SeparableCurve, sample: Block, point: Vector) -> dict[int, float]:
    """For each parameter that only shifts a wave, the change in it that turns the wave upside down."""
    found = {}
    for angle in curve.angles:
        slopes = outputs_on(angle, curve.names, point, sample)[:-1]
        for place in np.flatnonzero((np.ptp(slopes, axis=1) == 0) & (slopes[:, 0] != 0)).tolist():
            found[place] = np.pi / abs(slopes[place, 0])
    return found


def _turned(point: Vector, half_turns: dict[int, float], hints: Vector) -> Iterator[Vector]:
    """The point, and the same with a phase moved to just either side of its hint, or of zero."""
    yield point
    for place, half_turn in half_turns.items():
        turns = np.floor((point[place] - np.nan_to_num(hints[place])) / half_turn)
        for count in (turns, turns + 1):
            moved = point.copy()
            moved[place] -= count * half_turn
            yield moved


def _preferred(curve: SeparableCurve, options: Matrix, hints: Vector, phases: list[int]) -> int:
    """The first of the best options."""
    shapes, signed = slice(curve.n_linear, None), ~np.isin(np.arange(len(hints)), phases)
    shares = BELOW_ONE * (options - hints) / (np.abs(options) + np.abs(hints))
    gaps = np.where(signed, np.arctanh(shares), options - hints)
    contrary, negative = (options * hints < 0) & signed, (options < 0) & signed
    keys = [contrary.sum(axis=1), np.nansum(np.square(gaps[:, shapes]), axis=1).round(9)]
    keys += [negative[:, shapes].sum(axis=1), negative.sum(axis=1), *np.abs(options.T[shapes])]
    return int(np.lexsort(keys[::-1])[0])
