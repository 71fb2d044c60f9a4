"""Models of classes: how each class's chance varies with a column, and whether those chances come true."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from regressd.solver.base.arrays import Matrix, Vector
from regressd.solver.base.errors import InvalidRequest
from regressd.solver.data.table import Column, Table, spell
from regressd.solver.losses.binary import Binomial
from regressd.solver.losses.classes import ClassLoss
from regressd.solver.model.classes import ClassModel, classes_of
from regressd.solver.model.uncertainty import critical_values

from . import canvas, marks
from .canvas import COLOURS, GREY, MARKERS, MOST_PANELS, STYLES
from .labels import label, labels
from .scene import Scene

MOST_CLASSES, MOST_LEVELS = len(STYLES), 30
BINS, LEAST_IN_BIN = 10, 20
HELD = "Other columns are at their median or commonest level"


def class_names(scene: Scene) -> list[str]:
    """Of two classes, only the positive one is drawn."""
    if not isinstance(scene.loss, ClassLoss):
        return [scene.response]
    return labels(map(spell, classes_of(scene.single.model.design)), 24)


def inputs_of(scene: Scene) -> list[str]:
    """The inputs that can be laid along an axis: numbers first, and then categories of a few levels."""
    names = [name for name, kind in scene.single.model.inputs.items() if kind != "matrix"]
    numbers = [name for name in names if not scene.is_category(name)]
    return numbers + [n for n in names if n not in numbers and len(scene.levels(n)[1].values) <= MOST_LEVELS]


def _require_chances(scene: Scene, plot: str) -> None:
    if not (scene.loss.classes or isinstance(scene.loss, Binomial)):
        detail = f"The plot {plot!r} is for chances: the logistic, binomial, multinomial and ordinal losses."
        raise InvalidRequest(detail, field="plot")


def _require_few(count: int) -> None:
    if count > MOST_CLASSES:
        detail = f"A plot can tell {MOST_CLASSES} classes apart, and this response has {count:,}. Merge some."
        raise InvalidRequest(detail, field="plot")


def draw_probabilities(scene: Scene) -> Figure:
    _require_chances(scene, "probabilities")
    members = scene.members(MOST_PANELS)
    first, styles = next(iter(members.values())), _styles(members.values())
    model, choices = first.single.model, inputs_of(first)
    if (name := scene.along(choices) or next(iter(choices), None)) is None:
        detail = f"Chances are drawn along a number or a category of up to {MOST_LEVELS} levels. Add one."
        raise InvalidRequest(detail, field="formula")
    scale = f"Probability of each {scene.response}" if isinstance(model, ClassModel) else scene.response
    figure, panels = canvas.axes_for_groups(list(members), name, scale)
    is_category, places, legend = first.is_category(name), dict[str, int](), dict[str, Any]()
    for axes, member in zip(panels, members.values(), strict=True):
        if is_category:
            varied = member.levels(name)[1]
            x = np.array(
                [places.setdefault(spell(varied.label(v)), len(places)) for v in varied.values.tolist()], float
            )
        else:
            canvas.use_logs(axes, scene.spec, x=(column := member.column(name), name))
            varied = Column(column.kind, x := scene.grid(column.values))
        curves = _chances(member, {other: member.typical(other, len(x)) for other in model.inputs} | {name: varied})
        canvas.use_logs(axes, scene.spec, y=(np.array(curves)[:, 0], "a chance"))
        named = dict(zip(class_names(member), curves, strict=True))
        legend |= draw_series(scene, axes, x, named, joined=not is_category, styles=styles)
    for axes in panels:
        if not scene.spec.log_y:
            axes.set_ylim(0, min(axes.get_ylim()[1], 1.02))
        if is_category:
            axes.set_xticks(range(len(places)), texts := labels(places, 18))
            if len(texts) * max(map(len, texts)) > 55 / min(len(panels), 2):
                axes.tick_params(axis="x", labelrotation=45, labelrotation_mode="xtick")
        elif varied.kind == "date":
            canvas.use_dates(axes.xaxis)
    canvas.add_legend(figure, [(key, text) for text, key in legend.items()])
    canvas.set_heading(figure, scene.title, HELD * (len(model.inputs) > 1))
    return figure


def _styles(members: Iterable[Scene]) -> list[str]:
    """All the classes, so that each keeps its colour in a group that lacks another."""
    _require_few(len(names := list(dict.fromkeys(name for member in members for name in class_names(member)))))
    return names


def _chances(scene: Scene, columns: Mapping[str, Column]) -> list[Matrix]:
    """For each class, its chance in each row and the ends of its interval."""
    model, count = scene.single.model, len(next(iter(columns.values())).values)
    found = scene.predict(columns, with_band=not isinstance(model, ClassModel) or scene.options.interval is not None)
    if not isinstance(model, ClassModel):
        return [marks.with_ends(found)]
    curves = [np.vstack([values, np.full((2, count), np.nan)]) for values in found.more["probabilities"].values()]
    if model.uncertainty is not None:
        block = model.rows(Table.of(columns), model.reading(response=False, lenient=True)).whole()
        for k, curve in enumerate(curves):
            curve[1:, block.index] = list(model.limits(block, np.full(len(block), k), scene.options.level).values())
    return curves


def draw_series(
    scene: Scene, axes: Axes, x: Vector, curves: Mapping[str, Matrix], joined: bool = True, styles: Sequence[str] = ()
) -> dict[str, Any]:
    """Each curve has estimates and the ends of their intervals. They are lines in bands, or else dots with bars.

    `styles` has the names that take each style in turn. Returns the legend's keys by their texts.
    """
    _require_few(len(styles := styles or list(curves)))
    legend: dict[str, Any] = {}
    for name, curve in curves.items():
        k = styles.index(name)
        if joined:
            legend[name] = marks.draw_curve(axes, x, curve, *STYLES[k])
        else:
            legend[name] = _draw_dots(axes, x + 0.5 * ((k + 0.5) / len(styles) - 0.5), curve, k)
    if any(np.isfinite(curve[1:]).any() for curve in curves.values()):
        legend[scene.interval_name] = marks.interval_key(joined)
    return legend


def _draw_dots(axes: Axes, x: Vector, values: Matrix, k: int, line: str = "") -> Any:
    colour, fill = COLOURS[k % len(COLOURS)], "full" if k < len(COLOURS) else "none"
    axes.vlines(x, values[1], values[2], colors=colour, linewidths=1.2, gid="intervals")
    style = MARKERS[k % len(MARKERS)] + line
    return axes.plot(x, values[0], style, color=colour, fillstyle=fill, linewidth=1, gid="estimates", zorder=3)[0]


def draw_calibration(scene: Scene) -> Figure:
    _require_chances(scene, "calibration")
    # Two classes have one chance, which all the groups can share a picture of.
    members = scene.members(MOST_PANELS) if isinstance(scene.loss, ClassLoss) else {"": scene}
    styles, has_intervals = _styles(members.values()), not (isinstance(scene.loss, Binomial) and scene.loss.quasi)
    figure, panels = canvas.axes_for_groups(list(members), "Predicted probability", "Share observed", 5.2)
    keys: dict[str, Any] = {}
    for axes, member in zip(panels, members.values(), strict=True):
        for name, (predicted, shares) in zip(class_names(member), _binned(member), strict=True):
            shares[1:] *= 1 if has_intervals else np.nan
            keys[name] = _draw_dots(axes, predicted, shares, styles.index(name), "-")
    legend = [(key, label(name, 30)) for name, key in keys.items()]
    top = min(1.0, max(axes.get_xlim()[1], axes.get_ylim()[1]))
    for axes in panels:
        (diagonal,) = axes.plot([0, top], [0, top], "--", color=GREY, linewidth=1)
        axes.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * top))
    legend += [(diagonal, "Perfect calibration")] + [(marks.interval_key(False), scene.interval_name)] * has_intervals
    canvas.add_legend(figure, legend)
    canvas.set_heading(figure, "Calibration", "In the rows fitted, grouped by their predicted probability")
    return figure


def _binned(scene: Scene) -> Iterator[tuple[Vector, Matrix]]:
    """For each class, the mean chance in each bin, and the share observed there with the ends of its interval."""
    loss, trials = scene.loss, np.ones(len(scene.index))
    if isinstance(loss, ClassLoss):
        codes, found = np.concatenate(scene.rows.collect(lambda block: block.y)), scene.reply["probabilities"]
        pairs = [(found[spell(each)][scene.index], codes == k) for k, each in enumerate(classes_of(scene.design))]
    else:
        pairs = [(scene.points.predicted, scene.points.observed)]
    if isinstance(loss, Binomial) and loss.columns:
        trials = np.sum([scene.column(name).values for name in loss.columns], axis=0)
    weights = scene.weights * trials
    # Whole weights count trials, as they do in the fit. Others only say how much each observation matters.
    sizes = scene.counts * trials if (scene.weights % 1).any() else weights
    for chances, outcomes in pairs:
        bins = marks.bins_of(chances, sizes, int(np.clip(sizes.sum() // LEAST_IN_BIN, 2, BINS)))
        totals = np.bincount(bins, weights)
        predicted, shares = (np.bincount(bins, weights * values) / totals for values in (chances, outcomes))
        effective = totals**2 / np.bincount(bins, weights**2 / sizes)  # Kish's number of observations.
        yield predicted, np.vstack([shares, _wilson(shares.clip(0, 1), effective, scene.options.level)])


def _wilson(shares: Vector, counts: Vector, level: float) -> Matrix:
    """Wilson's (1927) score interval for a proportion."""
    excess = critical_values(level, np.inf) ** 2 / counts
    half = np.sqrt(excess * shares * (1 - shares) + excess**2 / 4)
    return np.asarray((shares + excess / 2 + np.array([-half, half])) / (1 + excess))
