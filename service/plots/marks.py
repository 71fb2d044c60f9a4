"""What the plots put on their axes: rows, curves in their bands, and estimates with their intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from regressd.solver.base.arrays import Indices, Matrix, Vector
from regressd.solver.model.prediction import Prediction

from .canvas import GREY, POINT

MOST_POINTS = 4_000
DENSITY_CELLS = (200, 140)
_DENSITY = LinearSegmentedColormap.from_list("density", ["#a9cfe8", POINT, "#05233a"])
_NARROWEST_SHARE, _NARROWEST_RANGE = 1e-13, 1e-300  # The least range that doubles can divide into cells.
_SAMPLE = 20_000  # This many rows place the edges of bins well enough.


def interval_key(is_band: bool, colour: str = GREY) -> Patch | Line2D:
    """For a legend."""
    return Patch(color=colour, alpha=0.2, lw=0) if is_band else Line2D([], [], c=colour, ls="", marker="|", ms=11)


def draw_points(
    axes: Axes, x: Vector, y: Vector, colour: str = POINT, marker: str = "o", with_key: bool = True
) -> None:
    """A dot for each row or, where dots would merge into a blot, their density. A small panel has no key."""
    if len(x) <= MOST_POINTS:
        size, opacity = (24, 0.75) if len(x) <= 200 else (13, 0.55) if len(x) <= 1_000 else (6, 0.4)
        size //= 1 if with_key else 2
        axes.scatter(x, y, s=size, c=colour, marker=marker, alpha=opacity, linewidths=0, gid="points", zorder=2)
        return
    (across, columns), (up, rows) = _cells(axes.xaxis, x, DENSITY_CELLS[0]), _cells(axes.yaxis, y, DENSITY_CELLS[1])
    counts = np.bincount(up * DENSITY_CELLS[0] + across, minlength=np.prod(DENSITY_CELLS)).reshape(DENSITY_CELLS[::-1])
    style: dict[str, Any] = {"cmap": _DENSITY, "norm": LogNorm(1, max(counts.max(), 10)), "rasterized": True}
    image = axes.pcolormesh(columns, rows, np.ma.masked_equal(counts, 0), gid="density", zorder=1.5, **style)
    axes.use_sticky_edges = False
    if with_key:
        bar = axes.figure.colorbar(image, ax=axes, label="Rows per cell", format="{x:,.0f}", aspect=30, pad=0.02)
        bar.minorticks_off()


def _cells(axis: Axis, values: Vector, count: int) -> tuple[Indices, Vector]:
    """Each value's cell, and the edges of the cells, which are even on the axis."""
    low, high = extent(scaled := axis.get_transform().transform(values))
    edges = axis.get_transform().inverted().transform(np.linspace(low, high, count + 1))
    return np.minimum(((scaled - low) * (count / (high - low))).astype(np.intp), count - 1), edges


def extent(values: Vector) -> tuple[float, float]:
    """The range of `values`, widened if it is too narrow for doubles to divide into cells."""
    low, high = float(values.min()), float(values.max())
    if high - low > max(_NARROWEST_SHARE * abs(low), _NARROWEST_RANGE):
        return low, high
    return low - (abs(low) or 1) / 2, high + (abs(low) or 1) / 2


def bins_of(values: Vector, weights: Vector, count: int) -> Indices:
    """Each row's, among bins of about equal weight. Equal values share a bin, and none is empty."""
    some, shares = slice(None, None, max(1, len(values) // _SAMPLE)), np.linspace(0, 1, count + 1)[1:-1]
    bins = np.searchsorted(np.quantile(values[some], shares, weights=weights[some], method="inverted_cdf"), values)
    return np.asarray((np.cumsum(np.bincount(bins) > 0) - 1)[bins])


def draw_local_means(axes: Axes, x: Vector, y: Vector, weights: Vector) -> Line2D:
    """The mean of y in bins of x."""
    bins = bins_of(x, weights, int(np.clip(np.sqrt(len(x)) / 2, 1, 30)))
    means = (np.bincount(bins, weights * values) / np.bincount(bins, weights) for values in (x, y))
    outline = withStroke(linewidth=2.6, foreground="white")  # It keeps the line visible over a dark patch of points.
    style: dict[str, Any] = {"markersize": 3, "linewidth": 1.2, "path_effects": [outline], "zorder": 4}
    return axes.plot(*means, "s-", color="black", gid="means", **style)[0]


def with_ends(found: Prediction) -> Matrix:
    """The predictions and the ends of their intervals, which are NaN if there are none."""
    ends = (found.predictions * np.nan if end is None else end for end in (found.lower, found.upper))
    return np.array([found.predictions, *ends])


def draw_curve(axes: Axes, x: Vector, curve: Matrix, colour: str, dashes: str = "-") -> Line2D:
    """`curve` has three rows: the estimates, and the ends of their band."""
    if np.isfinite(curve[1:]).any():
        axes.fill_between(x, curve[1], curve[2], color=colour, alpha=0.16, linewidth=0, gid="band", zorder=1.8)
    return axes.plot(x, curve[0], dashes, color=colour, linewidth=2, gid="fit", zorder=3)[0]


def draw_estimates(axes: Axes, values: Matrix, names: Sequence[str] | None) -> None:
    """From the top down, a dot and a bar for each row of `values`: an estimate, and the ends of its interval.

    An interval that lacks one end runs off the axes on that side.
    """
    places, (estimates, lower, upper) = np.arange(len(values)), values.T
    width, size = (2.0, 6.0) if names else (0.6, 2.0)
    axes.plot(estimates, places, "o", color=POINT, markersize=size, gid="estimates", zorder=3)
    if (is_open := np.isfinite(lower) != np.isfinite(upper)).any():
        axes.update_datalim([(end, 0) for end in (*lower, *upper)])
        left, right = axes.set_xlim(axes.get_xlim())
        lower, upper = np.where(is_open, np.fmax(lower, left), lower), np.where(is_open, np.fmin(upper, right), upper)
    axes.hlines(places, lower, upper, colors=POINT, linewidths=width, alpha=None if names else 0.5, gid="intervals")
    axes.set_yticks(places if names else [], names or [], color="black")
    margin = max(0.5, 0.02 * len(places))
    axes.set_ylim(len(places) - 1 + margin, -margin)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
