"""Fills the report's template. It escapes all text, and the plots go in as images, which cannot run anything."""

import base64
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from regressd.solver.base.errors import Interrupted, RegressdError
from regressd.solver.data.table import Source, Table
from regressd.solver.model.model import Model
from regressd.solver.model.result import FitResult
from regressd.solver.model.summary import facts, tables
from regressd.solver.model.summary.figures import cell

from ..models.reply_table import reply_columns
from ..plots.canvas import render
from ..plots.catalogue import PLOTS, suited
from ..plots.scene import Scene
from ..schemas.fit import FitRequest, PlotRequest
from ..spreadsheet import csv_text
from ..web.replies import SVG
from .equation import date_note, equations

ROW_FIELDS = ("subset", "weights", "frequency", "sigma", "time", "panel")

_templates = Environment(
    loader=PackageLoader(__package__, "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"facts": facts, "tables": tables}


def report(spec: FitRequest, source: Source, conclude: Callable[[Any], dict[str, Any]]) -> str:
    """`conclude` makes the reply of a result, and stores its model if the request asks."""
    spec = spec.diagnosed()
    scene = Scene(PlotRequest.model_construct(spec.model_fields_set, **dict(spec)), source)
    result, asked = scene.result, _predictions(spec, scene)
    plots, undrawn = _plots(scene)
    reply, times = conclude(result), scene.options.times
    return _templates.get_template("report.html").render(
        reply=reply,
        row_settings=_row_settings(scene),
        written=_written(scene),
        warnings=_warnings(reply, asked),
        predictions=asked and tables.prediction_table(asked, times=times),
        all_predictions=asked and _csv(reply_columns(asked)),
        files=_files(reply, scene.options.include),
        as_csv=_records_csv,
        plots=plots,
        undrawn=undrawn,
    )


def _row_settings(scene: Scene) -> list[str]:
    """Which rows were fitted, and how they count. The reply does not repeat these, and a kept report needs them."""
    given = {name: getattr(scene.options, name) for name in ROW_FIELDS}
    return [f"{name.capitalize()}: {cell(value)}" for name, value in given.items() if value]


def _written(scene: Scene) -> dict[int, dict[str, Any]]:
    """The equations of the fit, or of each group that has a section, by its position."""
    result = scene.result
    if isinstance(result, FitResult):
        fits: dict[int, tuple[Mapping[str, Any], Model]] = {0: (scene.reply, result.model)}
    else:
        shown = result.groups if len(result.groups) <= tables.MOST_GROUPS else ()
        # Groups that were fitted in one batch have no model of their own, and share the first one's form.
        fits = {
            k: (group, result.model.models.get(k, result.model.first))
            for k, group in enumerate(shown)
            if "error" not in group
        }
    return {
        k: {"equations": equations(fit, model, scene.response), "notes": date_note(model)}
        for k, (fit, model) in fits.items()
    }


def _predictions(spec: FitRequest, scene: Scene) -> dict[str, Any]:
    """The predictions that the request asks for. The default, every fitted value, would only bury the rest."""
    is_own = not isinstance(spec.predict, Table)
    if not spec.asks_for_predictions:
        return {}
    rows = spec.predict if isinstance(spec.predict, Table) else scene.source
    return scene.result.model.predict(rows, lenient=is_own, **scene.options.prediction_options).to_dict()


def _warnings(*replies: Mapping[str, Any]) -> list[str]:
    return list(dict.fromkeys(warning["detail"] for reply in replies for warning in reply.get("warnings", ())))


def _plots(scene: Scene) -> tuple[dict[str, str], dict[str, str]]:
    """Each image by its description, and the cause of each that cannot be drawn. The fit stands without those."""
    plots, undrawn = {}, {}
    for kind, description in suited(scene).items():
        try:
            plots[description] = _inline(render(PLOTS[kind](scene), SVG), SVG)
        except Interrupted:
            raise
        except RegressdError as error:
            undrawn[description] = error.detail
    return plots, undrawn


def _files(reply: Mapping[str, Any], include: Sequence[str]) -> dict[str, str]:
    """The parts of `include` that are too large to read, as CSV. As in R, the rows' names have no heading."""
    files = {}
    if "residuals" in include:
        files["residuals"] = _csv({"residuals": reply["residuals"]})
    if "covariance" in include and (covariance := reply.get("covariance")):
        terms = covariance["terms"]
        files["covariance"] = _csv({"": terms} | dict(zip(terms, covariance["values"], strict=True)))
    if "path" in include and (path := reply.get("path")):
        columns = zip(*path["coefficients"], strict=True)
        files["path"] = _csv({"": path["lambda"]} | dict(zip(path["terms"], columns, strict=True)))
    return files


def _records_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    names = dict.fromkeys(name for row in rows for name in row)
    return _csv({name: [row.get(name) for row in rows] for name in names})


def _csv(columns: Mapping[str, Sequence[Any]]) -> str:
    return _inline(csv_text(columns).encode(), "text/csv")


def _inline(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
