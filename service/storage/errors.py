"""What can go wrong with stored things."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from regressd.solver.base.errors import Interrupted


class StorageFull(Interrupted):
    code = "storage_full"


class StorageUnavailable(Interrupted):
    code = "storage_unavailable"


FULL = "The server's disk is full, so nothing was stored. Delete datasets or add space."
NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def disk_failures() -> Iterator[None]:
    """Turn a full disk into an error that a caller can act on."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_SPACE:
            raise StorageFull(FULL) from error
        raise
