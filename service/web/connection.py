"""HTTP/1.1 connections that decline every offer to upgrade, as RFC 9110 (7.8) allows.

Java's HttpClient and `curl --http2` offer `Upgrade: h2c`. httptools takes an offer to end the request, so uvicorn
drops the body. Its other parser, h11, reads the body but is slower. So a request that makes an offer is parsed
again without it.
"""

import asyncio
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class HttpConnection(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.parser = _Parser(self)

    def on_headers_complete(self) -> None:
        if not _has_offer(self.parser):
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not _has_offer(self.parser):
            super().on_message_complete()

    def head_without_offer(self) -> bytes:
        first = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        fields = (b"%s: %s" % (name, value) for name, value in self.headers if name != b"upgrade")
        return b"\r\n".join([first, *fields, b"", b""])


class _Parser(httptools.HttpRequestParser):
    def __init__(self, connection: HttpConnection) -> None:
        super().__init__(connection)
        self.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn sets its own.
        self._connection = connection

    def feed_data(self, data: Any) -> None:
        connection = self._connection
        while True:
            try:
                return httptools.HttpRequestParser.feed_data(connection.parser, data)
            except httptools.HttpParserUpgrade as stop:
                if not _has_offer(connection.parser):
                    raise
                data = connection.head_without_offer() + data[stop.args[0] :]
                # The old parser reads no further if the request asked to close the connection.
                connection.parser = _Parser(connection)


def _has_offer(parser: httptools.HttpRequestParser) -> bool:
    """The parser counts CONNECT as an upgrade too, whatever its headers."""
    return parser.should_upgrade() and parser.get_method() != b"CONNECT"
