"""The two shapes of row in a result's tables: an estimate and a test. Undefined values are NaN."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..base.arrays import Matrix, Vector
from .uncertainty import critical_values, p_values


class Estimate(NamedTuple):
    """`more` holds what only some models add, such as `ratio` or `class`."""

    term: str
    estimate: float
    std_error: float
    statistic: float
    p_value: float
    lower: float
    upper: float
    more: Mapping[str, Any] = {}

    def to_dict(self) -> dict[str, Any]:
        # Spelled out, as a reply may have a million of these and `_asdict` takes three times as long.
        term, estimate, std_error, statistic, p_value, lower, upper, more = self
        test = {"term": term, "estimate": estimate, "std_error": std_error, "statistic": statistic, "p_value": p_value}
        return {**test, "lower": lower, "upper": upper, **more}

    def adding(self, more: Mapping[str, Any]) -> "Estimate":
        return self._replace(more={**self.more, **more})


ESTIMATE_FIELDS = Estimate._fields[:-1]


def wald_columns(values: Vector, errors: Vector, df: Vector | float, level: float) -> Matrix:
    """An `Estimate`'s six numbers, on the first axis. The arguments may be those of many fits at once."""
    statistics, half = values / np.where(errors > 0, errors, np.nan), critical_values(level, df) * errors
    # Adding 0 turns -0 into 0.
    return np.array([values + 0.0, errors, statistics, p_values(statistics, df), values - half, values + half])


def estimates_of(terms: Sequence[str], columns: Matrix) -> list[Estimate]:
    return list(map(Estimate, terms, *columns.tolist()))


class JointTest(NamedTuple):
    """An F test or, where `df_denominator` is NaN, a chi-square test."""

    term: str
    statistic: float
    df: float
    df_denominator: float
    p_value: float

    @classmethod
    def of(cls, term: str, chi_square: float, df: float, df_denominator: float = math.inf) -> "JointTest":
        """With a finite `df_denominator`, the statistic is `chi_square` over `df`."""
        if math.isinf(df_denominator):
            return cls(term, chi_square, df, math.nan, float(special.chdtrc(df, chi_square)) if df else math.nan)
        statistic = chi_square / df if df else math.nan
        return cls(term, statistic, df, df_denominator, float(special.fdtrc(df, df_denominator, statistic)))

    def to_dict(self) -> dict[str, Any]:
        return self._asdict()
