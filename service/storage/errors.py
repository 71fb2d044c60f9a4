"""What can go wrong with stored things."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import exc

from solver.errors import RegressdError


class StorageFull(RegressdError):
    code = "storage_full"


class StorageUnavailable(RegressdError):
    code = "storage_unavailable"


FULL = "The server's disk is full, so nothing was stored. Delete datasets or add space."
NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
DATABASE_FULL = ("SQLITE_FULL", "53100")


@contextmanager
def storage_failures() -> Iterator[None]:
    """Turn a full disk or a lost database into errors that a caller can act on."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_SPACE:
            raise StorageFull(FULL) from error
        raise
    except (exc.OperationalError, exc.InterfaceError, exc.TimeoutError) as error:
        cause = getattr(error, "orig", None)
        if getattr(cause, "sqlite_errorname", getattr(cause, "sqlstate", None)) in DATABASE_FULL:
            raise StorageFull(FULL) from error
        raise StorageUnavailable("The database cannot be reached or written. Try again shortly.") from error
