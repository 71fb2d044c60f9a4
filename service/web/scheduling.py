"""Which requests are answered on the event loop. Handing a millisecond's work to a thread nearly doubles it.

A request is tried there if its body is small and all its fields are listed as quick, so a new field takes the
queue until someone lists it. The try has a short deadline and tight limits, past which the work starts again
on a thread.
"""

from collections.abc import Callable
from typing import TypeVar

from starlette.requests import Request

from regressd.solver.base.errors import TimeLimit, TooLarge
from regressd.solver.base.run import running

from .bodies import Body
from .work import offload

T = TypeVar("T")

SMALL_BYTES = 2**17
# The body's bytes times the model's bound a prediction's arithmetic. This much takes about a millisecond.
_BRIEF_PRODUCT = 2 * 10**7


async def schedule(
    request: Request,
    body: Body,
    work: Callable[[], T],
    is_quick: Callable[[], bool],
    *,
    model_bytes: Callable[[], int] | None = None,
) -> T:
    """`work()`, which may run twice where `is_quick()`, and so must then store nothing.

    Only predictions pass `model_bytes`: how much of the model one row reads. A quick prediction never waits behind
    fits, even on a thread.
    """
    state = request.app.state
    if quick := _is_small(body) and state.warming.done():
        try:
            with running(state.workers.brief_run()):
                if (quick := is_quick()) and body.size * (model_bytes() if model_bytes else 0) <= _BRIEF_PRODUCT:
                    return work()
        except (TimeLimit, TooLarge):
            pass  # It starts again on a thread.
    return await offload(request, work, urgent=quick and model_bytes is not None)


def _is_small(body: Body) -> bool:
    """A compressed file may hold far more than its size shows. Every such format has a zero or non-ASCII byte."""
    if body.size > SMALL_BYTES:
        return False
    return body.is_json or (content := body.content).startswith(b"{") or (content.isascii() and b"\0" not in content)
