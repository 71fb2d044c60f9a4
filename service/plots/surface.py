"""A cost along one coefficient or over two, or a minimised function, with the optimum marked."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from regressd import solver
from regressd.solver.base.arrays import Matrix, Vector
from regressd.solver.base.errors import InvalidRequest
from regressd.solver.estimators.request import Bounds
from regressd.solver.estimators.spec import limits_of
from regressd.solver.expression.evaluate import evaluate
from regressd.solver.expression.parser import parse_expression
from regressd.solver.model.summary import figure as spelled

from . import canvas
from .canvas import MODEL, POINT
from .labels import labels
from .scene import Scene

CONTOURS = 14
_ZERO, _SMALL = 1e-30, 1e-3  # A minimum between these sets the window's scale. One below is 0 but for rounding.
_STAR: dict[str, Any] = {"marker": "*", "ms": 15, "c": MODEL, "mec": "white", "ls": "", "zorder": 9, "gid": "optimum"}


def draw_cost(scene: Scene) -> Figure:
    vary = scene.spec.vary
    if vary is None:
        terms = [row.term for row in scene.single.coefficients if np.isfinite(row.estimate)]
        vary = dict.fromkeys(terms[1:3] if scene.outline.intercept and len(terms) > 2 else terms[:2])
        if not vary:
            raise InvalidRequest("Every term is redundant, so the cost does not vary.", field="formula")
    found = solver.surface(scene.source, vary=vary, **scene.spec.options())
    grids, costs = {name: np.array(values) for name, values in found["axes"].items()}, np.array(found["cost"], float)
    if min(map(len, grids.values())) < 2:
        raise InvalidRequest("A plot needs two or more values for each term, or null for a range.", field="vary")
    if scene.spec.view and len(grids) == 1:
        raise InvalidRequest("'view' is for a surface over two terms.", field="view")
    title = f"Cost of {scene.spec.formula}"
    return _landscape(title, "Cost", grids, costs, found["optimum"], found["minimum"], scene.spec.view == "3d")


def draw_function(expression: str, bounds: Bounds, found: Mapping[str, Any]) -> Figure:
    """`found` is the reply of `solver.minimize`."""
    argmin = found["argmin"]
    if len(argmin) > 2:
        detail = f"A picture shows one or two variables, and this expression has {len(argmin)}. Ask for JSON."
        raise InvalidRequest(detail, field="expression")
    steps = 1500 if len(argmin) == 1 else 200
    grids = {name: _range(at, *limits_of(bounds.get(name, (None, None))), steps) for name, at in argmin.items()}
    mesh = dict(zip(grids, np.meshgrid(*grids.values(), indexing="ij"), strict=True))
    values = evaluate(parse_expression(expression), lambda name: mesh[name.name])
    return _landscape(expression, "Value", grids, values, argmin, found["minimum"])


def _range(at: float, low: float, high: float, steps: int) -> Vector:
    """Between the bounds where there are two, and otherwise a window that reaches past the origin."""
    reach = 1.5 * abs(at) if abs(at) > 1 or _ZERO < abs(at) < _SMALL else 1.5
    if low == high:
        low, high = -np.inf, np.inf
    return np.linspace(*((low, high) if high - low < np.inf else (max(low, at - reach), min(high, at + reach))), steps)


def _landscape(
    title: str,
    height: str,
    grids: Mapping[str, Vector],
    values: Matrix,
    optimum: Mapping[str, float],
    minimum: float,
    in_space: bool = False,
) -> Figure:
    names, orders = list(grids), [np.argsort(grid) for grid in grids.values()]
    axes_values = [grid[order] for grid, order in zip(grids.values(), orders, strict=True)]
    values, at = np.ma.masked_invalid(values[np.ix_(*orders)]), [optimum[name] for name in names]
    if not values.count():
        raise InvalidRequest("The cost is undefined all over that range. Give values nearer the optimum.", field="vary")
    if len(names) == 1:
        figure, axes = canvas.new_axes(title, names[0], height)
        axes.plot(axes_values[0], values, color=POINT, linewidth=2, gid="cost")
        (mark,) = axes.plot(*at, minimum, **_STAR)
        # A wall that rises without end would flatten everything else.
        if (ceiling := minimum + 8 * (np.ma.median(values) - minimum)) > minimum and ceiling < values.max():
            axes.set_ylim(minimum - 0.05 * (ceiling - minimum), ceiling)
    elif in_space:
        figure, space = canvas.new_space(title, names[0], names[1], height)
        mesh = np.meshgrid(*axes_values, indexing="ij")
        space.plot_surface(*mesh, values.filled(np.nan), cmap="viridis", antialiased=False, linewidth=0, gid="cost")
        (mark,) = space.plot(*at, minimum, **_STAR)
    else:
        figure, axes = canvas.new_axes(title, names[0], names[1], height=5.0)
        _contours(axes, height, axes_values, values)
        (mark,) = axes.plot(*at, **_STAR)
    place = ", ".join(f"{text} = {spelled(value, 5)}" for text, value in zip(labels(names, 18), at, strict=True))
    canvas.add_legend(figure, [(mark, f"Minimum {spelled(minimum, 5)} at {place}")])
    return figure


def _contours(axes: Any, height: str, grids: list[Vector], values: Any) -> None:
    # Levels at squared shares of the area give evenly spaced rings about a bowl, whatever its steepness.
    levels = np.unique(np.quantile(values.compressed(), np.linspace(0, 1, CONTOURS + 1) ** 2))
    if len(levels) < 2:
        levels = levels[0] + np.array([-1.0, 1.0]) * max(abs(levels[0]), 1)
    filled = axes.contourf(*grids, values.T, levels, cmap="viridis", norm=BoundaryNorm(levels, 256))
    filled.set_gid("cost")
    axes.grid(False)
    axes.figure.colorbar(
        filled,
        label=height,
        format=FuncFormatter(lambda value, _: canvas.tick_text(value, 0, 30 * (levels[-1] - levels[0]))),
        aspect=30,
        pad=0.02,
    )
