"""For the programs' entry points, while they import the rest."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """What is made inside lasts as long as the process, so the garbage collector never looks at it.

    Walking every imported object would take a third of the start, and later stall all requests at once.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
