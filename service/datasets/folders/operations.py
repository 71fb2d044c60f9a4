"""Registering a folder as a dataset, and opening it again. These functions block."""

import orjson

from regressd.solver.base.errors import Notice, listing, shorten

from ...errors import NotFound
from ...formats import ReadLimits
from ...storage.store import Store
from ...storage.tables import new_id, timestamp
from ..column_types import ColumnType
from ..operations import DatasetRecord, add_dataset
from ..partitions import Partitioned
from ..schemas import Dataset
from .listing import AS_JSON, inner_name, parquet_files
from .places import changed, confine
from .reader import partitions_of
from .survey import survey


def register_folder(store: Store, path: str, limits: ReadLimits) -> Dataset:
    folder = confine(path, store.settings.dataset_roots)
    files, notices = parquet_files(folder)
    if not files:
        raise NotFound(f"There is no file named *.parquet at {shorten(path, 200)!r}.", field="path")
    manifest, column_notices = survey(folder, files, notices, limits, store.settings.max_mapped_bytes)
    columns = [{"name": name, **_describe(column)} for name, column in manifest.columns.items()]
    description = orjson.dumps({"columns": columns, "warnings": [*manifest.notices, *column_notices]})
    location = AS_JSON.dump_json(manifest, exclude_defaults=True).decode()
    rows = sum(file.rows for file in manifest.files)
    return add_dataset(store, DatasetRecord(new_id("ds"), timestamp(), "parquet", location, rows, description))


def _describe(column: ColumnType) -> dict[str, object]:
    return {"type": column.kind} | ({"error": column.failure.error().to_dict()} if column.failure else {})


def open_folder(store: Store, record: DatasetRecord, most_rows: int) -> Partitioned:
    """A dataset is the files that were there at registration, so that the same request gives the same answer."""
    manifest = AS_JSON.validate_json(record.location)
    present = set(parquet_files(confine(manifest.folder, store.settings.dataset_roots))[0])
    for file in manifest.files:
        if file.listed not in present:
            raise changed(file.listed)
    if added := sorted(present.difference(file.listed for file in manifest.files)):
        names = listing(inner_name(manifest.folder, file.path) for file in added)
        detail = f"Left out {names}, added after the dataset was registered. Register the folder again to use all."
        manifest.notices.append(Notice("files_skipped", detail))
    partitions = partitions_of(manifest.files, manifest.columns, store.settings.max_mapped_bytes, most_rows)
    return Partitioned(record.id, list(manifest.columns), partitions, manifest.notices)
