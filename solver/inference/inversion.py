"""Inverse prediction, or calibration: the input at which a model of one input meets a reading.

The errors are the delta method's, as in Greenwell and Schubert Kabban (2014), "investr: An R package for inverse
estimation".
"""

from collections.abc import Callable, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np

from ..base.arrays import Vector
from ..base.errors import InvalidRequest, Notice, TooLarge, UnknownColumn, listing, shorten
from ..data.frames import as_source
from ..expression.nodes import Name
from ..losses.joint import JointLoss
from ..model.model import Model
from ..model.request import InversionOptions
from ..model.scorer import Scorer
from ..model.tables import estimates_of, wald_columns

MOST_READINGS = 5_000
CELLS = 1_000  # The range is searched for crossings in this many equal steps, and as many equal ratios.
LEAST_DOSE = 1e-12  # Of the largest: where the ratios start if the range starts at 0.
HALVINGS = 52  # Of a cell, which leaves no digit to find.
SLOPE_STEP = 1e-3  # Of a cell.
JUMP = 1e-3  # Of a cell's rise. A curve that still misses the reading by more has leapt over it.


def invert(model: Scorer, y: Sequence[float], **options: Any) -> dict[str, Any]:
    """Each of `y` is the mean of `replicates` new readings, on the scale of the model's predictions."""
    if len(y) > MOST_READINGS:
        raise TooLarge(f"y has {len(y):,} readings, above the limit of {MOST_READINGS:,}.", field="y")
    replicates, level = astuple(InversionOptions(**options))
    model, name = _single(model)
    readings = np.array(y, float)

    def curve(x: Vector) -> Vector:
        return model.predict({name: x}, lenient=True).predictions

    low, high = model.profile("y", "inverse prediction").ranges[name]
    x, slopes, crossings = _roots(curve, readings, low, high)
    errors, df = np.full(len(x), np.nan), np.full(len(x), np.inf)
    warnings = _notices(model, name, readings, crossings, f"between {low:g} and {high:g}")
    if model.uncertainty is None:
        warnings.append(Notice("no_std_errors", "The model has no standard errors, so neither have these estimates."))
    elif (met := crossings == 1).any():
        errors[met], df[met] = _errors(model, name, x[met], readings[met], replicates)
    with np.errstate(all="ignore"):
        columns = wald_columns(x, errors / np.abs(slopes), df, level)
    rows = estimates_of([f"{name} at {value:g}" for value in readings], columns)
    return {"estimates": [row.to_dict() for row in rows], "level": level, "warnings": [w.to_dict() for w in warnings]}


def _single(model: Scorer) -> tuple[Model, str]:
    if not isinstance(model, Model):
        raise InvalidRequest("A model fitted with by has a curve for each group. Fit the one group, with subset.")
    if isinstance(model.loss, JointLoss):
        raise InvalidRequest(f"The {model.loss.kind} loss predicts no single response that could be inverted.")
    if list(model.inputs.values()) != ["number"] or model.series is not None:
        inputs = listing(model.needs) or "no column"
        raise InvalidRequest(f"Only a model of one numeric input can be inverted, and this predicts from {inputs}.")
    if (name := next(iter(model.inputs))) not in model.profile("y", "inverse prediction").ranges:
        raise InvalidRequest(f"The model uses {shorten(name)!r} as a category or a cycle, which cannot be inverted.")
    return model, name


def _roots(curve: Callable[[Vector], Vector], y: Vector, low: float, high: float) -> tuple[Vector, Vector, Vector]:
    """Where the curve meets each of `y`, if it does so once; its slope there; and how often it does."""
    grid = np.linspace(low, high, CELLS + 1)
    if low >= 0 and high > 0:  # Doses and concentrations often span decades.
        grid = np.union1d(grid, np.geomspace(low or high * LEAST_DOSE, high, CELLS)[1:-1])
    heights = curve(grid)
    sides = np.sign(heights[None, :] - y[:, None]).astype(np.float32)
    met = sides == 0
    met[:, :-1] |= sides[:, :-1] * sides[:, 1:] < 0
    cell = np.minimum(met.argmax(axis=1), len(grid) - 2)
    left, right, rise = grid[cell], grid[cell + 1], heights[cell + 1] - heights[cell]
    step = SLOPE_STEP * (right - left)
    for _ in range(HALVINGS):
        middle = (left + right) / 2
        is_short = (curve(middle) - y) * rise < 0
        left, right = np.where(is_short, middle, left), np.where(is_short, right, middle)
    crossings = met.sum(axis=1)
    crossings[(crossings == 1) & ~(np.abs(curve(left) - y) <= JUMP * np.abs(rise))] = 0
    slopes = (curve(left + step) - curve(left - step)) / (2 * step)
    return np.where(crossings == 1, left, np.nan), slopes, crossings


def _errors(model: Model, name: str, x: Vector, y: Vector, replicates: int) -> tuple[Vector, Vector]:
    """The standard error of a reading less the curve at `x`, and its degrees of freedom."""
    response, link = model.design.outline.response, model.loss.link_function
    source = as_source({name: x} | ({response.name: y} if isinstance(response, Name) else {}))
    block = model.rows(model.prepared(source, response=False), model.reading(response=False)).whole()
    errors, df, sigma = model.spread(block)
    errors = errors * np.abs(link.mu_eta(model.eta(block)))
    if sigma is None:
        if replicates != 1:
            detail = f"Under the {model.loss.kind} loss, y is a mean that is known exactly, so it has no replicates."
            raise InvalidRequest(detail, field="replicates")
        return errors, np.broadcast_to(df, len(x))
    try:
        weights = model.precision.of(model.with_weights(source).head()) if model.precision.fields else 1.0
    except UnknownColumn:
        ((text, field),) = model.precision.fields.items()
        detail = f"A new reading's {field} cannot be known from {shorten(text)!r}. Write it in terms of {name}"
        raise InvalidRequest(f"{detail} or the response, such as 1 / {name}^2, and save the fit again.") from None
    return np.hypot(errors, sigma / np.sqrt(weights * replicates)), np.broadcast_to(df, len(x))


def _notices(model: Model, name: str, y: Vector, crossings: Vector, span: str) -> list[Notice]:
    notices = []
    for chosen, code, how in ((crossings == 0, "never_met", "nowhere"), (crossings > 1, "met_twice", "more than once")):
        if chosen.any():
            values = listing(f"{value:g}" for value in y[chosen]).replace("'", "")
            notices.append(Notice(code, f"With {name} {span}, as in training, the model meets {values} {how}."))
    if model.transform is not None:
        detail = f"y is taken as {shorten(str(model.design.outline.response))}, the scale of the predictions."
        notices.append(Notice("transformed_response", detail))
    if model.uncertainty is not None and model.uncertainty.sigma is None and model.design.classes is None:
        detail = f"Under the {model.loss.kind} loss, the errors are the curve's alone, without a reading's own noise."
        notices.append(Notice("no_reading_error", detail))
    return notices
