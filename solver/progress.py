"""Progress through work that is made of many whole fits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from solver.run import checkpoint, current_run


@contextmanager
def counting(stage: str, total: int) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each of `total` fits. Meanwhile the fits' own reports go unheard."""
    run, done = current_run(), 0
    listener, run.on_progress = run.on_progress, None

    def advance() -> None:
        nonlocal done
        checkpoint()
        done += 1
        if listener is not None:
            listener(stage, done / total)

    try:
        yield advance
    finally:
        run.on_progress = listener
