"""The HTTP server behind the probes, on a stream in memory."""

from typing import cast

import attrs
import trio

from lab.fuzz.target import Rejected, Target, in_pieces
from signet.http.server import MAX_HEAD_BYTES, Request, Response, Server

_MAX_BODY_BYTES = 16


def probe(data: bytes) -> None:
    data = data[:MAX_HEAD_BYTES]  # h11 holds a head to its limit only while it is incomplete.
    requests, reply = trio.run(_exchange, [data])
    assert trio.run(_exchange, in_pieces(data)) == (requests, reply)
    if not requests:
        assert not reply or reply.startswith(b"HTTP/1.1 413 ")
        raise Rejected
    [request] = requests
    assert len(request.body) <= _MAX_BODY_BYTES
    assert reply.startswith(b"HTTP/1.1 200 ")
    assert reply.partition(b"\r\n\r\n")[2] == (b"" if request.method == "HEAD" else b"ok\n")


async def _exchange(chunks: list[bytes]) -> tuple[list[Request], bytes]:
    requests, client = [], _Client(chunks)

    async def answer(request: Request) -> Response:
        requests.append(request)
        return Response(200, b"ok\n")

    await Server(answer, max_body_bytes=_MAX_BODY_BYTES)._admit(cast(trio.SocketStream, client))
    return requests, client.reply


@attrs.define
class _Client:
    chunks: list[bytes]
    reply: bytes = b""

    async def receive_some(self) -> bytes:
        return self.chunks.pop(0) if self.chunks else b""

    async def send_all(self, data: bytes) -> None:
        self.reply += data


PROBE: Target = {
    probe: [
        b"GET /readyz?verbose HTTP/1.1\r\nHost: pod\r\nConnection: close\r\n\r\n",
        b"HEAD /healthz HTTP/1.0\r\n\r\n",
        b"POST / HTTP/1.1\r\nHost: pod\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n{}",
        b"POST / HTTP/1.1\r\nHost: pod\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
    ]
}
