"""Tables of estimates, each with its interval: coefficients, marginal effects and adjusted means."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.figure import Figure

from regressd.solver.base.arrays import Matrix, Vector
from regressd.solver.base.errors import InvalidRequest
from regressd.solver.data.table import spell
from regressd.solver.design.design import INTERCEPT
from regressd.solver.model.summary import figure as spelled
from regressd.solver.model.summary import qualified_term

from . import canvas, chances, marks
from .canvas import GREY
from .labels import label, labels
from .scene import Scene

Row: TypeAlias = Mapping[str, Any]

MOST_TERMS, MOST_MEANS = 40, 60
COMPARABLE = 30  # Past this ratio between terms, the smaller would shrink to a dot on a shared axis.
WIDEST_LOG_RATIO = 50  # Past this, ratios are too vast for a shared axis to show.
FEW_VALUES, MEANS_STEPS = 12, 30
_RATIOS = {"cox": "Hazard ratio", "logit": "Odds ratio", "poisson": "Rate ratio"}


def draw_coefficients(scene: Scene) -> Figure:
    rows, loss, options = _table(scene, "coefficients"), scene.loss, scene.options
    has_ratios, is_shrunk = any("ratio" in row for row in rows), options.penalty and options.penalty.kind != "firth"
    if scene.spec.log_x and not has_ratios:
        detail = "'log_x' shows coefficients as ratios, which only a linear model with a log or logit link has."
        raise InvalidRequest(detail, field="log_x")
    # An intercept is no ratio, and has no column whose spread could give it units.
    slopes = [row for row in rows if row["term"] != INTERCEPT]
    as_ratios = bool(has_ratios and slopes and not is_shrunk) if scene.spec.log_x is None else scene.spec.log_x
    is_standard = bool(is_shrunk and slopes and not (options.parameters or options.by))
    dwarfs_slopes = len(slopes) > 1 and _are_comparable(_values(slopes)) and not _are_comparable(_values(rows))
    if not (rows := slopes if as_ratios or is_standard or dwarfs_slopes else rows):
        raise InvalidRequest("This model has no coefficients to draw. Add a term.", field="formula")
    values, scale = _values(rows), "Estimate"
    if as_ratios:
        scale = _RATIOS.get(loss.kind) or _RATIOS.get(loss.link_function.name, "Ratio of means")
        if "class" in rows[0]:
            firsts = {next(iter(entry["baselines"].values())) for entry in scene.entries.values()}
            scale += f" against {label(spell(*firsts), 24) if len(firsts) == 1 else 'the first class'}"
    if is_standard:
        values *= np.array([scene.spreads[row["term"]] for row in rows])[:, None]
        scale = f"{scale} for one SD of its column" if as_ratios else "Standard units: estimate × its column's SD"
    return _forest(scene, "Coefficients", scale, rows, values, as_ratios=as_ratios, one_scale=is_standard)


def questions_for(scene: Scene) -> dict[str, Any]:
    """What the plot needs of the fit, where the request does not say."""
    plot, options = scene.spec.plot, scene.options
    if plot == "means" and options.means is not None and not options.at:
        return {"at": _values_to_try(scene, options.means)}
    return {"margins": True} if plot == "margins" and not options.margins else {}


def draw_margins(scene: Scene) -> Figure:
    if not (rows := _table(scene, "margins")):
        raise InvalidRequest("This model has no column whose margin could be drawn. Add a term.", field="formula")
    change = "each class's chance" if "class" in rows[0] else scene.response
    return _forest(scene, "Marginal effects", f"Average change in {change}", rows, _values(rows))


def draw_means(scene: Scene) -> Figure:
    if (name := scene.options.means) is None:
        raise InvalidRequest("Set 'means' to the column whose adjusted means to draw.", field="means")
    at = scene.questions.get("at", scene.options.at)
    rows = scene.single.sections["means"] if len(at) > 1 else _table(scene, "means")
    has_classes, values = "class" in rows[0], _values(rows)
    scale = f"Average {'probability' if has_classes else scene.response}"
    if len(at) > 1:
        order = np.argsort(at)
        curves = values.reshape(len(at), -1, 3)[order].transpose(1, 2, 0)
        figure, axes = canvas.new_axes("Adjusted means", name, scale)
        canvas.use_logs(axes, scene.spec, x=(np.array(at), name), y=(values[:, 0], "a mean"))
        names = chances.class_names(scene) if has_classes else ["Average over the rows fitted"]
        legend = chances.draw_series(scene, axes, np.array(at)[order], dict(zip(names, curves, strict=True)))
        canvas.add_legend(figure, [(key, text) for text, key in legend.items()])
        if scene.response_is_date:
            canvas.use_dates(axes.yaxis)
        return figure
    return _forest(scene, "Adjusted means", scale, rows, values, are_effects=False, one_scale=True)


def _values_to_try(scene: Scene, asked: str) -> list[float]:
    """A grid over a number that has too many values to list, in the rows that the request keeps."""
    source, weighting = scene.prepared, scene.options.weighting
    name = source.find(asked)
    if name not in scene.outline.inputs or name in scene.outline.labels or source.head().column(name).kind != "number":
        return []
    parts = source.map(
        lambda table: table.column(name).values[weighting.of(table) > 0 if weighting.fields else slice(None)],
        [name, *weighting.fields],
    )
    values = np.concatenate(list(parts))
    if len(values := np.unique(values[np.isfinite(values)])) <= FEW_VALUES:
        return []
    if scene.spec.log_x:
        canvas.require_positive("log_x", values, name)
    return list(scene.grid(values, MEANS_STEPS).tolist())


def _table(scene: Scene, name: str) -> list[Row]:
    """A table of the reply. With `by`, each row names its `group`, and like rows are neighbours."""
    rows = [
        row | {"group": entry["key"]} if "key" in entry else row
        for entry in scene.entries.values()
        for row in entry[name]
    ]
    places = {key: k for k, key in enumerate(dict.fromkeys((row.get("class"), row["term"]) for row in rows))}
    return sorted(rows, key=lambda row: places[row.get("class"), row["term"]]) if scene.options.by else rows


def _values(rows: Sequence[Row]) -> Matrix:
    return np.array([(row["estimate"], row["lower"], row["upper"]) for row in rows], float)


def _extents(values: Matrix) -> Vector:
    return np.asarray(np.abs(np.where(np.isfinite(values), values, 0)).max(axis=1))


def _are_comparable(values: Matrix) -> bool:
    extents = _extents(values)
    return bool(extents.max() <= COMPARABLE * extents.min(where=extents > 0, initial=np.inf))


def _forest(
    scene: Scene,
    title: str,
    scale: str,
    rows: Sequence[Row],
    values: Matrix,
    *,
    are_effects: bool = True,
    as_ratios: bool = False,
    one_scale: bool = False,
) -> Figure:
    """A line for each row, with its figures beside it. Effects are measured against none, which gets a rule."""
    has_intervals, shown = bool(np.isfinite(values[:, 1:]).any()), np.arange(len(rows))
    note = f"With {scene.interval_name}s" * has_intervals
    if len(rows) > MOST_TERMS and are_effects:
        by_size = one_scale or not has_intervals
        strength = np.abs(values[:, 0] if by_size else [row["statistic"] for row in rows])
        shown = np.sort(np.argsort(-np.nan_to_num(strength), kind="stable")[:MOST_TERMS])
        title += f": the {MOST_TERMS} {'largest' if by_size else 'most significant'} of {len(rows):,}"
    elif len(rows) > MOST_MEANS:
        shown, title = shown[:MOST_MEANS], f"{title}: the first {MOST_MEANS} of {len(rows):,}"
    rows = [rows[k] for k in shown.tolist()]
    values = placed = values[shown]
    extents, shared = _extents(values), one_scale or _are_comparable(values)
    if not (shared := shared and not (as_ratios and extents.max() > WIDEST_LOG_RATIO)):
        terms = np.unique(list(map(qualified_term, rows)), return_inverse=True)[1]
        extents = np.where(terms[:, None] == terms, extents, 0).max(axis=1)  # A term's groups are to be compared.
        placed, note = values / np.where(extents > 0, extents, 1)[:, None], f"{note}. Each has a scale of its own"
    with np.errstate(over="ignore"):
        values, placed = np.exp([values, placed]) if as_ratios else (values, placed)

    figure, axes = canvas.new_axes("", scale, "", max(2.4, 1.5 + 0.3 * len(shown)))
    if as_ratios:
        canvas.use_log(axes.xaxis)
    elif not are_effects:
        canvas.use_logs(axes, scene.spec, x=(values[:, 0], "a mean"))
    if are_effects:
        axes.axvline(none := float(as_ratios), color=GREY, linewidth=1)
        if not shared:
            axes.set(xlim=np.exp([-1.08, 1.08]) if as_ratios else (-1.08, 1.08), xticks=[none])
    marks.draw_estimates(axes, placed, labels(map(_name_of, rows), 36 if scene.options.by else 28))
    beside = axes.secondary_yaxis("right")
    beside.set_yticks(np.arange(len(shown)), [_described(*row) for row in values.tolist()], fontsize=9.5)
    beside.tick_params(length=0)
    beside.spines[:].set_visible(False)
    canvas.set_heading(figure, title, note.removeprefix(". "))
    return figure


def _name_of(row: Row) -> str:
    name = f"{spell(row['class'])}: {row['term']}" if "class" in row else str(row["term"])
    keys = (own if isinstance(own, str) else f"{by} = {spell(own)}" for by, own in row.get("group", {}).items())
    return f"{name} ({', '.join(keys)})" if "group" in row else name


def _described(estimate: float, lower: float, upper: float) -> str:
    if np.isnan(estimate):
        return "not estimable"
    # Enough digits to tell the ends of a narrow interval apart.
    digits = int(np.clip(np.log10(abs(estimate) / (upper - lower)) + 2.5, 3, 9)) if upper > lower and estimate else 3
    ends = ", ".join("open" if np.isnan(end) else spelled(end, digits) for end in (lower, upper))
    interval = "" if np.isnan([lower, upper]).all() else f"  [{ends}]"
    return (spelled(estimate, digits) + interval).replace("-", "−")
