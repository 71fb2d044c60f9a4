"""One handle on the database and the data folder."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection, select

from service.storage import database
from service.storage.errors import StorageUnavailable, storage_failures
from service.storage.files import locked
from service.storage.settings import StorageSettings
from service.storage.tables import datasets

RESERVE_BYTES = 2**18


class Store:
    """Opening one creates the folder, migrates the database and clears away what a crash left.

    `model_changes` grows whenever this process commits a change to a model, which tells caches to look again.
    """

    def __init__(self, settings: StorageSettings) -> None:
        self.settings = settings
        self.model_changes = 0
        self._datasets = settings.data_dir.absolute() / "datasets"
        self._pending = settings.data_dir.absolute() / "pending"
        self._reserve = settings.data_dir.absolute() / "reserve"
        for folder in (settings.data_dir, self._datasets, self._pending):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.engine = database.connect(settings)
        # SQLite does not wait for a rival while it turns a new file over to write-ahead logging.
        with locked(settings.data_dir / "start.lock"), self.transaction() as connection:
            database.migrate(connection)
        self._sweep()
        self._fill_reserve()

    def close(self) -> None:
        self.engine.dispose()

    def ping(self) -> None:
        """Raise StorageUnavailable unless the database answers."""
        with self.reading() as connection:
            connection.execute(select(datasets.c.id).limit(1)).all()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with storage_failures(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Everything written inside is on the disk when the block ends, or else none of it is."""
        with self.reading() as connection:
            followers: list[Callable[[], None]] = []
            connection.execution_options(after_commit=followers)
            with connection.begin():
                database.begin_writing(connection)
                yield connection
        for follower in followers:
            follower()

    @staticmethod
    def after_commit(connection: Connection, follower: Callable[[], None]) -> None:
        """Call `follower` once the `transaction` that gave this connection has committed."""
        connection.get_execution_options()["after_commit"].append(follower)

    def count_model_change(self) -> None:
        self.model_changes += 1

    def dataset_path(self, dataset_id: str) -> Path:
        """`dataset_id` is one that the server made, never a caller's text."""
        return self._datasets / dataset_id

    @contextmanager
    def changing_dataset(self, dataset_id: str, *, wait: bool = True) -> Iterator[Path]:
        """Add or remove a dataset's row inside. Its file is then kept only if the row exists.

        A marker, locked meanwhile, lets the next start finish the work after a crash. Files without a marker
        are never touched, so pointing the server at another database destroys nothing.
        """
        marker, path = self._pending / dataset_id, self.dataset_path(dataset_id)
        with storage_failures(), locked(marker, wait=wait):
            try:
                yield path
            finally:
                with suppress(StorageUnavailable):
                    if not self._has_dataset(dataset_id):
                        path.unlink(missing_ok=True)
                    marker.unlink(missing_ok=True)

    @contextmanager
    def scratch_file(self) -> Iterator[Path]:
        """A file on the data folder's disk that is removed afterwards or, after a crash, at the next start."""
        path = self._pending / f"scratch-{secrets.token_hex(8)}"
        with storage_failures(), locked(path):
            try:
                yield path
            finally:
                path.unlink(missing_ok=True)

    @contextmanager
    def freeing_space(self) -> Iterator[None]:
        """A deletion must write to the database first, so some room is held back for it in case the disk fills."""
        self._reserve.unlink(missing_ok=True)
        try:
            yield
        finally:
            self._fill_reserve()

    def _fill_reserve(self) -> None:
        with suppress(OSError), self._reserve.open("ab") as file:
            file.write(bytes(max(RESERVE_BYTES - file.tell(), 0)))

    def _has_dataset(self, dataset_id: str) -> bool:
        with self.reading() as connection:
            return connection.scalar(select(datasets.c.id).where(datasets.c.id == dataset_id)) is not None

    def _sweep(self) -> None:
        for marker in self._pending.iterdir():
            with suppress(BlockingIOError), self.changing_dataset(marker.name, wait=False):
                pass
