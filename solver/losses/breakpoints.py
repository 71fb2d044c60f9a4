"""Where a written loss passes from one formula to another in each row, and what its slope does there."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..base.arrays import Matrix, Vector
from ..base.run import checkpoint, require_memory
from ..data.block import Block
from .shape import ROUNDING, Derivatives, Kinks, spread_of

LEAST_JUMP = 1e-9  # A smaller share of the values to its two sides is rounding.
_RUNGS = np.concatenate([-np.geomspace(1e12, 1e-12, 13), [0.0], np.geomspace(1e-12, 1e12, 13)])[:, None]


class Switch(NamedTuple):
    """`evaluate` gives an expression that is 0 where the formula changes, and its slope.

    A `straight` one is piecewise linear. A `nested` one has breakpoints of its own, from earlier switches.
    """

    evaluate: Callable[[Block, Matrix], list[Matrix]]
    straight: bool
    nested: bool


def _widths(block: Block, places: Matrix) -> Vector:
    """A distance that is sure to carry eta past the rounding of a breakpoint."""
    sizes = np.abs(block.y) + np.fmax.reduce(np.abs(places), axis=0, initial=0.0)
    return np.asarray(ROUNDING * (sizes + spread_of(block.y[:1_000])))


def breakpoints(switches: Sequence[Switch], block: Block, at_y: bool) -> Matrix:
    """Each row's distinct breakpoints in a column, rising, and padded with NaN. `at_y` adds y itself."""
    places = block.y[None][: int(at_y)]
    with np.errstate(all="ignore"):
        for switch in switches:
            checkpoint()
            require_memory(len(block) * (20 * len(places) + 250 * (not switch.straight)), "the kinks of the loss")
            found = _by_lines(switch, block, places) if switch.straight else _by_bisection(switch, block, places)
            places = _distinct(np.concatenate([places, found]), block)
    return places


def _by_lines(switch: Switch, block: Block, known: Matrix) -> Matrix:
    """Each straight piece is reached from beside an earlier breakpoint, and meets 0 in at most one place."""
    eta = block.y[None]
    if switch.nested:
        aside = 16 * _widths(block, known)
        eta = np.concatenate([eta, known - aside, known + aside])
    for _ in range(2):
        value, slope = switch.evaluate(block, eta)
        eta = eta - value / slope
    value, slope = switch.evaluate(block, eta)
    eta = np.where(np.isfinite(eta), eta, np.nan)
    return np.where(np.abs(value) <= np.abs(slope) * _widths(block, eta), eta, np.nan)


def _by_bisection(switch: Switch, block: Block, known: Matrix) -> Matrix:
    around = [block.y + spread_of(block.y[:1_000]) * _RUNGS, np.zeros(len(block)) + _RUNGS, known]
    grid = np.sort(np.concatenate(around), axis=0)
    signs = np.sign(switch.evaluate(block, grid)[0])
    changes = (signs[:-1] * signs[1:] <= 0) & (signs[:-1] != signs[1:])
    chosen = np.argsort(~changes, axis=0, kind="stable")[: changes.sum(axis=0).max()]
    low, high, sign, real = (np.take_along_axis(part, chosen, 0) for part in (grid, grid[1:], signs, changes))
    for _ in range(64):
        checkpoint()
        middle = (low + high) / 2
        same = np.sign(switch.evaluate(block, middle)[0]) == sign
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    return np.where(real, np.where(sign == 0, low, high), np.nan)


def _distinct(places: Matrix, block: Block) -> Matrix:
    if len(places) > 1:
        places = np.sort(places, axis=0)
        places[1:][np.diff(places, axis=0) <= 2 * _widths(block, places)] = np.nan
        places = np.sort(places, axis=0)
    return places[~np.isnan(places).all(axis=1)]


def kinks_at(places: Matrix, block: Block, derivatives: Derivatives) -> Kinks | None:
    """Those of the breakpoints at which the slope jumps up. None if there is none."""
    widths = _widths(block, places)
    with np.errstate(all="ignore"):
        left, right = derivatives(block, places - widths)[0], derivatives(block, places + widths)[0]
        jumps = right - left
        real = jumps > LEAST_JUMP * (np.abs(left) + np.abs(right))
        # A true jump does not grow with the distance that it is measured over, as a curvature's share does.
        real &= ~(derivatives(block, places + 30 * widths)[0] - derivatives(block, places - 30 * widths)[0] > 2 * jumps)
    real &= np.isfinite(jumps)
    used = real.any(axis=1)
    if not used.any():
        return None
    return Kinks(np.where(np.isnan(places), block.y, places)[used], np.where(real, jumps, 0.0)[used], widths)


def has_steps(
    places: Matrix, block: Block, expansion: Callable[[Block, Matrix], tuple[Matrix, Matrix, Matrix]]
) -> bool:
    """Whether the value itself jumps at a breakpoint."""
    widths = _widths(block, places)
    with np.errstate(all="ignore"):
        (left, left_slope, _), (right, right_slope, _) = (expansion(block, places + side * widths) for side in (-1, 1))
        allowed = 100 * widths * (np.abs(left_slope) + np.abs(right_slope)) + LEAST_JUMP * (
            np.abs(left) + np.abs(right)
        )
        return bool((np.abs(right - left) > allowed).any())
