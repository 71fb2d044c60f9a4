"""The request fields that are the service's own, declared once for the schemas, the client and the command's flags.

It imports nothing heavy, so that --help stays quick.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from regressd.solver.base.options import option
from regressd.solver.estimators.request import Bounds

PlotKind = Literal[
    "fit",
    "residuals",
    "histogram",
    "qq",
    "coefficients",
    "margins",
    "means",
    "probabilities",
    "calibration",
    "survival",
    "smooths",
    "effects",
    "path",
    "correlation",
    "surface",
]


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    sheet: str | None = option(None, "The sheet to read, where the table is an xlsx file.")
    encoding: str | None = option(None, "The encoding of text files, such as `cp1250` or `gbk`.")


@dataclass(frozen=True, kw_only=True)
class DescribeOptions:
    ddof: int = option(1, "Variances divide by the count less this.")
    missing_codes: Sequence[str | float] | None = option(None, "Further spellings of a gap, such as -9999.")


@dataclass(frozen=True, kw_only=True)
class CompareOptions:
    validate: int | str | None = option(
        None, "A count of folds, or a column. The differences in loss are then out of fold."
    )
    level: float = option(0.95, "The coverage of the differences' intervals.")
    seed: int = option(0, "Fixes every random choice.")


@dataclass(frozen=True, kw_only=True)
class MinimizeOptions:
    start: Mapping[str, float] = option({}, "Starting values, by name.")
    bounds: Bounds = option({}, "The lowest and highest value of a variable. Either end may be open.")
    seed: int = option(0, "Fixes every random choice.")


@dataclass(frozen=True, kw_only=True)
class PlotOptions:
    plot: PlotKind = option("fit", "What to draw.")
    along: str | None = option(None, "For `probabilities` and `survival`: the column that varies.", "COLUMN")
    log_x: bool | None = option(None, "A logarithmic horizontal axis. For `coefficients`, their ratios.")
    log_y: bool | None = option(None, "A logarithmic vertical axis.")
    residual_lines: bool = option(False, "For `fit`: joins each point to its prediction.")
    vary: Mapping[str, Sequence[float] | None] | None = option(
        None, "For `surface`: one or two terms, each with its values or none. A plot's default is the first two."
    )
    view: Literal["contours", "3d"] | None = option(None, "For `surface` over two terms.")
