"""Fitting, for routes and jobs alike. These functions block, and run under the caller's `Run`."""

from typing import TYPE_CHECKING, Any

import orjson

from regressd import solver
from regressd.solver.base.run import checkpoint
from regressd.solver.data.table import Source

from ..datasets.sources import open_source
from ..schemas.fit import FitRequest
from ..schemas.names import Reference
from ..storage.store import Store
from ..web.idempotency import IdempotencyKey

if TYPE_CHECKING:
    from ..models.export import AnyResult


def solve(spec: FitRequest, source: Source) -> "AnyResult":
    return solver.fit(source, predict=spec.rows_to_predict, **spec.options())


def conclude(result: "AnyResult", spec: FitRequest, store: Store, key: IdempotencyKey | None = None) -> dict[str, Any]:
    """The reply to a fit, whose model is stored if the request asks."""
    reply = result.to_dict()
    if spec.save_as is not None:
        from ..models.export import Export
        from ..models.operations import save_export

        checkpoint()  # A caller who was told of a time limit must not find a new version.
        reply["model"] = save_export(store, spec.save_as, Export.of(result, spec.dataset), key)
    return reply


def fit(spec: FitRequest, store: Store, key: IdempotencyKey | None = None) -> dict[str, Any]:
    return _replay(spec, store, key) or conclude(solve(spec, open_source(spec, store)), spec, store, key)


def _replay(spec: FitRequest, store: Store, key: IdempotencyKey | None) -> dict[str, Any] | None:
    """The reply that this key had before, unless it has values for each row, which no version stores."""
    if key is None or spec.save_as is None:
        return None
    from regressd.solver.model.result import PER_ROW_SECTIONS

    from ..models.operations import earlier_save, read_export

    saved = earlier_save(store, spec.save_as, key)
    if saved is None or spec.rows_to_predict is not False or set(spec.extras) & {*PER_ROW_SECTIONS, "notable_rows"}:
        return None
    return {**orjson.loads(read_export(store, Reference(**saved)).result), "model": saved}
