"""Starting quickly. Importing libraries is most of the time of a command, and of a server's restart."""

import atexit
import gc
import importlib
import os
import pkgutil
import threading

from regressd import solver

_LOADING_SECONDS = 3
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # From glibc's malloc.h.


def hasten() -> None:
    """For a process that is regressd's own, before it imports the rest."""
    # The solver keeps BLAS on one thread, so further BLAS threads would only spin as they start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # What is imported lasts as long as the process, so searching it for garbage wastes a fifth of a small command.
    gc.disable()
    timer = threading.Timer(_LOADING_SECONDS, gc.enable)
    timer.daemon = True
    timer.start()
    atexit.register(gc.freeze)  # This skips the collection at exit, which would cost more still.


def reuse_memory() -> None:
    """Keep some freed memory for the next fit. Taking it anew from the system is a third of a tall fit's time.

    Only glibc's main arena keeps a set amount, so all threads are to use that one. Call this before they start.
    """
    import ctypes  # These would slow --help.
    import platform

    from regressd.solver.base.quotas import usable_memory

    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 2**25)
        mallopt(_M_TRIM_THRESHOLD, min(usable_memory() // 16, 2**29))


def warm_up() -> None:
    """Load all that reading a table or fitting it may need, for a process that will do so many times."""
    from . import formats

    for module in pkgutil.walk_packages(formats.__path__, "regressd.service.formats."):
        importlib.import_module(module.name)
    solver.warm_up()
    from regressd.solver.base.threads import serial_blas

    serial_blas.hold()
