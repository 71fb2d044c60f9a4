"""Starting quickly. Importing libraries is most of the time of a command, and of a server's restart."""

import atexit
import gc
import importlib
import os
import pkgutil
import sys
import threading
from types import ModuleType
from typing import Any

import solver

_LOADING_SECONDS = 3


def hasten() -> None:
    """For a process that is regressd's own, before it imports the rest."""
    # The solver keeps BLAS on one thread, and the others would only spin while they start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # What is imported lasts as long as the process, so searching it for garbage is wasted.
    gc.disable()
    timer = threading.Timer(_LOADING_SECONDS, gc.enable)
    timer.daemon = True
    timer.start()
    atexit.register(gc.freeze)  # Nor need Python search it on the way out.


def load_on_demand() -> None:
    """For a process that runs one command: put off what libraries prepare on import, as little of it is used."""
    import numpy
    import pydantic

    pydantic.BaseModel.model_config["defer_build"] = True
    for name in ("f2py", "ma", "polynomial", "random", "testing"):  # scipy touches every attribute of numpy.
        vars(numpy).setdefault(name, _Unloaded(f"numpy.{name}"))
    # httpx has a command line of its own, which imports rich. It does without if this import fails.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]


class _Unloaded(ModuleType):
    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self.__name__), name)


def warm_up() -> None:
    """Load all that reading a table or fitting it may need, for a process that will do so many times."""
    from service import formats

    for module in pkgutil.walk_packages(formats.__path__, "service.formats."):
        importlib.import_module(module.name)
    solver.warm_up()
    from solver.threads import serial_blas

    serial_blas.hold()
