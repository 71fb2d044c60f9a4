"""A Cox model's cumulative hazard in each stratum, with its uncertainty, as in R's `survfit`.

The variance is that of Tsiatis (1981), "A large sample study of Cox's regression model".
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from ..base.arrays import Indices, Matrix, Vector
from ..data.table import Label
from ..losses.risk_sets import Hazards, RiskSets
from .document import numbers_in
from .uncertainty import Uncertainty, critical_values

# The uncertainty is noted again each time the hazard has grown by this share. Up to about 1,000 event times, that
# is at every one. Beyond them it keeps the model small.
KNOT_SPACING = 0.002


class Baseline(NamedTuple):
    """A stratum's cumulative `hazards` for the mean row, as logarithms, at its event `times`.

    `key` has its label in each column of strata, and `end` is where its follow-up ends. At each of the `knots` in
    time, `errors` has the standard error that the logarithm would have under known coefficients, and then minus its
    derivatives by them.
    """

    key: tuple[Label, ...]
    times: Vector
    hazards: Vector
    end: float
    knots: Vector
    errors: Matrix

    def at(self, times: Vector) -> Vector:
        return np.append(-np.inf, self.hazards)[self.times.searchsorted(times, "right")]

    def limits(self, times: Vector, eta: Vector, jacobian: Matrix, uncertainty: Uncertainty, level: float) -> Matrix:
        """The ends of each row's survival to each time, which are symmetric in its logarithm unless one passes 1."""
        places, shares = self.knots.searchsorted(times, "right") - 1, np.zeros((len(eta), len(times)))
        for k in np.flatnonzero(places >= 0):
            own = self.errors[places[k]]
            shares[:, k] = np.hypot(own[0], np.nan_to_num(uncertainty.errors(jacobian - own[1:])))
        half, hazards = critical_values(level, uncertainty.df) * shares, np.exp(self.at(times) + eta[:, None])
        return np.asarray(np.exp(-hazards * np.array([1 + half, np.maximum(1 - half, 0)])))

    def to_dict(self) -> dict[str, Any]:
        """Without the `errors`: they hold running means of the rows at risk, whose differences give rows away."""
        return {"key": list(self.key), "end": self.end, "times": self.times.tolist(), "hazards": self.hazards.tolist()}

    @classmethod
    def from_dict(cls, part: Mapping[str, Any], strata: int) -> "Baseline":
        key, times = tuple(part["key"]), numbers_in(part, "times", -1)
        is_labelled = len(key) == strata and all(isinstance(x, str | int | float) for x in key)
        if not is_labelled or (np.diff(times) <= 0).any():
            raise ValueError("a baseline needs a label for each column of strata, and rising times")
        hazards, end = numbers_in(part, "hazards", len(times)), float(numbers_in(part, "end"))
        return cls(key, times, hazards, end, np.zeros(0), np.zeros((0, 0)))


class SlotErrors(NamedTuple):
    """Each slot's step in the hazard has a variance of its square times its `variances`.

    Its derivatives by the coefficients are minus itself times the mean row at risk. That is its entry in each column of
    `means`, times `change`, plus `shift`.
    """

    variances: Vector
    means: Iterable[Vector]
    change: Matrix
    shift: Vector


def baselines_of(
    keys: Sequence[tuple[Label, ...]], ends: Vector, sets: RiskSets, hazards: Hazards, slots: SlotErrors | None
) -> list[Baseline]:
    """Efron's estimate. Without `slots`, there are no knots."""
    steps = np.log(sets.slot_weights / hazards.totals) - hazards.peaks[np.cumsum(sets.opens_run) - 1][sets.slot_times]
    bounds = sets.strata.searchsorted(np.arange(len(keys) + 1))
    logs = np.concatenate([np.logaddexp.accumulate(steps[a:b]) for a, b in pairwise(sets.slots[bounds].tolist())])
    logs = logs[sets.slots[1:] - 1]
    knots, errors = np.zeros(0, int), np.zeros((0, 0))
    if slots is not None:
        knots, errors = _errors_at_knots(sets, steps, logs, logs[bounds[1:] - 1], slots)
    spans = zip(pairwise(bounds.tolist()), pairwise(knots.searchsorted(bounds).tolist()), strict=True)
    return [
        Baseline(key, sets.times[a:b], logs[a:b], end, sets.times[knots[c:d]], errors[c:d])
        for key, end, ((a, b), (c, d)) in zip(keys, ends.tolist(), spans, strict=True)
    ]


@np.errstate(all="ignore")
def _errors_at_knots(
    sets: RiskSets, steps: Vector, logs: Vector, finals: Vector, slots: SlotErrors
) -> tuple[Indices, Matrix]:
    """`steps`, `logs` and `finals` are logarithms: of each slot's step, and of the sums by each time and stratum."""
    opens = np.append(True, np.diff(sets.strata) != 0)
    closes = np.append(opens[1:], True)
    knots = np.flatnonzero(opens | closes | np.append(True, np.diff(np.floor(logs / KNOT_SPACING)) != 0))
    shares, starts = np.exp(steps - finals[sets.strata][sets.slot_times]), np.append(0, sets.slots[knots[:-1] + 1])
    factors = chain([shares * slots.variances], slots.means)
    sums = np.column_stack([np.add.reduceat(shares * factor, starts) for factor in factors])
    for part in np.split(sums, np.flatnonzero(opens[knots])[1:]):
        np.cumsum(part, axis=0, out=part)
    sums[:, 0] **= 0.5
    sums /= np.exp(logs - finals[sets.strata])[knots, None]
    sums[~np.isfinite(sums)] = 0.0  # The hazard underflowed, so that survival is 1.
    return knots, np.column_stack([sums[:, 0], sums[:, 1:] @ slots.change + slots.shift])
