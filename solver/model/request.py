"""The fields of a request for predictions, declared once. It imports nothing heavy, as the client reads it too."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias, get_args

from ..base.errors import InvalidRequest, shorten
from ..base.options import option, option_hint, require_choice, typed

Interval: TypeAlias = Literal["confidence", "prediction"]
Untransform: TypeAlias = Literal["median", "mean"]
UnknownLevels: TypeAlias = Literal["error", "average"]
Explanation: TypeAlias = Literal["contributions", "drift"]


@dataclass(frozen=True, kw_only=True)
class PredictionOptions:
    """Those that a fit's own predictions take too."""

    interval: Interval | None = option(None, "Adds `lower` and `upper` to the predictions.")
    level: float = option(0.95, "The coverage of every interval.")
    untransform: Untransform | None = option(None, "Predicts y itself where the left side is log(y) or the like.")
    times: Sequence[float] = option((), "For Cox regression: adds each row's `survival` to these times.")

    def __post_init__(self) -> None:
        if self.interval is not None:
            require_choice("interval", self.interval, get_args(Interval))
        if self.untransform is not None:
            require_choice("untransform", self.untransform, get_args(Untransform))
        if not 0 < self.level < 1:
            raise InvalidRequest(f"level must lie between 0 and 1, as 0.95 does; got {self.level}.", field="level")


@dataclass(frozen=True, kw_only=True)
class RowOptions:
    """How a saved model treats new rows, whether it predicts them or is evaluated on them."""

    strict: bool = option(True, "False gives a bad row null and an entry in `row_errors`, and answers the rest.")
    unknown_levels: UnknownLevels = option("error", "`average` gives a new level the training levels' mean effect.")
    keep: Sequence[str] | str = option((), "Columns to send back as written, such as an id.", "COLUMN")
    include: Sequence[Explanation] | Explanation = option((), "Adds `contributions` or `drift`.")

    @classmethod
    def of(cls, **options: Any) -> Self:
        """From options shaped as in a JSON request. None means the default."""
        given = typed(cls, {name: value for name, value in options.items() if value is not None})
        for name in given.keys() & ("keep", "include"):
            given[name] = tuple(dict.fromkeys([given[name]] if isinstance(given[name], str) else given[name]))
        require_choice("unknown_levels", given.get("unknown_levels", "error"), get_args(UnknownLevels))
        for extra in given.get("include", ()):
            require_choice("include", extra, get_args(Explanation))
        for name in given.keys() - cls.__dataclass_fields__.keys():
            hint = option_hint(name, cls.__dataclass_fields__, "options")
            raise InvalidRequest(f"There is no option {shorten(name)!r}. {hint}", field=name)
        return cls(**given)


@dataclass(frozen=True, kw_only=True)
class ScoringOptions(RowOptions, PredictionOptions):
    """All the fields of a request for predictions."""


@dataclass(frozen=True, kw_only=True)
class InversionOptions:
    replicates: int = option(1, "How many readings each is the mean of.")
    level: float = option(0.95, "The coverage of the intervals.")

    def __post_init__(self) -> None:
        PredictionOptions(level=self.level)
        if self.replicates < 1:
            raise InvalidRequest(f"replicates must be 1 or more, got {self.replicates}.", field="replicates")
