"""What the estimators of several classes share."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
from scipy import special

from ..base.arrays import EPSILON, Matrix
from ..base.errors import InvalidRequest, RowText
from ..base.run import require_memory
from ..base.threads import CORES
from ..data.block import Block
from ..data.passes import block_height
from ..data.table import Source
from ..model.classes import ClassModel, classes_of
from ..model.metrics import Metrics
from ..optimize.joint.classes import class_weights
from ..optimize.joint.maximise import maximise
from .fit import CodedScores, Deviance, Fit, Influence, Whitened, whitened
from .joint import Joint
from .problem import Problem

WORKING_COPIES = 16  # Of a number for each class and row, in the blocks that are being worked on.


class ClassFit(Joint):
    def pose(self, source: Source) -> Problem:
        rows, count = (problem := super().pose(source)).rows, len(classes_of(problem.design))
        at_once = min(rows.most_rows, CORES * 4 * block_height(rows.dense_width))
        require_memory(WORKING_COPIES * count * at_once, f"the chances of {count:,} classes")
        return problem

    def influence(self, fit: Fit) -> Influence | None:
        assert isinstance(fit.model, ClassModel)
        # A cluster's leverage needs all its rows at once, so it is not given.
        power = 0.0 if self.spec.cluster else {"hc2": 0.5, "hc3": 1.0}.get(str(self.spec.error_kind), 0.0)
        if not fit.has_theory:
            return None
        of = partial(_scores, fit.model)
        if power:
            of = partial(_levered, fit.model, fit.root, fit.coded_scores(of, fit.root), power)
        whiten, coded = partial(whitened, of, fit.root), fit.coded_scores(of, fit.root)
        return Influence(fit.rows, fit.root, whiten, math.inf, fit.solution.rank, coded=coded)

    def metrics(self, fit: Fit) -> Metrics:
        return self.likelihood_metrics(fit, fit.model.metrics(fit.rows, fit.model.eta), self._null(fit), fit.n)

    def _null(self, fit: Fit) -> Deviance:
        """That of the intercepts or thresholds, with any offset."""
        design, rows = fit.problem.design, fit.problem.rows
        weights = class_weights(fit.rows, count := len(classes_of(design)))
        if not design.intercept:
            return Deviance(2 * weights.sum() * math.log(count), 0)
        if design.offset is None:
            return Deviance(-2 * float(special.xlogy(weights, weights / weights.sum()).sum()), count - 1)
        found = maximise(self.joint_model(fit.problem), rows, without=range(1, rows.width))
        return Deviance(2 * rows.mass * found.descent.cost, count - 1)


def _scores(model: ClassModel, block: Block) -> Whitened:
    return Whitened.of_scores(block, -model.log_chance(block, block.y.astype(np.intp))[1])


def _levered(model: ClassModel, root: Matrix, coded: CodedScores | None, power: float, block: Block) -> Whitened:
    """Scores that are already divided by a `power` of 1 less the leverage, which for several classes is a matrix.

    Lesaffre and Albert (1989), "Multiple-group logistic regression diagnostics".
    """
    count, own = len(classes_of(model.design)), block.y.astype(np.intp)
    width = len(root) if coded is None else count * block.dense.shape[1]
    require_memory(CORES * len(block) * count * (3 * count + 2 * width), "the rows' leverages")
    logs, slopes = zip(*(model.log_chance(block, np.full(len(block), k)) for k in range(count)), strict=True)
    # Each row's expected information is the sum of the squares of its `slopes` times its `roots`.
    weights = block.per_observation(block.weighted(np.ones(len(block))))
    roots, products = np.exp(np.array(logs).T / 2) * np.sqrt(weights)[:, None], _products(slopes, root, coded)
    leverages, axes = np.linalg.eigh(products * roots[:, :, None] * roots[:, None])
    if leverages.max() > 1 - math.sqrt(EPSILON):
        after = ' alone determines a coefficient, so hc2 and hc3 are undefined. Use "hc1".'
        raise InvalidRequest(RowText("Row ", block.index[leverages[:, -1].argmax()], after), field="std_errors")
    leverages = np.maximum(leverages, EPSILON)
    gains = np.expm1(-power * np.log1p(-leverages)) / leverages
    along = np.einsum("ikj,ik->ij", axes, roots * products[np.arange(len(block)), own])
    shares = np.eye(count)[own] + roots * np.einsum("ikj,ij->ik", axes, gains * along)
    scores = reduce(add, (each * -share[:, None] for each, share in zip(slopes, shares.T, strict=True)))
    return Whitened.of_scores(block, scores)._replace(curvatures=np.zeros(len(block)))


def _products(slopes: Sequence[Any], root: Matrix, coded: CodedScores | None) -> Matrix:
    """Each row's matrix of the products of its whitened `slopes`. On codes, they follow from the lengths of sums."""
    if coded is None:
        columns = np.stack([each @ root for each in slopes], axis=1)
        return np.asarray(columns @ columns.mT)
    sums = np.array([[coded.lengths(a + b) for a in slopes] for b in slopes]).T
    squares = sums.diagonal(axis1=1, axis2=2) / 4
    return np.asarray((sums - squares[:, None] - squares[:, :, None]) / 2)
