"""Refuses a job that can be seen to be wrong without running it, in the words that its run would use."""

from contextlib import suppress

import numpy as np

from regressd import solver
from regressd.solver.base.errors import TooFewRows
from regressd.solver.data.rows import no_rows
from regressd.solver.data.table import Column, Source, Table
from regressd.solver.estimators.choose import estimator_for
from regressd.solver.model.request import ScoringOptions

from ..models.operations import find_version, load_model
from ..models.schemas import scoring_options
from ..schemas.fit import FitRequest
from ..schemas.names import Reference
from ..storage.store import Store
from .schemas import ScoringRequest


def check(spec: FitRequest, source: Source) -> None:
    """Checks a fit's fields and columns, and the cells of a posted table. A dataset may be too large to read."""
    empty = Table(source.names, 0, lambda _: Column("number", np.empty(0)))
    with suppress(TooFewRows):  # A fit checks all that it can before it asks for a row.
        solver.fit(empty, predict=spec.rows_to_predict is not False, **spec.options())
    estimator = estimator_for(solver.FitSpec.of(**spec.options()))
    outline = estimator.outline(source := estimator.prepared(source))
    if not source.n_rows:
        raise no_rows()
    if spec.data is not None and isinstance(source, Table):
        for name in outline.used:
            (source.labels if name in outline.labels else source.column)(name)
    if isinstance(spec.predict, Table) and spec.predict.n_rows:
        for name in outline.inputs:
            spec.predict.resolve(name, "predict")


def pinned_version(spec: ScoringRequest, source: Source, store: Store) -> int:
    """The version that the request's model now has, which must be able to serve it."""
    version = find_version(store, reference := Reference.parse(spec.model))
    model, options = load_model(store, Reference(reference.name, version)), ScoringOptions.of(**scoring_options(spec))
    model.check(options)
    model.check_knowledge(options)
    if not source.n_rows:
        raise no_rows()
    for field, names in (("data", model.needs), ("keep", options.keep)):
        for name in names:
            source.resolve(name, field)
    return version
