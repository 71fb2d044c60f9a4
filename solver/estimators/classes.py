"""What the estimators of several classes share."""

import math
from functools import partial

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
from .fit import Deviance, Fit, Influence, Whitened, whitened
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
        whiten = partial(_levered, fit.model, fit.root, power) if power else partial(whitened, of, fit.root)
        return Influence(fit.rows, fit.root, whiten, math.inf, fit.solution.rank, coded=fit.coded_scores(of, fit.root))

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


def _levered(model: ClassModel, root: Matrix, power: float, block: Block) -> Whitened:
    """Scores that are already divided by a `power` of 1 less the leverage, which for several classes is a matrix.

    Lesaffre and Albert (1989), "Multiple-group logistic regression diagnostics".
    """
    count, own = len(classes_of(model.design)), block.y.astype(np.intp)
    require_memory(CORES * len(block) * count * (3 * count + 2 * len(root)), "the rows' leverages")
    logs, slopes = zip(*(model.log_chance(block, np.full(len(block), k)) for k in range(count)), strict=True)
    roots, rows = np.exp(np.array(logs).T / 2), np.arange(len(block))
    # Each row's expected information is the square of its matrix in `factors`.
    factors = np.stack([each @ root for each in slopes], axis=1)
    scores, factors = -factors[rows, own], factors * roots[:, :, None]
    factors *= np.sqrt(block.per_observation(block.weighted(np.ones(len(block)))))[:, None, None]
    leverages, axes = np.linalg.eigh(factors @ factors.mT)
    if leverages.max() > 1 - math.sqrt(EPSILON):
        after = ' alone determines a coefficient, so hc2 and hc3 are undefined. Use "hc1".'
        raise InvalidRequest(RowText("Row ", block.index[leverages[:, -1].argmax()], after), field="std_errors")
    factors, leverages = axes.mT @ factors, np.maximum(leverages, EPSILON)
    gains = np.expm1(-power * np.log1p(-leverages)) / leverages
    scores += np.einsum("ik,ikj->ij", gains * np.einsum("ikj,ij->ik", factors, scores), factors)
    return Whitened.of_scores(block, scores)._replace(curvatures=np.zeros(len(block)))
