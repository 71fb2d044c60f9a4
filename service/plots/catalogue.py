"""Every kind of plot. A new one is a function of a `Scene`, a line here, and a name in `PlotKind`."""

from collections.abc import Callable

from matplotlib.figure import Figure

from regressd.solver.base.errors import InvalidRequest, listing
from regressd.solver.data.table import Source
from regressd.solver.losses.classes import ClassLoss
from regressd.solver.losses.cox import Cox
from regressd.solver.losses.joint import JointLoss
from regressd.solver.losses.likelihood import Likelihood
from regressd.solver.losses.squared import Squared

from ..schemas.fit import PlotRequest
from ..schemas.options import PlotKind
from . import chances, correlation, estimates, fit, mixed, path, residuals, surface, survival
from .canvas import MOST_PANELS
from .scene import Scene

PLOTS: dict[PlotKind, Callable[[Scene], Figure]] = {
    "fit": fit.draw,
    "residuals": residuals.draw_against_predictions,
    "histogram": residuals.draw_histogram,
    "qq": residuals.draw_quantiles,
    "coefficients": estimates.draw_coefficients,
    "margins": estimates.draw_margins,
    "means": estimates.draw_means,
    "probabilities": chances.draw_probabilities,
    "calibration": chances.draw_calibration,
    "survival": survival.draw,
    "smooths": mixed.draw_smooths,
    "effects": mixed.draw_effects,
    "path": path.draw,
    "correlation": correlation.draw,
    "surface": surface.draw_cost,
}
_ONLY_FOR = {
    "residual_lines": ["fit"],
    "untransform": ["fit"],
    "vary": ["surface"],
    "view": ["surface"],
    "along": ["probabilities", "survival"],
    "log_x": ["fit", "residuals", "coefficients", "means", "probabilities", "survival", "smooths"],
    "log_y": ["fit", "means", "probabilities", "survival"],
}


def draw(spec: PlotRequest, source: Source) -> Figure:
    spec.refuse("predict", "save_as", "times", because="a plot shows the posted rows and stores nothing")
    scene, kind = Scene(spec, source), spec.plot
    # Classes and times to an event have no mean to draw through the data, so they have their own picture of a fit.
    if kind == "fit" and isinstance(scene.loss, JointLoss):
        kind = "survival" if isinstance(scene.loss, Cox) else "probabilities"
    for field, plots in _ONLY_FOR.items():
        if getattr(spec, field) and kind not in plots:
            raise InvalidRequest(f"{field!r} is for {listing(plots)}, not for the plot {kind!r}.", field=field)
    if spec.interval == "prediction" and kind != "fit":
        raise InvalidRequest(f"A prediction interval is for 'fit', not for the plot {kind!r}.", field="interval")
    scene.questions = estimates.questions_for(scene)
    figure = PLOTS[kind](scene)
    for field, scale in (("log_x", figure.axes[0].get_xscale()), ("log_y", figure.axes[0].get_yscale())):
        if getattr(spec, field) and scale != "log":
            detail = f"{field!r} has no meaning in this picture, where that axis lists levels or lies in space."
            raise InvalidRequest(detail, field=field)
    return figure


def suited(scene: Scene) -> dict[PlotKind, str]:
    """The plots that a report on this fit shows, in order, each with its description."""
    reply, loss, is_single = scene.reply, scene.loss, not scene.options.by
    has_mean, has_classes = not isinstance(loss, JointLoss), isinstance(loss, ClassLoss)
    if not (is_single or any("error" not in group for group in reply["groups"])):
        return {}
    is_few = len(scene.entries) <= MOST_PANELS
    members = list(scene.members(MOST_PANELS).values()) if has_classes and is_few else [scene] * (not has_classes)
    few_classes = 0 < len({name for each in members for name in chances.class_names(each)}) <= chances.MOST_CLASSES
    terms, is_plain = len(reply.get("coefficients", ())), has_mean and not loss.classes
    plots: dict[PlotKind, tuple[object, str]] = {
        "fit": (has_mean, "The data and the fitted model"),
        "probabilities": (has_classes and few_classes and chances.inputs_of(members[0]), "The chance of each class"),
        "survival": (isinstance(loss, Cox) and is_few, "The chance of surviving to each time"),
        "smooths": (reply.get("smooths"), "Each smooth with its band and partial residuals"),
        "calibration": (loss.classes and few_classes, "The share observed against the chance predicted"),
        "residuals": (not loss.classes, "Residuals against predictions"),
        "coefficients": (terms > (2 if is_plain else 0), "The coefficients with their intervals"),
        "margins": (reply.get("margins"), "The average marginal effects with their intervals"),
        "means": (reply.get("means") and few_classes, "The adjusted means with their intervals"),
        "effects": (reply.get("random"), "The groups' effects in order"),
        "path": ("path" in reply.get("penalty", {}), "Coefficients and held-out error against lambda"),
        "histogram": (has_mean and not isinstance(loss, Likelihood), "A histogram of the residuals"),
        "qq": (isinstance(loss, Squared), "The residuals' quantiles against the normal distribution's"),
    }
    return {kind: text for kind, (suits, text) in plots.items() if suits}
