"""Loaded models, kept in memory so that a prediction does not wait for the database."""

import asyncio
import time
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import orjson

from regressd import solver
from regressd.solver.base.run import Run, running

from ..errors import NotFound
from ..schemas.names import LATEST, Reference
from ..storage.errors import StorageUnavailable
from ..storage.store import Store
from . import operations
from .export import AnyModel

# Another worker's change is seen within this many seconds.
FRESH_FOR = 0.8
# A loaded model waits this long for the database to confirm it, and not at all so soon after a failure.
PATIENCE_SECONDS = 1.0
OUTAGE_SECONDS = 10.0
MOST_REFERENCES = 10_000

Key = tuple[str, int]

_BYTES_PER_TERM = 100
_INDEXED_AT_ONCE = 2**22  # The first prediction indexes the levels, which for a larger model would stall the loop.


@dataclass(frozen=True)
class Loaded:
    """`size` is that of the model's document, in bytes."""

    name: str
    version: int
    model: AnyModel
    size: int

    @property
    def row_size(self) -> int:
        """The bytes that a row reads, without an interval. It looks up one level of a large category."""
        model = self.model.first
        if not model.looks_up_levels or model is not self.model or self.size > _INDEXED_AT_ONCE:
            return self.size
        return _BYTES_PER_TERM * (len(model.design.layout.dense_places) + len(model.inputs))

    @property
    def identity(self) -> dict[str, Any]:
        return {"name": self.name, "version": self.version}


@dataclass
class _Lookup:
    """One question to the database: which version a reference means. `key` is the answer, once it has come."""

    reference: Reference
    asked_at: float
    key: Key | None = None

    def __post_init__(self) -> None:
        name, version, alias = self.reference.name, self.reference.version, self.reference.alias
        self.own = f"{name}@{version or alias or LATEST}"

    def is_outdated(self, changed_at: dict[str, float]) -> bool:
        """Whether this process has changed what the reference means since the question was asked."""
        return changed_at.get(self.own, 0) >= self.asked_at or changed_at.get(self.reference.name, 0) >= self.asked_at


class ModelCache:
    """A version never changes, so only what a reference points to has to be looked up again.

    Concurrent requests share one look-up and one load. All state belongs to the event loop's thread.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._answers: dict[str, _Lookup] = {}
        self._asking: dict[str, tuple[_Lookup, asyncio.Task[Loaded]]] = {}
        self._loading: dict[Key, asyncio.Task[Loaded]] = {}
        self._models: OrderedDict[Key, Loaded] = OrderedDict()
        self._size = 0
        self._outage_until = 0.0
        # A silent database must not hold up the threads that predict.
        self._threads = ThreadPoolExecutor(8, "look-up")

    async def get(self, ref: str) -> Loaded:
        """While the database is away, a reference keeps the meaning that it last had."""
        answer, now = self._answers.get(ref), time.monotonic()
        known = self._models.get(answer.key) if answer and answer.key else None
        if answer is None or known is None or answer.is_outdated(self._store.changed_at):
            return await asyncio.shield(self._ask(ref)[1])
        if now - answer.asked_at < FRESH_FOR / 2:
            return known
        # Asking again before the answer runs out means that steady traffic never waits.
        lookup, task = self._ask(ref)
        if now - answer.asked_at < FRESH_FOR or now < self._outage_until:
            return known
        await asyncio.wait([task], timeout=max(lookup.asked_at + PATIENCE_SECONDS - now, 0))
        if lookup.key is None and not task.done():
            return known
        try:
            return await asyncio.shield(task)
        except StorageUnavailable:
            return known

    def _ask(self, ref: str) -> tuple[_Lookup, asyncio.Task[Loaded]]:
        if ref not in self._asking or self._asking[ref][0].is_outdated(self._store.changed_at):
            lookup = _Lookup(Reference.parse(ref), time.monotonic())
            self._asking[ref] = lookup, asyncio.create_task(self._resolve(ref, lookup))
            # A request may have left before the failure, and the next one meets it for itself.
            self._asking[ref][1].add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._asking[ref]

    async def _resolve(self, ref: str, lookup: _Lookup) -> Loaded:
        loop, reference = asyncio.get_running_loop(), lookup.reference
        try:
            version = await loop.run_in_executor(self._threads, operations.find_version, self._store, reference)
            lookup.key = key = reference.name, version
            self._outage_until = 0
            if key not in self._models and key not in self._loading:
                self._loading[key] = asyncio.create_task(asyncio.to_thread(self._read, key))
                self._loading[key].add_done_callback(lambda _: self._loading.pop(key))
            loaded = self._models.get(key) or await self._loading[key]
        except StorageUnavailable:
            self._outage_until = time.monotonic() + OUTAGE_SECONDS
            raise
        except NotFound:
            self._answers.pop(ref, None)
            raise
        finally:
            if ref in self._asking and self._asking[ref][0] is lookup:
                del self._asking[ref]
        self._keep(key, loaded)
        if len(self._answers) >= MOST_REFERENCES:
            self._answers.clear()
        if ref not in self._answers or self._answers[ref].asked_at <= lookup.asked_at:
            self._answers[ref] = lookup
        return loaded

    def _read(self, key: Key) -> Loaded:
        document = operations.read_export(self._store, Reference(*key)).model
        with running(Run(self._store.settings.limits)):
            return Loaded(*key, solver.load_model(orjson.loads(document)), len(document))

    def _keep(self, key: Key, loaded: Loaded) -> None:
        if key not in self._models:
            self._models[key] = loaded
            self._size += loaded.size
        self._models.move_to_end(key)
        while self._size > self._store.settings.model_cache_bytes and len(self._models) > 1:
            self._size -= self._models.popitem(last=False)[1].size
