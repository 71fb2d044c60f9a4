"""A penalty as the caller asks for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from solver.options import build_option

KINDS = ("ridge", "lasso", "elastic_net")


@dataclass(frozen=True)
class Penalty:
    kind: Literal["ridge", "lasso", "elastic_net"]
    lambda_: float | Sequence[float] | None = None
    l1_ratio: float | None = None
    standardize: bool = True
    exclude: Sequence[str] = ()
    folds: int | str = 5
    rule: Literal["min", "1se"] = "min"


def penalty_of(option: Penalty | str | Mapping[str, Any]) -> Penalty:
    return (
        option
        if isinstance(option, Penalty)
        else build_option("penalty", option, dict.fromkeys(KINDS, Penalty))
    )
