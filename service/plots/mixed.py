"""The parts of a model that are not single coefficients: each smooth, and the groups' effects in order."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from regressd.solver.base.arrays import Matrix, Vector
from regressd.solver.base.errors import InvalidRequest
from regressd.solver.data.block import Block, numbers_of
from regressd.solver.data.table import spell
from regressd.solver.design.design import INTERCEPT
from regressd.solver.design.factors import Category, Expansion
from regressd.solver.design.smooths import SmoothTerm
from regressd.solver.estimators.random_effects import effect_table
from regressd.solver.expression.evaluate import evaluate
from regressd.solver.expression.nodes import Name
from regressd.solver.model.absorbed import AbsorbedModel
from regressd.solver.model.mixed import MixedModel
from regressd.solver.model.uncertainty import critical_values

from . import canvas, marks
from .canvas import GREY, MODEL, MOST_PANELS, POINT
from .labels import label, labels
from .scene import STEPS, Scene

MOST_NAMED, MOST_LEVELS = 40, 500
_PANEL_TITLE: dict[str, Any] = {"fontsize": 11, "fontweight": "normal"}


def _shown(count: int, noun: str) -> str:
    return f": the first {MOST_PANELS} of {count:,} {noun}" * (count > MOST_PANELS)


def _scale(scene: Scene) -> str:
    """The name of the linear predictor's scale."""
    link = scene.loss.link_function.name
    return scene.response if link == "identity" else f"{link} {scene.response}"


def draw_smooths(scene: Scene) -> Figure:
    if not isinstance(model := scene.single.model, MixedModel) or not model.smooths:
        raise InvalidRequest("The plot 'smooths' needs a smooth term, as in y ~ s(x).", field="plot")
    smooths, link = list(model.smooths.values())[:MOST_PANELS], model.loss.link_function
    figure, panels = canvas.new_panels(len(smooths), 4.0 if len(smooths) == 1 else 2.7)
    nodes = {f.basis.call: f.node for term in model.design.layout.terms for f in term if isinstance(f, Expansion)}
    edfs = {row["term"]: row["edf"] for row in scene.single.sections["smooths"]}
    portable, hidden = replace(model, training=None), 0  # Its record of the rows cannot travel to partitions.
    for axes, smooth, title in zip(panels, smooths, labels((each.name for each in smooths), 22), strict=True):
        band, node = model.band(smooth.name, STEPS, scene.options.level), nodes[smooth.basis.call]
        name = str(smooth.basis.call.arguments[0]).replace("`", "")
        axes.set_title(f"{title}, edf {edfs[smooth.name]:.3g}", **_PANEL_TITLE)
        axes.set_xlabel(label(name, 30))
        axes.sharey(panels[0])
        canvas.use_logs(axes, scene.spec, x=(band.x, name))
        marks.draw_curve(axes, band.x, np.array(band[1:]), MODEL)
        # A smooth that multiplies a number is a slope, which no row observes.
        if all(isinstance(factor, Category) for factor in smooth.by):
            x = evaluate(node, lambda each: numbers_of(scene.column(each.name), each))
            partial_residuals = np.concatenate(scene.rows.collect(partial(_partial_residuals, portable, smooth)))
            own = np.isfinite(partial_residuals)
            if link.name != "identity":  # Working residuals have long tails, which must not flatten the curve.
                ends = [*np.quantile(partial_residuals[own], [0.05, 0.95]), band.values.min(), band.values.max()]
                is_far = np.abs(partial_residuals - (max(ends) + min(ends)) / 2) > np.ptp(ends)
                own, hidden = own & ~is_far, hidden + int(is_far.sum())
            marks.draw_points(axes, x[own], partial_residuals[own], with_key=len(smooths) == 1)
        if isinstance(node, Name) and model.design.kinds[node.name] == "date":
            canvas.use_dates(axes.xaxis)
    figure.supylabel(label(f"Effect on {_scale(scene)}", 36), fontsize=11)
    keys = (
        Line2D([], [], color=MODEL, lw=2),
        marks.interval_key(True, MODEL),
        Line2D([], [], c=POINT, ls="", marker="."),
    )
    canvas.add_legend(figure, list(zip(keys, ("Smooth", scene.interval_name, "Partial residuals"), strict=True)))
    note = f"Far partial residuals left out: {hidden:,}" * bool(hidden)
    canvas.set_heading(figure, "Smooths" + _shown(len(model.smooths), "curves"), note)
    return figure


