"""Score tests that each term's effect is constant in time, as R's `cox.zph` gives them.

Grambsch and Therneau (1994), "Proportional hazards tests and diagnostics based on weighted residuals". Against each
term stands its product with time, on the scale of 1 less the Kaplan-Meier curve.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..base.arrays import Indices, Vector
from ..base.errors import Notice, listing
from ..data.block import Block
from ..losses.cox import Survival
from ..model.tables import JointTest
from ..optimize.joint.cox import CoxLikelihood
from ..optimize.joint.maximise import Maximum

SINGULAR = 1e-10
SIGNIFICANT = 0.01  # The global p-value below which the fit warns.


def hazard_tests(found: Maximum, spans: Mapping[str, range], mass: float, loss: Survival) -> list[JointTest]:
    """One for each term, and a last one of them all. `mass` is the mean of the weights as they were given."""
    likelihood = found.objective.likelihood
    assert isinstance(likelihood, CoxLikelihood)
    if not len(found.descent.point):
        return []
    sets, hazards = likelihood.sets, likelihood.sets.hazards(likelihood.eta(found.descent.point))
    clock = _kaplan_meier_scale(likelihood.block, loss, sets.times)
    clock -= clock[sets.slot_times].mean()
    powers = [clock[sets.slot_times] ** k for k in range(3)]
    expected = [likelihood.expected(hazards, power) for power in powers]
    plain, cross, square = (likelihood.information(hazards, *pair) for pair in zip(expected, powers, strict=True))
    score = likelihood.terms.transposed_times(sets.event_weights * clock[sets.last] - expected[1])
    # To the coordinates of the design's own columns, each scaled to an information of 1.
    back = np.linalg.inv(found.basis[found.moving[1:] - 1])
    back /= np.sqrt(np.einsum("ji,ji->i", back, plain @ back))
    score, variance = score @ back, back.T @ (square - cross @ np.linalg.solve(plain, cross)) @ back

    def test(term: str, places: Indices) -> JointTest:
        values, axes = np.linalg.eigh(variance[np.ix_(places, places)])
        parts = np.square(score[places] @ axes)[kept := np.abs(values) > SINGULAR] / values[kept]
        return JointTest.of(term, mass * float(parts.sum()) if len(parts) else math.nan, len(parts))

    terms = {term: np.flatnonzero(np.isin(found.moving[1:], span)) for term, span in spans.items()}
    return [*(test(*pair) for pair in terms.items() if len(pair[1])), test("GLOBAL", np.arange(len(score)))]


def _kaplan_meier_scale(block: Block, loss: Survival, times: Vector) -> Vector:
    """The share who have had the event just before each time, over all strata and without weights."""
    pooled = replace(loss, groups=()).risk_sets(replace(block, w=block.counts))
    at_risk = pooled.hazards(np.zeros(len(pooled.order))).totals[pooled.slots[:-1]]
    survival = np.cumprod(1 - np.diff(pooled.slots) / at_risk)
    return np.asarray(1 - np.append(1.0, survival)[pooled.times.searchsorted(times, "right") - 1])


def hazard_notices(tests: Sequence[JointTest]) -> list[Notice]:
    if not (tests and tests[-1].p_value < SIGNIFICANT):
        return []
    ranked = sorted(tests[:-1], key=lambda test: test.p_value)
    terms = listing([test.term for test in ranked if test.p_value < SIGNIFICANT] or [ranked[0].term])
    detail = (
        f"The effect of {terms} changes over time, so each hazard ratio is only an average. Move the term into "
        "strata(), or split the follow-up into periods with Surv(start, stop, event)."
    )
    return [Notice("non_proportional_hazards", detail)]
