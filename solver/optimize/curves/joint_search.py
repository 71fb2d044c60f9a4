"""Where the joint descent starts. With the shared parameters held, each group is a small search of its own.

The shared ones start from a fit to all rows pooled, from some groups' separate fits, and from their mirror images.
A few groups choose among those starts.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from ...base.arrays import Indices, Mask, Vector
from ...base.errors import NotConverged, NotFinite, Notice, RegressdError, Separation, TooFewRows, Unbounded, listing
from ...base.run import require_within
from ...data.block import Block
from ..nonlinear.global_search import SAME_COST
from ..solution import Solution
from .breaks import across_rows
from .descend_squares import MOST_CROSSINGS
from .joint import JointCurve, JointProblem, descend_jointly
from .labelling import SAME_VALUE, mirror_notice
from .solve import CurveProblem, mirrored, solve_curve
from .structure import separable

T = TypeVar("T")

TRIAL_GROUPS, SEPARATE_FITS, MOST_ROUNDS, GAPS_TRIED = 10, 3, 4, 4


class JointFit(NamedTuple):
    """A fit to the `groups` that could be fitted, in that order, and the errors of the others."""

    groups: list[int]
    form: JointCurve
    solution: Solution
    failures: dict[int, RegressdError]
    notices: Sequence[Notice] = ()

    def parameters(self) -> dict[int, Vector]:
        return dict(zip(self.groups, self.solution.coefficients[self.form.places], strict=True))

    def typical(self) -> Vector:
        return np.asarray(np.median(self.solution.coefficients[self.form.places], axis=0))


@dataclass(frozen=True)
class JointSearch:
    """`pooled` poses one curve for all the rows, which `block` holds. `members` has each group's places in that.

    `is_shared` marks parameters, `codes` has each source row's group, and `label` names a group.
    """

    pooled: CurveProblem
    block: Block
    members: Mapping[int, Indices]
    is_shared: Mask
    codes: Indices
    label: Callable[[int], str]
    seed: int

    def best(self, given: Mapping[str, float]) -> JointFit:
        everyone, own = list(self.members), int((~self.is_shared).sum())
        width = len(self.is_shared) + own * (len(everyone) - 1)
        require_within("max_joint_parameters", width, "The number of parameters of all groups together")
        few = sorted(everyone, key=lambda group: -len(self.members[group]))[:TRIAL_GROUPS]
        trials, errors = list[JointFit](), list[RegressdError]()
        for start in self._starts(few, given, errors):
            trials += filter(None, [_attempt(errors, self._from, dict.fromkeys(sorted(few), start))])
        if not trials:
            raise errors[0]
        lowest = min(trials, key=lambda fit: (len(fit.failures), fit.solution.objective))
        fit = next(trial for trial in trials if _ties(trial, lowest))
        roles = self._role_notices(trials[0], fit)
        if len(few) < len(everyone):
            fit = self._from(dict.fromkeys(everyone, fit.typical()) | fit.parameters())
        fit = self._across_rows(self._improved(fit))
        return fit._replace(notices=self._mirror_notices(fit) or roles)

    def _starts(self, few: list[int], given: Mapping[str, float], errors: list[RegressdError]) -> Iterator[Vector]:
        """Parameters for any group to start from."""
        problems, count = [self.pooled, *map(self._alone, few)], 0
        for problem in problems:
            if count <= SEPARATE_FITS and (found := _attempt(errors, solve_curve, problem, given, self.seed)):
                yield found.coefficients
                yield from [] if count else mirrored(problem, found.coefficients, self.seed)
                count += 1
        # The groups may determine together what none does alone.
        if not count and (last := errors[0].facts.get("last_iterate")):
            yield np.array(list(last.values()))

    def _alone(self, group: int) -> CurveProblem:
        return replace(self.pooled, rows=self.pooled.rows.holding(self.block, self.members[group]))

    def _own_fit(self, group: int, start: Vector) -> Solution:
        """The group's best, with the shared parameters held as in `start`."""
        alone = self._alone(group)
        lower, upper = np.where(self.is_shared, start, [alone.lower, alone.upper])
        hints = dict(zip(alone.form.names, start.tolist(), strict=True))
        return solve_curve(replace(alone, lower=lower, upper=upper), hints, self.seed)

    def _from(self, starts: Mapping[int, Vector]) -> JointFit:
        """The joint optimum, from each group's own best at the shared values that the `starts` have in common."""
        found, failures = {}, {}
        for group, start in starts.items():
            errors: list[RegressdError] = []
            if own := _attempt(errors, self._own_fit, group, start):
                found[group] = own.coefficients
            else:
                failures[group] = errors[0]
        if not found:
            raise next(iter(failures.values()))
        return self._descended(found, failures)

    def _descended(self, starts: Mapping[int, Vector], failures: dict[int, RegressdError]) -> JointFit:
        form = self._form(groups := sorted(starts))
        start = form.spread(np.array([starts[group] for group in groups]))
        return JointFit(groups, form, descend_jointly(self._problem(groups, form), start), failures)

    def _problem(self, groups: list[int], form: JointCurve) -> JointProblem:
        pooled, chosen = self.pooled, np.sort(np.concatenate([self.members[group] for group in groups]))
        block = pooled.rows.holding(self.block, chosen).whole()
        return JointProblem(form, block, pooled.loss, form.spread(pooled.lower), form.spread(pooled.upper))

    def _form(self, groups: list[int]) -> JointCurve:
        curve, shared, own = self.pooled.form, np.flatnonzero(self.is_shared), np.flatnonzero(~self.is_shared)
        places = np.empty((len(groups), len(curve.names)), int)
        places[:, shared] = np.arange(len(shared))
        places[:, own] = len(shared) + np.arange(len(groups) * len(own)).reshape(len(groups), len(own))
        names = [curve.names[j] for j in shared] + [f"{curve.names[j]}[{self.label(g)}]" for g in groups for j in own]
        positions = np.full(self.codes.max() + 2, -1)  # The last stands for the rows that have no group.
        positions[groups] = np.arange(len(groups))
        return JointCurve(curve, names, places, positions[np.maximum(self.codes, -1)])

    def _improved(self, fit: JointFit) -> JointFit:
        """At the new shared values, a group may have a lower optimum elsewhere, or one that it lacked before."""
        for _ in range(MOST_ROUNDS):
            known, typical, moved = fit.parameters(), fit.typical(), {}
            for group in self.members:
                own = _attempt([], self._own_fit, group, known.get(group, typical))
                if own and (group not in known or any(notice.code == "start_abandoned" for notice in own.warnings)):
                    moved[group] = own.coefficients
            failures = {group: error for group, error in fit.failures.items() if group not in moved}
            other = _attempt([], self._descended, known | moved, failures) if moved else None
            if other is None or (other.groups == fit.groups and not other.solution.objective < fit.solution.objective):
                break
            fit = other
        return fit

    def _across_rows(self, fit: JointFit) -> JointFit:
        """A shared break may have a minimum in each gap between rows, so the most promising gaps are tried."""
        curve, pooled = separable(self.pooled.form), self.pooled
        for _ in range(MOST_CROSSINGS if curve.kinks else 0):
            typical, form = fit.typical(), fit.form
            moves = curve.to_written(across_rows(curve, pooled.rows, curve.from_written(typical)).T).T - typical
            points = [fit.solution.coefficients + form.spread(move) for move in moves if move[self.is_shared].any()]
            problem = self._problem(fit.groups, form)
            points = [point.clip(problem.lower, problem.upper) for point in points]
            points.sort(key=partial(problem.cost, loss=fit.solution.loss))
            ends = filter(None, (_attempt([], descend_jointly, problem, point) for point in points[:GAPS_TRIED]))
            best = min(ends, key=lambda end: end.objective, default=fit.solution)
            if _ties(fit, other := fit._replace(solution=best)):
                break
            fit = other
        return fit

    def _role_notices(self, first: JointFit, chosen: JointFit) -> list[Notice]:
        """A notice if a mirror image beat the `first` fit, which had the start's signs or else positive ones."""
        group, form = chosen.groups[0], self.pooled.form
        turned = np.flatnonzero(first.typical() * chosen.typical() < 0)
        curve = separable(form)
        shapes = [form.names[j] for j in turned if form.names[j] in curve.names[curve.n_linear :]]
        if not (shapes and mirrored(self._alone(group), chosen.parameters()[group], self.seed)):
            return []
        detail = (
            f"The groups fit best with the sign of {listing(shapes)} reversed, which mirrors the curve: its levels, "
            "such as a top and a bottom, swap roles. Check that the shared ones are those you mean, or bound that sign."
        )
        return [Notice("mirror_image", detail)]

    def _mirror_notices(self, fit: JointFit) -> list[Notice]:
        """A notice if every group has a mirror image, and the images agree on the shared parameters."""
        images = list[Vector]()
        for group, point in fit.parameters().items():
            images += mirrored(self._alone(group), point, self.seed)[:1] or [np.full(len(point), np.nan)]
            if not np.allclose(images[-1][self.is_shared], images[0][self.is_shared], rtol=SAME_VALUE, atol=0.0):
                return []
        return [mirror_notice(fit.form.names, fit.solution.coefficients, fit.form.spread(np.array(images)))]


def _ties(fit: JointFit, lowest: JointFit) -> bool:
    cost, least = fit.solution.objective, lowest.solution.objective
    return len(fit.failures) == len(lowest.failures) and cost <= least + SAME_COST * abs(least)


def _attempt(errors: list[RegressdError], work: Callable[..., T], *arguments: object) -> T | None:
    """None where the data defeats the work, whose error then joins `errors`."""
    try:
        return work(*arguments)
    except (NotConverged, NotFinite, Separation, TooFewRows, Unbounded) as error:
        errors.append(error)
        return None
