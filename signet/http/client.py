"""An httpx transport of h11 on trio, which costs far less per request than the general pool."""

import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import cast

import attrs
import h11
import httpx
import trio

from signet.http.client_socket import ClientSocket, root_cause
from signet.http.connection import HttpConnection
from signet.http.proxy import PORTS, Proxy

# Less than load balancers leave a quiet connection alone.
KEEP_ALIVE_SECONDS = 30


@attrs.define
class _Connection:
    line: ClientSocket
    http: HttpConnection
    idle_since: float = 0.0

    def is_usable(self) -> bool:
        return trio.current_time() - self.idle_since < KEEP_ALIVE_SECONDS and self.line.is_quiet()


class Transport(httpx.AsyncBaseTransport):
    """For one server. Each request under way has a connection to itself; callers set deadlines."""

    def __init__(self, tls: ssl.SSLContext | None = None, proxy: Proxy | None = None) -> None:
        self._tls = tls
        self._proxy = proxy
        self._idle: list[_Connection] = []

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        with _as_httpx_errors():
            connection = self._reuse() or await self._connect(request)
            try:
                reply = await connection.http.ask(
                    request.method, _target(request), request.headers.raw, request.content
                )
            except BaseException:
                self._release(connection)
                raise
        return httpx.Response(
            reply.status_code, headers=reply.headers.raw_items(), stream=_Body(self, connection)
        )

    async def aclose(self) -> None:
        self._close_idle()

    async def _connect(self, request: httpx.Request) -> _Connection:
        url, port = request.url, request.url.port or PORTS[request.url.scheme]
        tls = self._tls if url.scheme == "https" else None
        assert tls or url.scheme == "http"
        name = request.extensions.get("sni_hostname") or url.raw_host
        if not (self._proxy and tls):
            line = await ClientSocket.open(url.raw_host, port, tls, name)
            return _Connection(line, HttpConnection(line))
        line = await self._proxy.tunnel_to(url)
        with line.closed_on_failure():
            # A socket can have only one layer of TLS, and the proxy's may be it.
            inner = cast(trio.abc.Stream, line)
            stream = trio.SSLStream(inner, tls, server_hostname=name, https_compatible=True)
        return _Connection(line, HttpConnection(stream))

    def _reuse(self) -> _Connection | None:
        while self._idle:
            if (connection := self._idle.pop()).is_usable():
                return connection
            connection.line.close()
        return None

    def _release(self, connection: _Connection) -> None:
        state = connection.http.state
        if state.our_state is state.their_state is h11.DONE:
            state.start_next_cycle()
            connection.idle_since = trio.current_time()
            self._idle.append(connection)
        else:
            # Whatever cut or silenced this connection has probably done so to the others.
            connection.line.close()
            self._close_idle()

    def _close_idle(self) -> None:
        while self._idle:
            self._idle.pop().line.close()


def _target(request: httpx.Request) -> bytes:
    """httpx's `target` extension spares the parsing of a URL for each request."""
    return bytes(request.extensions.get("target") or request.url.raw_path)


@attrs.frozen
class _Body(httpx.AsyncByteStream):
    transport: Transport
    connection: _Connection

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _as_httpx_errors():
            while isinstance(event := await self.connection.http.next_event(), h11.Data):
                yield event.data

    async def aclose(self) -> None:
        self.transport._release(self.connection)


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, trio.BrokenResourceError) as error:  # ValueError: a bad TLS name.
        raise httpx.NetworkError(root_cause(error)) from error
    except h11.ProtocolError:
        # h11 quotes what it read, and a confused server may have echoed our token.
        raise httpx.RemoteProtocolError("the connection was cut, or did not speak HTTP") from None
