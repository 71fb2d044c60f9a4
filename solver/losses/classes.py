"""Several classes, with or without an order. y is a class's place, and `eta` has a column for each class but one."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ..base.arrays import Indices, Matrix, Vector
from ..base.errors import Separation
from ..base.options import require_choice
from ..data.block import Block
from ..design.design import Classes
from .joint import JointLoss
from .likelihood import SEPARATION_REMEDY
from .links import CLOGLOG, LINKS, LOGIT, Link
from .loss import BY_CLASS

FAR = 1e6  # The threshold beyond the first or last class. Infinity would give 0 times infinity.
FAR_FOR_CLOGLOG = 300.0  # The square of its exponential is still finite.


@dataclass(frozen=True)
class ClassLoss(JointLoss):
    strata = BY_CLASS

    @abstractmethod
    def log_chances(self, eta: Matrix) -> Matrix:
        """A row for each class."""

    @abstractmethod
    def log_chance(self, classes: Indices, eta: Matrix) -> tuple[Vector, Matrix]:
        """That of one class in each row, with its derivatives by `eta`."""

    def value(self, block: Block, eta: Matrix) -> Vector:
        return -self.log_chance(block.y.astype(np.intp), eta.reshape(len(block), -1))[0]

    def no_minimum(self, terms: str) -> Separation:
        return Separation(
            f"The classes are separated by {terms}: in some rows or all, a class can be ruled out without error, so "
            f"the estimate is infinite. {SEPARATION_REMEDY} Merging rare classes may help too."
        )


@dataclass(frozen=True)
class Multinomial(ClassLoss):
    """Classes without an order. Each has coefficients for its log odds against the first."""

    kind: Literal["multinomial"] = "multinomial"
    link_function = LOGIT
    classes = Classes(many=True)

    def log_chances(self, eta: Matrix) -> Matrix:
        logits = np.vstack([np.zeros(len(eta)), eta.T])
        logits -= logits.max(axis=0)
        return np.asarray(logits - np.log(np.exp(logits).sum(axis=0)))

    def log_chance(self, classes: Indices, eta: Matrix) -> tuple[Vector, Matrix]:
        logs, own = self.log_chances(eta), (classes, np.arange(len(eta)))
        slopes = -np.exp(logs)
        slopes[own] = -np.expm1(logs[own])
        return logs[own], slopes[1:].T


class Between(NamedTuple):
    """The log of the chance of lying between two ends, its slope by each, and minus its second derivatives."""

    value: Vector
    by_lower: Vector
    by_upper: Vector
    lower_curvature: Vector
    upper_curvature: Vector
    cross_curvature: Vector


@dataclass(frozen=True)
class Ordinal(ClassLoss):
    """Classes in an `order`, from low to high. A positive coefficient favours the higher ones."""

    kind: Literal["ordinal"] = "ordinal"
    link: Literal["logit", "probit", "cloglog"] = "logit"
    order: list[str | bool | int | float] | None = None

    def __post_init__(self) -> None:
        require_choice("link", self.link, ("logit", "probit", "cloglog"))

    @property
    def link_function(self) -> Link:
        return LINKS[self.link]

    @property
    def classes(self) -> Classes:
        return Classes(many=True, order=self.order)

    def between(self, lower: Vector, upper: Vector) -> Between:
        """From the logs of the upper tails, so that a small chance keeps its digits.

        Far to the left those tails round to 1, so there the probit's interval is mirrored.
        """
        link = self.link_function
        if is_mirrored := self.link == "probit" and (mirror := lower + upper < 0).any():
            lower, upper = np.where(mirror, -upper, lower), np.where(mirror, -lower, upper)
        if link is CLOGLOG:
            lower, upper = np.minimum(lower, FAR_FOR_CLOGLOG), np.minimum(upper, FAR_FOR_CLOGLOG)
        (start, a, a2), (end, b, b2) = link.log_complement(lower), link.log_complement(upper)
        inside = -np.expm1(end - start)
        beyond = np.exp(end - start) / inside
        by_lower, by_upper = a / inside, -b * beyond
        curvatures = by_lower * a * beyond - a2 / inside, b2 * beyond - by_upper * b / inside
        if is_mirrored:
            by_lower, by_upper = np.where(mirror, -by_upper, by_lower), np.where(mirror, -by_lower, by_upper)
            curvatures = np.where(mirror, curvatures[1], curvatures[0]), np.where(mirror, *curvatures)
        return Between(start + np.log(inside), by_lower, by_upper, *curvatures, by_lower * by_upper)

    def log_chances(self, eta: Matrix) -> Matrix:
        ends = with_far_ends(eta.T)
        return self.between(ends[:-1], ends[1:]).value

    def log_chance(self, classes: Indices, eta: Matrix) -> tuple[Vector, Matrix]:
        ends, rows = with_far_ends(eta.T), np.arange(len(eta))
        found, slopes = self.between(ends[classes, rows], ends[classes + 1, rows]), np.zeros(ends.shape)
        slopes[classes, rows], slopes[classes + 1, rows] = found.by_lower, found.by_upper
        return found.value, slopes[1:-1].T


def with_far_ends(thresholds: Matrix) -> Matrix:
    """With one more at each end of the first axis."""
    far = np.full((1, *thresholds.shape[1:]), FAR)
    return np.concatenate([-far, np.clip(thresholds, -FAR / 2, FAR / 2), far])
