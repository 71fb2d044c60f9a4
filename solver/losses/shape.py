"""What a method needs to know of a loss's graph before it can choose how to descend it."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from ..base.arrays import EPSILON, Matrix, Vector
from ..data.block import Block
from ..data.medians import middle

F = TypeVar("F", bound=Callable[..., Any])
Derivatives: TypeAlias = Callable[[Block, Vector], tuple[Vector, Vector]]
ValueAndDerivatives: TypeAlias = Callable[[Block, Matrix], tuple[Matrix, Matrix, Matrix]]

PROBED_ROWS = 24
MOST_REMEMBERED = 32
ROUNDING = 64 * EPSILON  # The share of a value that the few operations of an expression may round away.
DENT = 1e-7  # A chord that passes a cost by less than this share may only have lost digits.
ORDINARY = 1e6  # Numbers within this factor of 1 are reached by the ladder of probes in either unit.
_LADDER = np.geomspace(1e-14, 1e14, 300)


class Shape(NamedTuple):
    """`straight` is piecewise linear. `rough` has steps, or kinks that no row's `Kinks` describe.

    A `saturating` loss is smooth and levels off, so that where it seems flat it has only run out of digits.
    """

    convex: bool = True
    straight: bool = False
    rough: bool = False
    saturating: bool = False


class Kinks(NamedTuple):
    """At `eta` = `places[k, i]`, row i's slope rises by `jumps[k, i]`. A jump of 0 marks no kink.

    Slopes within `widths[i]` of a kink cannot be trusted to belong to one side.
    """

    places: Matrix
    jumps: Matrix
    widths: Vector

    def clear(self, eta: Vector) -> Vector:
        """The same, with each row that is on a kink moved to its left side."""
        clear = eta
        for places in self.places if self.widths.any() else ():
            clear = np.where(np.abs(eta - places) < self.widths, places - self.widths, clear)
        return clear


def remembered(method: F) -> F:
    """Keeps what a loss found out about a sample, as a path of penalties asks the same hundreds of times."""

    @wraps(method)
    def recall(loss: Any, sample: Block, *arguments: Any, **options: Any) -> Any:
        facts = [getattr(argument, "count", argument) for argument in (*arguments, *options.values())]
        arrays = sample.y, sample.index, sample.w, *(column.values for column in sample.columns.values())
        key = method.__name__, *facts, *(array is not None and hash(array.tobytes()) for array in arrays)
        known = vars(loss).setdefault("_known", {})
        if len(known) > MOST_REMEMBERED:
            known.clear()
        return known.get(key) or known.setdefault(key, method(loss, sample, *arguments, **options))

    return cast(F, recall)


def spread_of(values: Vector) -> float:
    """A typical distance from the median that is never zero."""
    distances = np.abs(values - middle(values))
    distances = distances[distances > 0]
    return middle(distances) if len(distances) else abs(float(values[0])) or 1.0


def probes(sample: Block, count: int = PROBED_ROWS) -> tuple[Block, Matrix]:
    """A few rows that span the response and the loss's columns, and for each a rising series of `eta`.

    The series closes in on y and on 0 from both sides, in units of y and of 1.
    """
    keys = [sample.y, *(column.values for column in sample.columns.values() if column.values.ndim == 1)]
    ranks = np.linspace(0, len(sample) - 1, max(2, count // len(keys))).astype(int)
    block = sample.take(np.unique([np.argsort(key, kind="stable")[ranks] for key in keys]))
    unit = spread_of(sample.y)
    ladder = _LADDER * unit if 1 / ORDINARY < unit < ORDINARY else np.concatenate([_LADDER * unit, _LADDER])
    both = np.concatenate([-ladder, ladder])[:, None]
    return block, np.sort(np.concatenate([block.y + both, np.zeros(len(block)) + both]), axis=0)


def probe_shape(sample: Block, expansion: ValueAndDerivatives, of_residuals: bool) -> Shape:
    """A function is convex if each chord is steeper than the tangent before it, and less steep than the next."""
    alike = of_residuals and not sample.columns  # Every row then has the same graph, moved along.
    block, eta = probes(sample, 3 if alike else PROBED_ROWS)
    with np.errstate(all="ignore"):
        value, slope, _ = expansion(block, eta)
        run, rise = np.diff(eta, axis=0), np.diff(value, axis=0)
        # An expression may lose digits near its minimum, in proportion to its values further out.
        near = np.abs(eta - block.y) <= max(spread_of(sample.y), 1.0)
        nearby = np.minimum(np.abs(value).max(axis=0, where=near & np.isfinite(value), initial=0.0), ORDINARY)
        rounding = ROUNDING * (np.abs(value) + np.abs(slope) * (np.abs(eta) + np.abs(block.y)) + nearby)
        allowed = rounding[1:] + rounding[:-1] + DENT * np.abs(rise)
        dented = (rise < slope[:-1] * run - allowed) | (rise > slope[1:] * run + allowed)
    return Shape(convex=not dented.any(), saturating=bool((slope[[0, -1]] == 0).any()))
