"""The one HTTP server: a single small request per connection, bounded in every way."""

import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress

import attrs
import h11
import trio

from signet.errors import SignetError
from signet.runtime import log
from signet.runtime.address import Address
from signet.runtime.http import Dialogue

MAX_CONNECTIONS = 256
MAX_HEAD_BYTES = 8192
EXCHANGE_SECONDS = 5


@attrs.frozen
class Request:
    method: str
    path: str
    body: bytes = attrs.field(repr=False)
    client_certificate: bytes | None = None  # DER, already verified by the TLS context.


@attrs.frozen
class Response:
    status: int
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    # Called once the reply has left, or cannot. It may stop the server.
    then: Callable[[], None] = lambda: None


NOT_FOUND = Response(404, b"not found\n")


@attrs.define
class Server:
    handler: Callable[[Request], Awaitable[Response]]
    tls: ssl.SSLContext | None = None
    max_body_bytes: int = 0
    _connections: dict[trio.CancelScope, None] = attrs.field(factory=dict, init=False)

    async def serve(
        self,
        address: Address,
        purpose: str,
        task_status: trio.TaskStatus[Address] = trio.TASK_STATUS_IGNORED,
    ) -> None:
        try:
            listeners = await trio.open_tcp_listeners(address.port, host=str(address.ip))
        except OSError as error:
            raise SignetError(
                f"cannot listen for {purpose} on {address}: {error.strerror};"
                " choose another address"
            ) from error
        bound = attrs.evolve(address, port=listeners[0].socket.getsockname()[1])
        log.info("listening", purpose=purpose, address=str(bound))
        task_status.started(bound)
        await trio.serve_listeners(self._admit, listeners)

    async def _admit(self, stream: trio.SocketStream) -> None:
        if len(self._connections) >= MAX_CONNECTIONS:
            # The oldest gives way, so that idle connections cannot shut a real client out.
            oldest = next(iter(self._connections))
            oldest.cancel()
            del self._connections[oldest]
        with (
            trio.move_on_after(EXCHANGE_SECONDS) as scope,
            suppress(trio.BrokenResourceError, h11.RemoteProtocolError),
        ):
            self._connections[scope] = None
            await self._exchange(
                trio.SSLStream(stream, self.tls, server_side=True) if self.tls else stream
            )
        self._connections.pop(scope, None)

    async def _exchange(self, stream: trio.abc.Stream) -> None:
        http = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEAD_BYTES)
        dialogue = Dialogue(stream, http)
        if not isinstance(head := await dialogue.next_event(), h11.Request):
            return
        if (body := await dialogue.body(self.max_body_bytes)) is None:
            response = Response(413, b"the request is too large\n")
        else:
            client = stream.getpeercert(True) if isinstance(stream, trio.SSLStream) else None
            path = head.target.partition(b"?")[0].decode("latin-1")
            response = await self.handler(Request(head.method.decode(), path, body, client))

        headers = [
            ("Content-Type", response.content_type),
            ("Content-Length", str(len(response.body))),
            ("Connection", "close"),
        ]
        reply = http.send(h11.Response(status_code=response.status, headers=headers))
        try:
            await stream.send_all(reply if head.method == b"HEAD" else reply + response.body)
        finally:
            response.then()
