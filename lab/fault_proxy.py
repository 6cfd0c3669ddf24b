"""A loopback proxy in front of the API server, for the faults that it cannot be made to show."""

import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

import attrs
import h11
import trio
import trustme

from lab.control_plane import ControlPlane
from signet.http.connection import HttpConnection

# What an interceptor may return, besides a raw reply.
FORWARD = None
LOSE_REPLY = b"forward the request, then hang up"


@attrs.frozen
class Call:
    method: str
    target: str
    headers: dict[str, str]
    body: bytes
    at: float

    @property
    def is_watch(self) -> bool:
        return "watch=true" in self.target


def reply(status: int, body: str = "", **headers: object) -> bytes:
    lines = [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
    head = [f"HTTP/1.1 {status} X", f"Content-Length: {len(body.encode())}", *lines]
    return "\r\n".join([*head, "", body]).encode()


TOO_MANY_REQUESTS = reply(429, "Too many requests, please try again later.\n", retry_after=1)


@attrs.define(eq=False)
class _Link:
    scope: trio.CancelScope
    is_silent: bool = False
    loses_reply: bool = False
    replying: trio.Lock = attrs.field(factory=trio.Lock)


class FaultProxy:
    """Runs in a thread of its own. Its certificate is from the control plane's CA."""

    def __init__(self, plane: ControlPlane) -> None:
        self.calls: list[Call] = []
        self.intercept: Callable[[Call], bytes | None] = lambda _: FORWARD
        self._plane = plane
        self._links: set[_Link] = set()
        self._upstream_tls = ssl.create_default_context(cafile=plane.ca_file)
        self.serve_with(plane.serving_ca)

    def serve_with(self, ca: trustme.CA, name: str = "127.0.0.1") -> None:
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        ca.issue_cert(name).configure_cert(self.tls)

    def cut(self) -> None:
        """Close every open connection."""
        for link in list(self._links):
            self._trio.run_sync_soon(link.scope.cancel)

    def silence(self) -> None:
        """Every open connection stays open, and never carries another byte."""
        for link in list(self._links):
            link.is_silent = True

    def __enter__(self) -> Self:
        started = threading.Event()
        self._thread = threading.Thread(target=trio.run, args=(self._serve, started), daemon=True)
        self._thread.start()
        started.wait()
        return self

    def __exit__(self, *_: object) -> None:
        self._trio.run_sync_soon(self._lifetime.cancel)
        self._thread.join()

    async def _serve(self, started: threading.Event) -> None:
        listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
        self.url = f"https://127.0.0.1:{listeners[0].socket.getsockname()[1]}"
        self._trio = trio.lowlevel.current_trio_token()
        with trio.CancelScope() as self._lifetime:
            started.set()
            await trio.serve_listeners(self._relay, listeners)

    async def _relay(self, tcp: trio.SocketStream) -> None:
        client = trio.SSLStream(tcp, self.tls, server_side=True, https_compatible=True)
        with suppress(OSError):
            upstream = await trio.open_tcp_stream("127.0.0.1", self._plane.port)
            server = trio.SSLStream(upstream, self._upstream_tls, server_hostname="127.0.0.1")
            async with upstream, trio.open_nursery() as nursery:
                self._links.add(link := _Link(nursery.cancel_scope))
                nursery.start_soon(self._carry_replies, link, server, client)
                with suppress(trio.BrokenResourceError, h11.ProtocolError):
                    await self._carry_calls(link, client, server)
                link.scope.cancel()
            self._links.remove(link)

    async def _carry_calls(
        self, link: _Link, client: trio.abc.Stream, server: trio.abc.Stream
    ) -> None:
        while True:
            reader = HttpConnection(client, h11.Connection(h11.SERVER))
            writer, body = h11.Connection(h11.CLIENT), b""
            if not isinstance(head := await reader.next_event(), h11.Request):
                return
            while isinstance(event := await reader.next_event(), h11.Data):
                body += event.data
            if link.is_silent:
                continue
            headers = {name.decode(): value.decode() for name, value in head.headers}
            call = Call(head.method.decode(), head.target.decode(), headers, body, time.monotonic())
            self.calls.append(call)
            verdict = self.intercept(call)
            link.loses_reply = verdict is LOSE_REPLY
            if verdict is FORWARD or link.loses_reply:
                await server.send_all(writer.send(head) + body)
            else:
                async with link.replying:
                    await client.send_all(verdict)

    async def _carry_replies(
        self, link: _Link, server: trio.abc.Stream, client: trio.abc.Stream
    ) -> None:
        with suppress(trio.BrokenResourceError):
            while (chunk := await server.receive_some()) and not link.loses_reply:
                if not link.is_silent:
                    async with link.replying:
                        await client.send_all(chunk)
        if not link.is_silent:
            link.scope.cancel()
