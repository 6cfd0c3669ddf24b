"""An HTTP or SOCKS5 proxy in front of the real API server."""

from contextlib import asynccontextmanager, suppress
from functools import partial

import trio

from signet.kube import cluster
from signet.kube.client import Api
from tests.support import kubeconfig, running

OPEN = b"HTTP/1.1 200 OK\r\n\r\n"
# A SOCKS5 proxy's answers: to the greeting, to a login if it wants one, and to the request.
SOCKS_OPEN = [b"\5\0", b"\5\0\0\1" + bytes(6)]
SOCKS_LOGIN = [b"\5\2", b"\1\0", b"\5\0\0\3\1x" + bytes(2)]


class Gateway:
    """Leads every tunnel to the API server, whatever was asked for."""

    def __init__(self, plane, directory):
        self.plane, self.directory = plane, directory
        self.heads, self.answer, self.has_backend, self.tls = [], OPEN, True, None

    @asynccontextmanager
    async def listening(self, start="http://"):
        async with running(partial(trio.serve_tcp, self._serve, 0, host="127.0.0.1")) as listeners:
            yield f"{start}127.0.0.1:{listeners[0].socket.getsockname()[1]}"

    @asynccontextmanager
    async def api(self, start="http://", **fields):
        plane = self.plane
        async with self.listening(start) as url:
            server = {"server": plane.url, "certificate-authority": str(plane.ca_file)}
            server |= {"proxy-url": url} | fields
            config = kubeconfig(self.directory, server, {"token": plane.admin_token})
            async with Api(cluster.find(config)) as api:
                yield api

    async def _serve(self, client):
        if self.tls:
            client = trio.SSLStream(client, self.tls, server_side=True)
        with suppress(trio.BrokenResourceError):
            for answer in self.answer if isinstance(self.answer, list) else [self.answer]:
                self.heads.append(bytes(await client.receive_some()))
                await client.send_all(answer)
            if self.has_backend:
                server = await trio.open_tcp_stream("127.0.0.1", self.plane.port)
                async with server, trio.open_nursery() as nursery:
                    nursery.start_soon(carry, client, server)
                    nursery.start_soon(carry, server, client)


async def carry(source, sink):
    with suppress(trio.BrokenResourceError):
        async for chunk in source:
            await sink.send_all(chunk)
