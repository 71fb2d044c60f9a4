"""Where a prediction runs. Small ones must stay quick however many fits are queued."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from starlette.requests import Request

from service.models.cache import Loaded
from service.web.work import new_run, offload
from solver.run import running

T = TypeVar("T")

SMALL_BODY_BYTES = 2**14
# The body's bytes times the model's bound the arithmetic. This much takes about a millisecond.
_INLINE_WORK = 2 * 10**7


async def run_prediction(request: Request, loaded: Loaded, body_bytes: int, function: Callable[[], T]) -> T:
    """`function` predicts rows that came, unpacked, in `body_bytes`."""
    if body_bytes > SMALL_BODY_BYTES:
        return await offload(request, function)
    with running(new_run(request)):
        return function() if body_bytes * loaded.size <= _INLINE_WORK else await asyncio.to_thread(function)
