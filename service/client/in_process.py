"""The application inside the caller's own process, so that no server is needed."""

import atexit
import threading
from collections.abc import AsyncIterator
from contextlib import ExitStack

import httpx
from anyio.from_thread import start_blocking_portal
from fastapi import APIRouter

from ..app import RESOURCES, create_app, include, router_of
from ..settings import read_settings
from ..web.work import FOREVER_SECONDS


class InProcess(httpx.BaseTransport):
    """Each resource's routes are loaded when a request first needs them."""

    def __init__(self) -> None:
        # The caller owns this process: it needs no key, and no other request waits for its time.
        settings = read_settings(
            log_requests=False, log_changes=False, api_keys=(), predict_keys=(), time_limit_seconds=FOREVER_SECONDS
        )
        self._app = create_app(settings, bare=True)
        self._transport = httpx.ASGITransport(self._app, raise_app_exceptions=False)
        self._loaded: set[str] = set()
        self._loading, self._stack = threading.Lock(), ExitStack()
        self._portal = self._stack.enter_context(start_blocking_portal())
        atexit.register(self.close)  # Closed any later, the loop's thread would be gone, and Python would hang.
        self._start(self._app.router)

    def _start(self, router: APIRouter) -> None:
        self._stack.enter_context(self._portal.wrap_async_context_manager(router.lifespan_context(self._app)))

    def _load(self, resource: str) -> None:
        with self._loading:
            if resource not in self._loaded:
                self._start(router := router_of(resource))
                include(self._app, router)
                self._loaded.add(resource)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        resource = request.url.path.split("/")[2]
        self._load(resource if resource in RESOURCES else "analyses")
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
        reply = await self._transport.handle_async_request(streamed)
        return httpx.Response(reply.status_code, headers=reply.headers, content=await reply.aread())

    def close(self) -> None:
        atexit.unregister(self.close)
        self._stack.close()
