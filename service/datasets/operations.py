"""Storing, finding, opening and deleting datasets. These functions block."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass

import orjson
from sqlalchemy import bindparam, delete, insert, select
from sqlalchemy.exc import IntegrityError

from regressd.solver.base.errors import Notice, shorten
from regressd.solver.base.run import checkpoint
from regressd.solver.data.table import Table

from ..errors import Conflict, NotFound
from ..storage.errors import StorageUnavailable
from ..storage.paging import Page, Paging
from ..storage.store import Store
from ..storage.tables import datasets, new_id, timestamp
from .joined import join
from .layout import Footer, StoredColumn
from .partitions import Partitioned
from .reader import ColumnFile
from .schemas import Dataset
from .writer import write_columns

_ID = re.compile("ds_[0-9a-f]{32}")
_FIND = select(datasets).where(datasets.c.id == bindparam("id"))


@dataclass(frozen=True)
class DatasetRecord:
    """`kind` names what can open `location`. `description` is JSON with the `columns` and `warnings` of a `Dataset`."""

    id: str
    created_at: str
    kind: str
    location: str
    rows: int
    description: bytes

    def public(self) -> Dataset:
        return Dataset(id=self.id, rows=self.rows, created_at=self.created_at, **orjson.loads(self.description))


def column_file_size(store: Store, dataset_id: str | Sequence[str]) -> int:
    """The size of a dataset's column file, or 0. The file exists only while its row does, so no query is needed."""
    if not isinstance(dataset_id, str) or not _ID.fullmatch(dataset_id):
        return 0
    try:
        return store.dataset_path(dataset_id).stat().st_size
    except FileNotFoundError:
        return 0


def open_partitioned(store: Store, dataset: str | Sequence[str], most_rows: int = sys.maxsize) -> Partitioned:
    """One dataset, or several as one table. Partitions are cut to about `most_rows`."""
    ids = [dataset] if isinstance(dataset, str) else dataset
    return join("+".join(ids), [_open(store, dataset_id, len(ids) == 1, most_rows) for dataset_id in ids])


def _open(store: Store, dataset_id: str, alone: bool, most_rows: int) -> Partitioned:
    checkpoint()
    if not column_file_size(store, dataset_id) and (record := find_dataset(store, dataset_id)).kind == "parquet":
        from .folders.operations import open_folder  # It imports pyarrow, which would slow the server's start.

        return open_folder(store, record, most_rows)
    try:
        file = ColumnFile(store.dataset_path(dataset_id), store.settings.max_mapped_bytes, alone)
        return file.partitioned(dataset_id, most_rows)
    except StorageUnavailable:
        find_dataset(store, dataset_id)  # It may just have been deleted.
        raise


def save_dataset(store: Store, table: Table) -> Dataset:
    with new_dataset(store, [table], ()) as record:
        return add_dataset(store, record)


@contextmanager
def new_dataset(store: Store, tables: Iterable[Table], notices: Iterable[Notice]) -> Iterator[DatasetRecord]:
    """Writes these tables' rows, one table at a time. The file is kept only if its record is stored inside the block.

    `notices` become its warnings. They are read last, so that making the tables can add to them.
    """
    dataset_id = new_id("ds")
    with store.changing_dataset(dataset_id) as path:
        footer = write_columns(tables, path, notices)
        rows = sum(segment.rows for segment in (footer, *footer.more))
        yield DatasetRecord(dataset_id, timestamp(), "columns", path.name, rows, _describe(footer))


def add_dataset(store: Store, record: DatasetRecord) -> Dataset:
    checkpoint()  # A caller who has gone would never learn the id.
    with store.transaction() as connection:
        connection.execute(insert(datasets), asdict(record))
    return record.public()


def _describe(footer: Footer) -> bytes:
    notices, telling = [], dict(footer.values)
    for segment in (footer, *footer.more):
        notices += [*segment.notices, *(notice for reading in segment.values.values() for notice in reading.notices)]
        telling |= {name: it for name, it in segment.values.items() if not (it.array and it.array.empty)}
    columns = [{"name": name, **_describe_column(reading)} for name, reading in telling.items()]
    return orjson.dumps({"columns": columns, "warnings": list(dict.fromkeys(notices))})


def _describe_column(reading: StoredColumn) -> dict[str, object]:
    if reading.failure:
        return {"type": None, "error": reading.failure.error().to_dict()}
    assert reading.array is not None
    return {"type": reading.array.kind}


def find_dataset(store: Store, dataset_id: str) -> DatasetRecord:
    if _ID.fullmatch(dataset_id):
        with store.reading() as connection:
            if row := connection.execute(_FIND, {"id": dataset_id}).first():
                return DatasetRecord(*row)
    raise NotFound(f"There is no dataset {shorten(dataset_id)!r}. GET /v1/datasets lists the ids.", field="dataset")


def list_datasets(store: Store, paging: Paging) -> Page[Dataset]:
    """Newest first."""
    query = select(datasets).order_by(datasets.c.id.desc()).limit(paging.limit + 1)
    if paging.starting_after is not None:
        query = query.where(datasets.c.id < paging.starting_after)
    with store.reading() as connection:
        rows = connection.execute(query).all()
    return Page[Dataset].of([DatasetRecord(*row).public() for row in rows], paging)


def delete_dataset(store: Store, dataset_id: str) -> None:
    record = find_dataset(store, dataset_id)
    try:
        with store.freeing_space(), store.changing_dataset(record.id), store.transaction() as connection:
            connection.execute(delete(datasets).where(datasets.c.id == record.id))
    except IntegrityError:
        raise Conflict(f"A job still needs dataset {record.id!r}. Wait for it, or cancel it.") from None
