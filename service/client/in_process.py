"""The application inside the caller's own process, so that no server is needed."""

from collections.abc import AsyncIterator
from contextlib import ExitStack

import httpx
from anyio.from_thread import start_blocking_portal

from service.app import create_app
from service.settings import Settings


class InProcess(httpx.BaseTransport):
    def __init__(self) -> None:
        # The caller owns this process: there is nobody to ask for a key, and nobody else to keep time for.
        settings = Settings(log_requests=False, api_keys=(), predict_keys=(), time_limit_seconds=1e9)
        app = create_app(settings, warm_up=False)
        self._app = httpx.ASGITransport(app, raise_app_exceptions=False)
        with ExitStack() as stack:
            self._portal = stack.enter_context(start_blocking_portal())
            stack.enter_context(self._portal.wrap_async_context_manager(app.router.lifespan_context(app)))
            self._stack = stack.pop_all()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        reply = self._portal.start_task_soon(self._answer, request)
        try:
            return reply.result()
        finally:
            reply.cancel()  # After Ctrl-C, this stops the fit.

    async def _answer(self, request: httpx.Request) -> httpx.Response:
        async def chunks() -> AsyncIterator[bytes]:
            assert isinstance(request.stream, httpx.SyncByteStream)
            for chunk in request.stream:
                yield chunk

        streamed = httpx.Request(request.method, request.url, content=chunks())
        streamed.headers = request.headers  # httpx would announce a chunked body even where there is none.
        reply = await self._app.handle_async_request(streamed)
        return httpx.Response(reply.status_code, headers=reply.headers, content=await reply.aread())

    def close(self) -> None:
        self._stack.close()