def _partial_residuals(model: MixedModel, smooth: SmoothTerm, block: Block) -> Vector:
    """The smooth plus the working residual, or NaN in the rows of another level."""
    link, eta, own = model.loss.link_function, model.eta(block), list(smooth.columns)
    columns = block.x[:, own] + model.design.shift[own]
    with np.errstate(all="ignore"):
        values = columns @ model.coefficients[own] + (block.y - link.linkinv(eta)) / link.mu_eta(eta)
    return np.where(columns.any(axis=1), values, np.nan)


def draw_effects(scene: Scene) -> Figure:
    if not (tables := _effects(scene)):
        detail = "The plot 'effects' needs random effects, as in y ~ x + (1 | g), or absorbed ones, as in y ~ x | g."
        raise InvalidRequest(detail, field="plot")
    shown = dict(list(tables.items())[:MOST_PANELS])
    named = max(len(names) * (len(names) <= MOST_NAMED) for names, _ in shown.values())
    figure, panels = canvas.new_panels(len(shown), max(3.2, 1.0 + 0.18 * named))
    titles = labels(shown, 50 if len(shown) == 1 else 24)
    for axes, title, (term, (names, values)) in zip(panels, titles, shown.items(), strict=True):
        # Even steps through the ranks keep the shape of the whole, and both its ends.
        order = np.argsort(-values[:, 0], kind="stable")
        order = order[np.linspace(0, len(order) - 1, min(len(order), MOST_LEVELS)).round().astype(int)]
        axes.axvline(0, color=GREY, linewidth=1)
        texts = labels((names[k] for k in order), 16) if len(order) <= MOST_NAMED else None
        marks.draw_estimates(axes, values[order], texts)
        axes.tick_params(axis="y", labelsize=9)
        axes.set_title(title, **_PANEL_TITLE)
        is_slope = " | " in term and not term.startswith(INTERCEPT)
        axes.set_xlabel("Slope less the population's" if is_slope else label(f"Effect on {_scale(scene)}", 30))
        axes.set_ylabel("" if texts else f"{len(names):,} levels, in order")
    is_random = isinstance(scene.single.model, MixedModel)
    title = f"{'Random' if is_random else 'Absorbed'} effects" + _shown(len(tables), "terms")
    note = f"With {100 * scene.options.level:g}% intervals, given the fixed terms and variances"
    canvas.set_heading(figure, title, note if is_random else "About the mean of the levels")
    return figure


def _effects(scene: Scene) -> dict[str, tuple[list[str], Matrix]]:
    """For each term, its levels' names, and their effects with the ends of any intervals."""
    model, rows = scene.single.model, defaultdict[str, list[tuple[str, float, float]]](list)
    for row in effect_table(model.random) if isinstance(model, MixedModel) else ():
        rows[f"{row['term']} | {row['group']}"].append((spell(row["level"]), row["estimate"], row["std_error"]))
    reach, tables = critical_values(scene.options.level, np.inf) * np.array([0, -1, 1]), {}
    for title, entries in rows.items():
        names, estimates, errors = zip(*entries, strict=True)
        tables[title] = list(names), np.array(estimates)[:, None] + np.outer(errors, reach)
    if isinstance(model, AbsorbedModel):
        # Only differences between levels are determined, and the fit gives them no errors.
        for grouping, effects in zip(model.groupings, model.level_effects, strict=True):
            names = tuple(":".join(map(spell, key)) for key in zip(*grouping.labels.values(), strict=True))
            centred = effects[: len(grouping)] - effects[: len(grouping)].mean()
            tables[grouping.term] = list(names), centred[:, None] + [0, np.nan, np.nan]
    return tables
