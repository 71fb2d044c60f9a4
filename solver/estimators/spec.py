"""Everything that a fit request says apart from its data, checked as far as it can be without the data."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, get_args

from ..base.errors import InvalidRequest, listing
from ..base.options import build, build_option, require_choice
from ..base.run import require_within
from ..design.weighting import Weighting
from ..expression.parser import parse_formula
from ..expression.spellings import counted_outcomes
from ..losses import loss_of
from ..losses.binary import Binomial, Logistic
from ..losses.loss import Loss
from ..losses.squared import Squared
from ..model.request import PredictionOptions
from ..optimize.penalties.penalty import PENALTIES, Penalty
from .request import ERROR_SPELLINGS, Bounds, ErrorKind, Extra, FitOptions, Method, StdErrors

_CHOICES = {"method": get_args(Method), "missing": ("drop", "error"), "interval_method": ("wald", "profile")}
_LISTS = ("parameters", "shared", "cluster", "tests", "margins", "include", "by")


@dataclass(frozen=True, kw_only=True)
class FitSpec(FitOptions):
    """The options with their shorthands spelled out. `given` names those that differ from their defaults."""

    formula: str = "y ~ ."
    loss: Loss = field(default_factory=Squared)
    penalty: Penalty | None = None
    std_errors: StdErrors | None = None

    @classmethod
    def of(cls, **options: Any) -> "FitSpec":
        """From options shaped as in a JSON request. None means the default."""
        given = {name: value for name, value in options.items() if value is not None}
        for name, convert in (("loss", loss_of), ("penalty", _penalty_of), ("std_errors", _std_errors_of)):
            if name in given:
                given[name] = convert(given[name])
        for name in given.keys() & _LISTS:
            given[name] = [given[name]] if isinstance(given[name], str) else () if given[name] is False else given[name]
        spec = build(cls, given)
        if counts := counted_outcomes(parse_formula(spec.formula).response):
            return replace(spec, loss=_with_trials(given.get("loss"), str(counts[1])))
        return spec

    @cached_property
    def given(self) -> list[str]:
        """Each part of `include` stands for itself."""
        named = [name for name, default in _DEFAULTS.items() if getattr(self, name) != default and name != "include"]
        return [*(name for name in named if getattr(self, name) not in ([], ())), *self.include]

    @cached_property
    def weighting(self) -> Weighting:
        return Weighting(self.weights, self.sigma, self.frequency, self.subset)

    @property
    def error_kind(self) -> ErrorKind | None:
        return None if self.std_errors is None else self.std_errors.kind

    @property
    def prediction_options(self) -> dict[str, Any]:
        return {option.name: getattr(self, option.name) for option in fields(PredictionOptions)}

    @property
    def label_columns(self) -> dict[str, str]:
        """The columns that only tell rows apart, each with the field that names it."""
        named = {"validate": self.validate, "penalty": self.penalty and self.penalty.folds, "panel": self.panel}
        columns = {name: field for field, name in named.items() if isinstance(name, str)}
        return dict.fromkeys(self.by, "by") | dict.fromkeys(self.cluster, "cluster") | columns

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_formula(self.formula)
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) is not None:
                require_choice(name, value, choices)
        for extra in self.include:
            require_choice("include", extra, get_args(Extra))
        check_bounds(self.bounds)
        for name in ("parameters", "shared", "cluster", "by"):
            if len(set(names := getattr(self, name))) < len(names):
                raise InvalidRequest(f"{name} repeats a name: {listing(names)}.", field=name)
        for name, detail in self._clashes():
            raise InvalidRequest(detail, field=name)
        if self.resamples is not None:
            require_within("max_resamples", self.resamples, "The number of resamples")
        require_within("max_cluster_columns", len(self.cluster), "The number of columns to cluster on")
        for name, folds in (("validate", self.validate), ("penalty", self.penalty and self.penalty.folds)):
            if isinstance(folds, int):
                if folds < 2:
                    raise InvalidRequest(f"Cross-validation needs 2 folds or more, got {folds}.", field=name)
                require_within("max_folds", folds, "The number of folds")

    def _clashes(self) -> Iterator[tuple[str, str]]:
        """Each field that is at odds with another, and what to say."""
        kind, lags = self.error_kind, self.std_errors.lags if self.std_errors else None
        if self.start and not self.parameters:
            yield "start", "start is for a curve. List its parameters too, or leave it out."
        if "path" in self.include and not self.penalty:
            yield "include", "Only a penalised fit has a path. Add a penalty."
        if self.at and self.means is None:
            yield "at", "at gives the values of the column that means names. Set means."
        if not all(map(math.isfinite, self.at)):
            yield "at", "at must hold finite numbers."
        if self.seed < 0:
            yield "seed", "seed must not be negative."
        if self.resamples is not None and (kind != "bootstrap" or self.resamples < 2):
            yield "resamples", 'resamples needs std_errors "bootstrap", and 2 or more.'
        if self.sigma and self.weights:
            yield "sigma", "Give either sigma or weights: sigma sets the weights to 1/sigma^2."
        if self.sigma and not isinstance(self.loss, Squared):
            yield (
                "sigma",
                "sigma states normal measurement errors, so it needs the squared loss. Use weights with another.",
            )
        if self.interval_method == "profile" and (self.cluster or kind not in (None, "classical")):
            yield (
                "interval_method",
                "A profile rests on the likelihood, so it goes with neither robust nor bootstrap standard errors.",
            )
        if self.panel and not self.time:
            yield "panel", "panel names series in time, so it needs time too."
        if lags is not None and (kind != "hac" or lags < 0):
            yield "std_errors", 'lags is a count, for the kind "hac" only.'
        if kind == "hac" and not self.time:
            yield "std_errors", '"hac" errors need time, the column that orders the rows.'
        if kind == "hac" and self.cluster:
            yield "cluster", 'Give either cluster or "hac" errors. For several series, set panel.'
        if kind == "hac" and self.frequency:
            yield "frequency", '"hac" errors need one row for each time, so no frequency.'
        if len(self.cluster) > 1 and kind in ("hc2", "hc3", "bootstrap"):
            yield "cluster", f'std_errors "{kind}" takes one column to cluster on. Several go with "hc0" or "hc1".'


_DEFAULTS = vars(FitOptions()) | {"loss": Squared()}


def _with_trials(loss: Loss | None, trials: str) -> Loss:
    """For a response of successes and failures."""
    if isinstance(loss, Logistic) and loss.positive is None:
        loss = Binomial(link=loss.link)
    if not isinstance(loss, Binomial) or loss.trials not in (None, trials):
        detail = 'cbind(successes, failures) needs the loss "binomial" or "quasibinomial", and gives it its trials.'
        raise InvalidRequest(f"{detail} A fit has one response.", field="loss")
    return replace(loss, trials=trials)


def _penalty_of(given: Penalty | str | Mapping[str, Any]) -> Penalty:
    return given if isinstance(given, Penalty) else build_option("penalty", given, PENALTIES)


def _std_errors_of(given: StdErrors | str | Mapping[str, Any]) -> StdErrors:
    if isinstance(given, StdErrors):
        return given
    parts: dict[str, Any] = dict(given) if isinstance(given, Mapping) else {"kind": given}
    parts["kind"] = ERROR_SPELLINGS.get(str(parts.get("kind")), parts.get("kind", ""))
    return build_option("std_errors", parts, dict.fromkeys(get_args(ErrorKind), StdErrors))


def limits_of(pair: Sequence[float | None]) -> tuple[float, float]:
    low, high = pair
    return -math.inf if low is None else float(low), math.inf if high is None else float(high)


def check_bounds(bounds: Bounds) -> None:
    for name, pair in bounds.items():
        low, high = limits_of(pair) if len(pair) == 2 else (math.nan, math.nan)
        if not (low <= high and low < math.inf and high > -math.inf):
            detail = f"The bounds of {name!r} must be [low, high] with low at most high, not {list(pair)}."
            raise InvalidRequest(detail, field="bounds")
