"""The HTTP server for probes, metrics and enrolment.

It takes one request per connection, and limits connections, memory and time.
"""

import gc
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import cast

import attrs
import h11
import trio

from signet.errors import SignetError
from signet.http.connection import HttpConnection
from signet.runtime import log
from signet.runtime.address import Address

MAX_CONNECTIONS = 256
MAX_TLS_CONNECTIONS = 128  # A few bytes of a handshake can make OpenSSL reserve 200 KiB.
MAX_RECEIVED_BYTES = 4 * 2**20  # From all open connections together.
MAX_HEAD_BYTES = 8192
EXCHANGE_SECONDS = 5
_TLS_CONNECTIONS_PER_COLLECTION = 32
# Bounds what the kernel holds for a client, and what one read gives to TLS and HTTP.
_SOCKET_BUFFER_BYTES = 8192
_BACKLOG = 65535  # The kernel lowers it to its own limit.


@attrs.frozen
class Request:
    """An HTTP request, as a handler gets it."""

    method: str
    path: str
    body: bytes = attrs.field(repr=False)
    client_certificate: bytes | None = None  # DER, already verified by the TLS context.


@attrs.frozen
class Response:
    """A handler's answer to an HTTP request."""

    status: int
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    # Called after the reply is sent, or has failed to be. It may stop the server.
    then: Callable[[], None] = lambda: None


NOT_FOUND = Response(404, b"not found\n")


@attrs.define(eq=False)
class _Connection:
    """A client's socket. It counts the bytes received, for the server's memory limit."""

    tcp: trio.SocketStream
    scope: trio.CancelScope
    on_receive: Callable[[], None]
    received_bytes: int = 0

    async def send_all(self, data: bytes) -> None:
        await self.tcp.send_all(data)

    async def receive_some(self) -> bytes:
        data = await self.tcp.receive_some()
        self.received_bytes += len(data)
        self.on_receive()
        return data


@attrs.define
class Server:
    """Serves one handler, in bounded memory whatever its clients send."""

    handler: Callable[[Request], Awaitable[Response]]
    tls: ssl.SSLContext | None = None
    max_body_bytes: int = 0
    _connections: list[_Connection] = attrs.field(factory=list, init=False)  # Oldest first.
    _ended: int = attrs.field(default=0, init=False)

    async def serve(
        self,
        address: Address,
        purpose: str,
        task_status: trio.TaskStatus[Address] = trio.TASK_STATUS_IGNORED,
    ) -> None:
        try:
            listeners = await _listen(address)
        except OSError as error:
            raise SignetError(
                f"cannot listen for {purpose} on {address}: {error.strerror};"
                " choose another address"
            ) from error
        for listener in listeners:  # Connections inherit it.
            listener.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _SOCKET_BUFFER_BYTES)
        bound = attrs.evolve(address, port=listeners[0].socket.getsockname()[1])
        log.info("listening", purpose=purpose, address=str(bound))
        task_status.started(bound)
        await trio.serve_listeners(self._admit, listeners)

    async def _admit(self, tcp: trio.SocketStream) -> None:
        if len(self._connections) >= (MAX_TLS_CONNECTIONS if self.tls else MAX_CONNECTIONS):
            # Drop the oldest, so that idle connections cannot shut a real client out.
            self._drop(self._connections[0])
        connection = _Connection(tcp, trio.move_on_after(EXCHANGE_SECONDS), self._limit_memory)
        self._connections.append(connection)
        stream = cast(trio.abc.Stream, connection)  # Only `tcp` is closed, by our caller.
        with connection.scope, suppress(trio.BrokenResourceError, h11.RemoteProtocolError):
            await self._exchange(
                trio.SSLStream(stream, self.tls, server_side=True) if self.tls else stream
            )
        self._drop(connection)
        self._ended += 1
        if self.tls and self._ended % _TLS_CONNECTIONS_PER_COLLECTION == 0:
            gc.collect()  # Only the collector frees an SSLStream, and its OpenSSL buffers with it.

    def _limit_memory(self) -> None:
        """Drop the largest, so that large requests cannot shut an ordinary one out."""
        while sum(each.received_bytes for each in self._connections) > MAX_RECEIVED_BYTES:
            self._drop(max(self._connections, key=lambda each: each.received_bytes))

    def _drop(self, connection: _Connection) -> None:
        connection.scope.cancel()
        if connection in self._connections:
            self._connections.remove(connection)

    async def _exchange(self, stream: trio.abc.Stream) -> None:
        http = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEAD_BYTES)
        connection = HttpConnection(stream, http)
        if not isinstance(head := await connection.next_event(), h11.Request):
            return
        method, path = head.method.decode(), head.target.partition(b"?")[0].decode("latin-1")
        del head  # Parsed headers can take fifty times the memory that they were sent in.
        if (body := await connection.body(self.max_body_bytes)) is None:
            response = Response(413, b"the request is too large\n")
        else:
            client = stream.getpeercert(True) if isinstance(stream, trio.SSLStream) else None
            response = await self.handler(Request(method, path, body, client))

        headers = [
            ("Content-Type", response.content_type),
            ("Content-Length", str(len(response.body))),
            ("Connection", "close"),
        ]
        reply = http.send(h11.Response(status_code=response.status, headers=headers))
        try:
            await stream.send_all(reply if method == "HEAD" else reply + response.body)
        finally:
            response.then()


async def _listen(address: Address) -> list[trio.SocketListener]:
    """As in Go, 0.0.0.0 and [::] each mean every address, of both families."""
    if not address.ip.is_unspecified:
        return await trio.open_tcp_listeners(address.port, host=str(address.ip))
    if not socket.has_dualstack_ipv6():
        return await trio.open_tcp_listeners(address.port, host="0.0.0.0")
    both = socket.create_server(
        ("::", address.port), family=socket.AF_INET6, backlog=_BACKLOG, dualstack_ipv6=True
    )
    return [trio.SocketListener(trio.socket.from_stdlib_socket(both))]
