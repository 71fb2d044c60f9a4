"""Saving, finding, aliasing and deleting versions of models. These functions block."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import orjson
from sqlalchemy import Connection, Row, delete, func, insert, select, update
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import IntegrityError

from regressd import solver
from regressd.solver.base.errors import InvalidRequest, listing, suggestion

from ..errors import Conflict, NotFound
from ..schemas.names import LATEST, VERSION, Reference, check_alias
from ..storage.paging import Page, Paging
from ..storage.store import Store, announce
from ..storage.tables import keyed_saves, timestamp
from ..storage.tables import model_aliases as aliases
from ..storage.tables import model_names as names
from ..storage.tables import model_versions as versions
from ..web.idempotency import IdempotencyKey
from .export import AnyModel, Export
from .schemas import ModelEntry, Version

_HEADING = (versions.c.name, versions.c.version, versions.c.created_at, versions.c.summary)


def save_export(store: Store, name: str, export: Export, key: IdempotencyKey | None = None) -> dict[str, Any]:
    """The next version of `name`, or the version that an earlier request with this key saved."""
    if earlier := earlier_save(store, name, key):
        return earlier
    try:
        with store.transaction() as connection:
            saved = add_version(connection, name, export)
            if key is not None:
                connection.execute(insert(keyed_saves).values(**saved, idempotency_key=key.hashed, digest=key.digest))
    except IntegrityError:  # A twin request has saved since the look above.
        if earlier := earlier_save(store, name, key):
            return earlier
        raise
    return saved


def earlier_save(store: Store, name: str, key: IdempotencyKey | None) -> dict[str, Any] | None:
    """The version that this key has saved, if any. A key that came with another request is refused."""
    if key is None:
        return None
    with store.reading() as connection:
        row = connection.execute(select(keyed_saves).where(keyed_saves.c.idempotency_key == key.hashed)).first()
    if row is None:
        return None
    if (row.name, row.digest) != (name, key.digest):
        raise Conflict(
            f"This Idempotency-Key saved {row.name}@{row.version} from another request. "
            "Use a new key for a new request."
        )
    key.replayed = True
    return {"name": row.name, "version": row.version}


def add_version(connection: Connection, name: str, export: Export) -> dict[str, Any]:
    """`connection` is that of `Store.transaction`."""
    # One statement takes the number and locks the name, so concurrent saves get one each, in order.
    dialect = postgresql if connection.dialect.name == "postgresql" else sqlite
    next_number = (
        dialect.insert(names)
        .values(name=name, last_version=1)
        .on_conflict_do_update(index_elements=["name"], set_={"last_version": names.c.last_version + 1})
        .returning(names.c.last_version)
    )
    saved = {"name": name, "version": connection.scalar(next_number)}
    connection.execute(insert(versions).values(**saved, created_at=timestamp(), **asdict(export)))
    announce(connection, "model_saved", f"{name}@{LATEST}", model=name, version=saved["version"])
    return saved


def find_version(store: Store, reference: Reference) -> int:
    with store.reading() as connection:
        return int(_find(connection, reference).version)


def read_export(store: Store, reference: Reference) -> Export:
    with store.reading() as connection:
        row = _find(connection, reference, versions.c.summary, versions.c.model, versions.c.result)
    return Export(row.summary, row.model, row.result)


def load_model(store: Store, reference: Reference) -> AnyModel:
    return solver.load_model(orjson.loads(read_export(store, reference).model))


def read_result(store: Store, reference: Reference) -> dict[str, Any]:
    with store.reading() as connection:
        row = _find(connection, reference, versions.c.created_at, versions.c.summary, versions.c.result)
        targets = _aliases(connection, reference.name)
    return {
        **orjson.loads(row.result),
        "training": None,
        **orjson.loads(row.summary),
        "model": {"name": reference.name, "version": row.version},
        "created_at": row.created_at,
        "aliases": _pointing_to(row.version, targets),
    }


def list_models(store: Store, paging: Paging) -> Page[ModelEntry]:
    """By name."""
    newest = (
        select(versions.c.name, func.max(versions.c.version).label("version"))
        .where(versions.c.name > (paging.starting_after or ""))
        .group_by(versions.c.name)
        .order_by(versions.c.name)
        .limit(paging.limit + 1)
        .subquery()
    )
    matching = (versions.c.name == newest.c.name) & (versions.c.version == newest.c.version)
    with store.reading() as connection:
        rows = connection.execute(select(*_HEADING).join(newest, matching).order_by(versions.c.name)).all()
        targets = _aliases_by_name(connection, [row.name for row in rows])
    return Page[ModelEntry].of([ModelEntry(**_heading(row), aliases=targets[row.name]) for row in rows], paging)


def list_versions(store: Store, name: str, paging: Paging) -> Page[Version]:
    """Oldest first."""
    after = paging.starting_after or "0"
    if not re.fullmatch(VERSION, after):
        raise InvalidRequest(f"'starting_after' is a version's number, not {after!r}.", field="starting_after")
    query = select(*_HEADING).where(versions.c.name == name, versions.c.version > int(after))
    with store.reading() as connection:
        _find(connection, Reference.of_name(name))
        rows = connection.execute(query.order_by(versions.c.version).limit(paging.limit + 1)).all()
        targets = _aliases(connection, name)
    entries = [Version(**_heading(row), aliases=_pointing_to(row.version, targets)) for row in rows]
    return Page[Version].of(entries, paging)


def version_numbers(store: Store, name: str) -> list[int]:
    with store.reading() as connection:
        return sorted(connection.scalars(select(versions.c.version).where(versions.c.name == name)))


def set_alias(store: Store, name: str, alias: str, version: int) -> None:
    check_alias(alias)
    with store.despite_full_disk(), _changing(store, Reference.of_name(name).name) as connection:
        _find(connection, Reference(name, version))
        previous = _remove_alias(connection, name, alias)
        connection.execute(insert(aliases).values(name=name, alias=alias, version=version))
        announce(
            connection, "alias_set", f"{name}@{alias}", model=name, alias=alias, version=version, previous=previous
        )


def delete_alias(store: Store, name: str, alias: str) -> None:
    with store.despite_full_disk(), _changing(store, Reference.of_name(name).name) as connection:
        _find(connection, Reference(name, alias=check_alias(alias)))
        previous = _remove_alias(connection, name, alias)
        announce(connection, "alias_deleted", f"{name}@{alias}", model=name, alias=alias, previous=previous)


def _remove_alias(connection: Connection, name: str, alias: str) -> int | None:
    """The version that it pointed to."""
    doomed = delete(aliases).where(aliases.c.name == name, aliases.c.alias == alias)
    version: int | None = connection.scalar(doomed.returning(aliases.c.version))
    return version


def delete_model(store: Store, reference: Reference) -> None:
    """A bare name removes every version and alias. One version is kept while other aliases point to it."""
    name = reference.name
    with store.freeing_space(), _changing(store, name) as connection:
        version = _find(connection, reference).version
        whole = reference == Reference(name)
        others = set(_pointing_to(version, _aliases(connection, name))) - {reference.alias}
        if others and not whole:
            raise Conflict(
                f"Version {version} of {name!r} is in use as {listing(sorted(others))}. Move that alias, or "
                f"DELETE /v1/models/{name}/aliases/{min(others)}, first."
            )
        for table in (aliases, versions):
            doomed = delete(table).where(table.c.name == name)
            connection.execute(doomed if whole else doomed.where(table.c.version == version))
        announce(connection, "model_deleted", name, model=name, version=None if whole else version)


@contextmanager
def _changing(store: Store, name: str) -> Iterator[Connection]:
    """A transaction that first waits for other changes to `name`."""
    with store.transaction(essential=True) as connection:
        connection.execute(update(names).where(names.c.name == name).values(last_version=names.c.last_version))
        yield connection


def _find(connection: Connection, reference: Reference, *columns: Any) -> Row[Any]:
    query = select(versions.c.version, *columns).where(versions.c.name == reference.name)
    if reference.version is not None:
        query = query.where(versions.c.version == reference.version)
    elif reference.alias not in (None, LATEST):
        query = query.join(aliases).where(aliases.c.alias == reference.alias)
    row = connection.execute(query.order_by(versions.c.version.desc()).limit(1)).first()
    if row is None:
        raise _not_found(connection, reference)
    return row


def _not_found(connection: Connection, reference: Reference) -> NotFound:
    name = reference.name
    newest = connection.scalar(select(func.max(versions.c.version)).where(versions.c.name == name))
    if newest is None:
        return NotFound(f"There is no model {name!r}. GET /v1/models lists them, and save_as stores one.")
    if reference.alias is not None:
        hint = suggestion(reference.alias, _aliases(connection, name), "aliases")
        return NotFound(f"Model {name!r} has no alias {reference.alias!r}. {hint}")
    return NotFound(f"Model {name!r} has no version {reference.version}. Its newest is {newest}.")


def _aliases(connection: Connection, name: str) -> dict[str, int]:
    return _aliases_by_name(connection, [name])[name]


def _aliases_by_name(connection: Connection, wanted: Sequence[str]) -> dict[str, dict[str, int]]:
    found: dict[str, dict[str, int]] = {name: {} for name in wanted}
    for row in connection.execute(select(aliases).where(aliases.c.name.in_(wanted)).order_by(aliases.c.alias)):
        found[row.name][row.alias] = row.version
    return found


def _pointing_to(version: int, targets: dict[str, int]) -> list[str]:
    return [alias for alias, target in targets.items() if target == version]


def _heading(row: Row[Any, Any, Any, Any]) -> dict[str, Any]:
    return {"name": row.name, "version": row.version, "created_at": row.created_at, **orjson.loads(row.summary)}
