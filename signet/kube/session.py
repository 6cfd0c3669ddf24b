"""Authenticated connections to the API server, renewed as credentials change."""

import math
from collections.abc import Iterable

import httpx
import trio

from signet import __version__
from signet.http import tls
from signet.http.client import Transport
from signet.http.proxy import Proxy
from signet.http.proxy_env import proxy_for
from signet.kube.endpoint import Cluster, Credentials


class Session:
    """Sends requests to one API server, each with the credentials that are current."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._credentials: Credentials | None = None
        self._good_until = -math.inf
        self._refreshing = trio.Lock()
        self._transport = Transport()
        self._headers: list[tuple[bytes, bytes]] = []
        self._prefix = cluster.server.raw_path.rstrip(b"/")

    async def refresh(self) -> None:
        """Reload credentials that are stale. Raises `SignetError` if they are unusable."""
        if trio.current_time() < self._good_until:
            return
        async with self._refreshing:
            if trio.current_time() >= self._good_until:
                await self._adopt(await self._cluster.credentials())

    def invalidate(self) -> None:
        """The server refused our credentials, or we its certificate: read the files again."""
        self._good_until = -math.inf
        self._cluster.invalidate()

    async def send(
        self, method: str, target: str, headers: dict[str, str], content: bytes | None
    ) -> httpx.Response:
        cluster = self._cluster
        request = httpx.Request(
            method,
            cluster.server,
            headers=self._headers + _encoded(headers.items()),
            content=content,
            extensions={
                "target": self._prefix + target.encode(),
                "sni_hostname": cluster.tls_server_name,
            },
        )
        return await self._transport.handle_async_request(request)

    async def close_idle(self) -> None:
        await self._transport.aclose()

    async def _adopt(self, new: Credentials) -> None:
        old = self._credentials
        if not old or (old.authorities, old.key_and_chain) != (new.authorities, new.key_and_chain):
            previous, self._transport = self._transport, self._new_transport(new)
            await previous.aclose()
        self._credentials = new
        self._good_until = trio.current_time() + new.good_for_seconds
        headers = [("User-Agent", f"signet/{__version__}"), *new.headers]
        if new.token:
            headers.append(("Authorization", f"Bearer {new.token}"))
        self._headers = _encoded(headers)

    def _new_transport(self, credentials: Credentials) -> Transport:
        context = tls.client_context(credentials.authorities, credentials.key_and_chain)
        proxy = self._cluster.proxy_url or proxy_for(self._cluster.server)
        return Transport(context, Proxy.parse(proxy, credentials.authorities) if proxy else None)


def _encoded(headers: Iterable[tuple[str, str]]) -> list[tuple[bytes, bytes]]:
    """httpx would take only ASCII, and a name to impersonate may be any text."""
    return [(name.encode(), value.encode()) for name, value in headers]
