"""A penalty bound to a design: what it and the bounds ask of each coefficient.

Throughout this package a *strength* is λ/n, which a fold keeps fixed, and costs are means over rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...base.arrays import Indices, Mask, Vector
from ...base.errors import InvalidRequest
from ...data.narrowing import on_columns
from ...data.rows import Rows
from ...design.training import out_of_range
from ...linalg.moments import Moments
from ..factorisation import ROUNDING_ALLOWANCE, Factor, factorise
from ..regulariser import Regulariser
from ..solution import Redundancy
from .penalty import Penalty


@dataclass(frozen=True)
class Plan:
    """What does not depend on the training rows. `free_intercept` says that there is one, without bounds.

    `factor` is that of the unpenalised terms, if there are any besides the intercept. Those that others of
    them determine are `redundant`, and are held at 0. `redundancy` tells how, unless the fit is on codes.
    """

    names: list[str]
    penalised: Mask
    l1_share: float
    standardize: bool
    lower: Vector
    upper: Vector
    free_intercept: bool
    rounding: Vector
    factor: Factor | None = None
    redundant: Sequence[int] = ()
    redundancy: Redundancy | None = None

    @property
    def is_ridge(self) -> bool:
        """Whether there are neither L1 terms nor bounds, but for those that hold redundant terms at 0."""
        bounded = np.isfinite(self.lower) | np.isfinite(self.upper)
        return self.l1_share == 0 and bounded.sum() == len(self.redundant)

    @property
    def loose(self) -> Mask:
        """The terms that have neither a penalty nor bounds."""
        return np.asarray(~self.penalised & np.isinf(self.lower) & np.isinf(self.upper))

    def without(self, redundant: Indices) -> "Plan":
        lower, upper = self.lower.copy(), self.upper.copy()
        lower[redundant] = upper[redundant] = 0.0
        return replace(self, lower=lower, upper=upper, redundant=redundant.tolist())

    def constant(self, moments: Moments) -> Mask:
        """The columns that vary by no more than rounding, which standardising would blow up."""
        return np.asarray(moments.spreads[:-1] <= ROUNDING_ALLOWANCE * (np.abs(moments.means[:-1]) + self.rounding))

    def idle(self, moments: Moments) -> Mask:
        """The columns that can explain nothing: constant ones beside an intercept, and those that are all 0."""
        idle = self.constant(moments) & (self.free_intercept | (moments.means[:-1] == 0))
        idle[: self.free_intercept] = False
        return np.asarray(idle)

    def sizes(self, moments: Moments) -> Vector:
        """The root mean square of each column, and last of the target: about its mean, if the intercept is free."""
        return np.asarray(np.hypot(moments.spreads, moments.means * (not self.free_intercept)))

    def regulariser(self, moments: Moments) -> Regulariser:
        """The penalty per unit of strength, on the training rows whose `moments` these are."""
        if not (finite := np.isfinite(moments.squares)).all():
            raise out_of_range([name for name, ok in zip([*self.names, "the response"], finite, strict=True) if not ok])
        scales = self.penalised * (moments.spreads[:-1] * ~self.constant(moments) if self.standardize else 1.0)
        regulariser = Regulariser(self.l1_share * scales, (1 - self.l1_share) * scales**2, self.lower, self.upper)
        return regulariser.pinned(self.idle(moments))

    def without_intercept(self, regulariser: Regulariser) -> Regulariser:
        """With a free intercept held at 0, for centred columns."""
        return regulariser.pinned(np.arange(len(self.names)) < self.free_intercept)


def plan_of(
    rows: Rows, names: Sequence[str], penalty: Penalty, excluded: list[int], lower: Vector, upper: Vector
) -> Plan:
    penalised = np.arange(len(names)) >= rows.intercept
    penalised[excluded] = False
    if not penalised.any():
        raise InvalidRequest("The penalty has no term to act on. Exclude fewer, or leave it out.", field="penalty")
    free_intercept = rows.intercept and bool(np.isinf(lower[0]) and np.isinf(upper[0]))
    rounding = np.zeros(len(names)) if rows.rounding is None else rows.rounding
    return Plan(list(names), penalised, penalty.l1_share, penalty.standardize, lower, upper, free_intercept, rounding)


def without_redundant(plan: Plan, rows: Rows) -> Plan:
    loose = np.flatnonzero(plan.loose)
    if len(loose) <= plan.free_intercept:
        return plan
    factor = factorise(on_columns(rows, loose))
    if factor.redundancy is None:
        return replace(plan, factor=factor)
    redundant = loose[factor.redundancy.columns]
    combinations = np.zeros((rows.width, len(redundant)))
    combinations[loose[factor.kept]] = factor.redundancy.combinations
    redundancy = Redundancy(redundant, np.delete(combinations, redundant, axis=0), factor.redundancy.scales)
    return replace(plan.without(redundant), factor=factor, redundancy=redundancy)
