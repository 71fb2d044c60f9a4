"""The error for a cost without a minimum, naming as few terms as are enough to cause it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from solver.arrays import Indices, Vector
from solver.errors import RegressdError, listing
from solver.methods.coordinates import confined
from solver.methods.newton import newton
from solver.methods.objective import Objective

MOST_TRIED = 8


def no_minimum(objective: Objective, direction: Vector, names: Sequence[str], intercept: bool) -> RegressdError:
    limits = objective.restraints
    moves, scales = limits.coefficients(direction), objective.scales
    if limits.basis is not None:
        scales = 1 / np.linalg.norm(limits.basis, axis=1)
    sizes = np.abs(moves) * scales
    ranked = np.argsort(-sizes, kind="stable")[: int((sizes > 1e-6 * sizes.max()).sum())]
    terms = ranked[ranked > 0] if intercept and len(ranked) > 1 else ranked
    if len(terms) > 1 and limits.basis is None and objective.shape.convex:
        fewer = [terms[k : k + 1] for k in range(min(len(terms), MOST_TRIED))]
        fewer += [terms[:count] for count in range(2, min(len(terms), MOST_TRIED))]
        terms = next((chosen for chosen in fewer if _is_enough(objective, chosen)), terms)
    culprits = [names[j] for j in np.sort(terms)]
    error = objective.loss.no_minimum(listing(culprits))
    error.facts |= {"field": "loss", "terms": culprits}
    return error


def _is_enough(objective: Objective, terms: Indices) -> bool:
    chosen = np.union1d(terms, [0] * objective.rows.intercept).astype(int)
    sample = objective.sample
    alone = replace(
        objective,
        rows=confined(objective.rows, chosen, np.zeros(objective.rows.width)).kept(),
        restraints=objective.restraints.of(chosen),
        scales=objective.scales[chosen],
        sample=sample.with_design(sample.x[:, chosen], sample.offset),
    )
    return newton(alone, alone.restraints.clipped(np.zeros(len(chosen)))).endless is not None
