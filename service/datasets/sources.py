"""The table that a request names: posted with it, or stored."""

from regressd.solver.data.table import Source

from ..schemas.declared import TableRequest
from ..storage.store import Store


def open_source(spec: TableRequest, store: Store) -> Source:
    if spec.data is not None:
        return spec.data
    from .operations import open_partitioned  # A command that stores nothing loads no database code.

    return open_partitioned(store, spec.dataset_ids).simplest()
