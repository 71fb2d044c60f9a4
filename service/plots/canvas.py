"""The look that all plots share. Each has a figure of its own, and pyplot's global state is never used."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure, FigureBase
from matplotlib.text import Annotation
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from regressd.solver.base.arrays import Vector
from regressd.solver.base.errors import InvalidRequest, shorten
from regressd.solver.base.run import checkpoint
from regressd.solver.data.table import Column

from ..schemas.fit import PlotRequest
from ..web.replies import SVG
from .labels import label, labels

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^DvPX"
POINT, MODEL, GREY, FAINT = COLOURS[0], COLOURS[1], "#5b6470", "#b9c0c9"
STYLES = [(colour, dashes) for dashes in ("-", "--") for colour in COLOURS]

MOST_PANELS = 12
_ZERO_TICK = 1e-9  # A tick within this share of the axis from 0 is 0 but for rounding.

# The first and last days that matplotlib can name.
_FIRST_DAY, _LAST_DAY = date2num(["0001-01-02", "9999-12-30"])

# The warning quotes the user's character, and would carry a column's name into the log.
warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from|Matplotlib currently does not support", UserWarning)

# Set once and never changed. Without parse_math, a column named "$x$" stays text.
matplotlib.rcParams.update(
    {
        "text.parse_math": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "regressd",
        "font.size": 11,
        "axes.titlesize": 12,
        "axes.titleweight": "bold",
        "axes.titlelocation": "left",
        "axes.titlepad": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": GREY,
        "axes.grid": True,
        "axes.axisbelow": True,
        "grid.color": "#e9ecf0",
        "xtick.color": GREY,
        "ytick.color": GREY,
        "figure.constrained_layout.h_pad": 0.1,
        "figure.constrained_layout.w_pad": 0.1,
        "legend.frameon": False,
        "legend.fontsize": 10,
    }
)


def new_figure(height: float = 4.4) -> Figure:
    return Figure(figsize=(6.6, height), dpi=150, layout="constrained")


def _heading(title: str) -> str:
    return label(title.replace("`", ""), 54)


def set_heading(figure: Figure, title: str, note: str = "") -> None:
    """Over the whole figure, for axes that are too narrow or too odd a shape to carry it."""
    lines = _heading(title) + "\n" * bool(note)
    heading = figure.suptitle(lines, x=0.02, ha="left", fontsize=12, fontweight="bold")
    if note:
        figure.add_artist(Annotation(note, (0, 0), xycoords=heading, va="bottom", size=10, color=GREY, in_layout=False))


def new_axes(title: str, x: str, y: str, height: float = 4.4) -> tuple[Figure, Axes]:
    figure = new_figure(height)
    x, y = labels((x, y), 44) if x else (x, label(y))
    axes = figure.add_subplot(title=_heading(title), xlabel=x, ylabel=y)
    use_plain_numbers(axes.xaxis, axes.yaxis)
    return figure, axes


def new_panels(count: int, height: float) -> tuple[Figure, list[Axes]]:
    """Two abreast, in rows of this height."""
    figure = new_figure(0.6 + height * (rows := -(-count // 2)))
    panels = [figure.add_subplot(rows, min(count, 2), k + 1) for k in range(count)]
    for axes in panels:
        axes.xaxis.set_major_locator(MaxNLocator("auto" if count == 1 else 5, steps=[1, 2, 5, 10]))
        use_plain_numbers(axes.xaxis, axes.yaxis)
    return figure, panels


def axes_for_groups(names: Sequence[str], x: str, y: str, height: float = 4.4) -> tuple[Figure, list[Axes]]:
    """A panel for each of the groups, on common axes. A lone group without a name has the whole figure."""
    if not any(names):
        figure, axes = new_axes("", x, y, height)
        return figure, [axes]
    figure, panels = new_panels(len(names), 2.4 + 0.9 * (len(names) < 3))
    for k, (axes, title) in enumerate(zip(panels, labels(names, 26), strict=True)):
        axes.set_title(title, fontsize=11, fontweight="normal")
        axes.set_xlabel(label(x, 30) * (k >= len(panels) - 2))
        axes.sharex(panels[0])
        axes.sharey(panels[0])
    figure.supylabel(label(y, 36), fontsize=11)
    return figure, panels


def new_space(title: str, x: str, y: str, z: str) -> tuple[Figure, Any]:
    """Three-dimensional axes, whose layers are drawn in the order of their `zorder`."""
    figure = new_figure(5.2)
    axes: Any = figure.add_subplot(projection="3d", computed_zorder=False, elev=24, azim=-55)
    set_heading(figure, title)
    axes.set_box_aspect((1.15, 1.15, 0.8), zoom=1.0)
    for axis, text in zip((axes.xaxis, axes.yaxis, axes.zaxis), labels((x, y, z), 30), strict=True):
        axis.set(label_text=text, major_locator=MaxNLocator(4), pane_color="#f7f8fa")
        axis.labelpad = 20 if axis is axes.zaxis else 8
        use_plain_numbers(axis)
    axes.tick_params(labelsize=8.5)
    axes.tick_params(axis="z", pad=7)
    return figure, axes


def use_plain_numbers(*axes: Axis) -> None:
    """Ticks that read as they are, with no offset or power of ten in a corner."""
    for axis in axes:
        axis.set_major_formatter(FuncFormatter(lambda value, _, axis=axis: _tick(value, axis)))


def _tick(value: float, axis: Axis) -> str:
    low, high = axis.get_view_interval()
    return tick_text(value, low, high, value if axis.get_scale() == "log" and high > 2 * low else None)


def tick_text(value: float, low: float, high: float, span: float | None = None) -> str:
    """With as many digits as tell it from its neighbours, which lie within a `span`: by default, `low` to `high`."""
    span = span or abs(high - low) or 1.0
    if abs(value) < _ZERO_TICK * span:
        return "0"
    digits = int(np.clip(np.log10(abs(value) / span) + 5, 3, 16))
    rounded = float(f"{value:.{digits}g}")
    text = f"{rounded:,.15g}" if 1e-4 <= abs(value) < 1e7 else f"{rounded:.{digits}g}"
    if abs(value) >= 1e7:
        text = np.format_float_scientific(rounded, trim="-", exp_digits=1).replace("e+", "e")
    # Years read better without a comma.
    return (text.replace(",", "") if max(abs(low), abs(high)) < 1e4 else text).replace("-", "−")


def require_positive(field: str, values: Vector, name: str) -> None:
    if (least := np.fmin.reduce(values, axis=None, initial=np.inf)) <= 0:
        detail = f"{field!r} needs values above 0, but {shorten(name)} goes down to {least:g}."
        raise InvalidRequest(f"{detail} Leave it out, or leave those rows out with subset.", field=field)


def use_logs(axes: Axes, spec: PlotRequest, **shown: tuple[Vector | Column, str]) -> None:
    """Where the request asks. `x` and `y` give what an axis is to show, and its name. Call this before drawing."""
    for side, (values, name) in shown.items():
        if getattr(spec, field := f"log_{side}"):
            if isinstance(values, Column) and values.kind == "date":
                raise InvalidRequest(f"{field!r} has no meaning for {shorten(name)}, which holds dates.", field=field)
            require_positive(field, values.values if isinstance(values, Column) else values, name)
            use_log(axes.xaxis if side == "x" else axes.yaxis)


class _LogTicks(LogLocator):
    """Powers of ten alone would leave a short axis without ticks."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        decades = np.log10(vmax) - np.log10(vmin)
        if decades < 0.7:
            return MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(vmin, vmax)
        return LogLocator(subs=(1, 2, 5) if decades < 2.2 else (1,), numticks=6).tick_values(vmin, vmax)


def use_log(axis: Axis) -> None:
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    axis.set(major_locator=_LogTicks(), minor_locator=NullLocator())
    use_plain_numbers(axis)


def use_dates(axis: Axis) -> None:
    """matplotlib counts days from 1970-01-01, as tables do. Call this once all is drawn."""
    low, high = np.clip(axis.get_view_interval(), _FIRST_DAY, _LAST_DAY)
    if low == high:
        return
    axis.axes.set(**{f"{axis.axis_name}lim": (low, high)})  # type: ignore[attr-defined]
    locator = AutoDateLocator()
    axis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))


def add_legend(figure: FigureBase, entries: Sequence[tuple[Any, str]]) -> None:
    """Below the axes, where it hides nothing. Naming the entries keeps those that start with an underscore."""
    handles, texts = zip(*entries, strict=True)
    columns = max(1, min(len(entries), 66 // (max(map(len, texts)) + 8)))
    figure.legend(handles, [f" {text}" for text in texts], loc="outside lower center", ncols=columns, handletextpad=0.4)


def render(figure: Figure, media_type: str) -> bytes:
    checkpoint()
    file = io.BytesIO()
    if media_type == SVG:
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    else:
        figure.savefig(file, format="png", metadata={"Software": None})
    return file.getvalue()
