"""The real API server, through an HTTP proxy."""

import ssl
from contextlib import asynccontextmanager, suppress
from functools import partial

import httpx
import psutil
import pytest
import trio
import trustme

from signet.kube import cluster
from signet.kube.api import Api, ApiError
from signet.runtime.tunnel import Proxy
from tests.support import kubeconfig, running

PATH = "/api/v1/namespaces/default"
OPEN = b"HTTP/1.1 200 OK\r\n\r\n"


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
            self.heads.append(bytes(await client.receive_some()))
            await client.send_all(self.answer)
            if self.has_backend:
                server = await trio.open_tcp_stream("127.0.0.1", self.plane.port)
                async with server, trio.open_nursery() as nursery:
                    nursery.start_soon(carry, client, server)
                    nursery.start_soon(carry, server, client)


async def carry(source, sink):
    with suppress(trio.BrokenResourceError):
        async for chunk in source:
            await sink.send_all(chunk)


@pytest.fixture
def gateway(plane, tmp_path):
    return Gateway(plane, tmp_path)


async def test_the_proxy_sees_its_own_password_and_one_tunnel(gateway, plane):
    async with gateway.api("http://me:p%40ss@") as api:
        assert await api.get(PATH)
        assert await api.find(f"{PATH}-absent") is None
    [head] = gateway.heads
    assert head.startswith(b"CONNECT 127.0.0.1:%d " % plane.port)
    assert b"Proxy-Authorization: Basic bWU6cEBzcw==\r\n" in head
    assert plane.admin_token.encode() not in head


async def test_the_servers_name_is_checked_inside_the_tunnel(gateway):
    async with gateway.api(**{"tls-server-name": "api.example.com"}) as api:
        with pytest.raises(ApiError, match="mismatch"):
            await api.get(PATH)


async def test_a_proxy_may_have_tls_of_its_own(gateway, tmp_path, monkeypatch):
    authority, gateway.tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(gateway.tls)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
    async with gateway.api("https://") as api:
        with pytest.raises(ApiError, match=r"the proxy \S+ failed: .*certificate verify failed"):
            await api.get(PATH)
    authority.cert_pem.write_to_path(tmp_path / "system.pem")
    async with gateway.api("https://") as api:
        assert await api.get(PATH)


@pytest.mark.parametrize(
    ("answer", "said"),
    [(b"HTTP/1.1 407 Who?\r\n\r\n", "answered 407"), (b"s3cret\r\n\r\n", "hung up, or did not")],
)
async def test_the_proxys_fault_is_named_as_its_own(gateway, answer, said):
    gateway.answer = answer
    async with gateway.api("http://me:s3cret@") as api:
        with pytest.raises(ApiError, match=rf"the proxy 127.0.0.1:\d+ {said}") as failed:
            await api.get(PATH)
    assert "s3cret" not in str(failed.value)


async def test_an_outage_behind_the_proxy_leaves_nothing_behind(gateway):
    gateway.has_backend = False
    async with gateway.api() as api:
        descriptors = psutil.Process().num_fds()
        for _ in range(120):
            with pytest.raises(ApiError, match="no answer"):
                await api.get(PATH)
        assert psutil.Process().num_fds() <= descriptors + 2
        gateway.has_backend = True
        assert await api.get(PATH)


@pytest.mark.parametrize(
    ("server", "target"), [("[::1]:6443", "[::1]:6443"), ("api.example.com", "api.example.com:443")]
)
async def test_the_target_has_a_port_and_brackets(gateway, server, target):
    gateway.has_backend = False
    async with gateway.listening() as url:
        (await Proxy.parse(url).tunnel_to(httpx.URL(f"https://{server}"))).close()
    assert gateway.heads[0].startswith(f"CONNECT {target} ".encode())
