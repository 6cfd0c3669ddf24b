"""An httpx transport for one server: h11 on trio, with a stack of idle connections.

httpx's own connection pool is not used because, with it, the issuer took about three times the CPU.
"""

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

# Below the idle timeouts of common load balancers.
KEEP_ALIVE_SECONDS = 30


@attrs.define
class _Connection:
    """A socket and its HTTP state, kept between requests."""

    socket: ClientSocket
    http: HttpConnection
    idle_since: float = 0.0

    def is_usable(self) -> bool:
        return trio.current_time() - self.idle_since < KEEP_ALIVE_SECONDS and self.socket.is_idle()


class Transport(httpx.AsyncBaseTransport):
    """Sends each request on a connection of its own, reusing idle ones. Callers set deadlines."""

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
            socket = await ClientSocket.open(url.raw_host, port, tls, name)
            return _Connection(socket, HttpConnection(socket))
        socket = await self._proxy.tunnel_to(url)
        with socket.closed_on_failure():
            # A socket can have only one layer of TLS, and the proxy's may be it.
            inner = cast(trio.abc.Stream, socket)
            stream = trio.SSLStream(inner, tls, server_hostname=name, https_compatible=True)
        return _Connection(socket, HttpConnection(stream))

    def _reuse(self) -> _Connection | None:
        while self._idle:
            if (connection := self._idle.pop()).is_usable():
                return connection
            connection.socket.close()
        return None

    def _release(self, connection: _Connection) -> None:
        state = connection.http.state
        if state.our_state is state.their_state is h11.DONE:
            state.start_next_cycle()
            connection.idle_since = trio.current_time()
            self._idle.append(connection)
        else:
            # Whatever broke this connection has probably broken the idle ones too.
            connection.socket.close()
            self._close_idle()

    def _close_idle(self) -> None:
        while self._idle:
            self._idle.pop().socket.close()


def _target(request: httpx.Request) -> bytes:
    """httpx's `target` extension spares the parsing of a URL for each request."""
    return bytes(request.extensions.get("target") or request.url.raw_path)


@attrs.frozen
class _Body(httpx.AsyncByteStream):
    """A reply's body. Closing it gives the connection back to the transport."""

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
