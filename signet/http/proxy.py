"""Reaching a server through an HTTP proxy (RFC 9110 §9.3.6), or a SOCKS5 one.

httpx's own pool can do that, but it leaks a slot for each tunnel whose handshake fails. After a
hundred such failures a daemon was cut off until it restarted.
"""

import base64
import ssl
from contextlib import suppress
from typing import Self

import attrs
import h11
import httpx

from signet.errors import SettingError
from signet.http import socks
from signet.http.client_socket import ClientSocket, root_cause
from signet.http.connection import HttpConnection
from signet.http.tls import client_context

PORTS = {"http": 80, "https": 443}
_PROXY_PORTS = PORTS | {"socks5": 1080, "socks5h": 1080}


@attrs.frozen(repr=False)
class Proxy:
    """A proxy that opens tunnels. It sees the server's name and port, and nothing else."""

    url: httpx.URL
    tls: ssl.SSLContext | None

    @classmethod
    def parse(cls, text: str, authorities: bytes | None = None) -> Self:
        """An https proxy's CA may be the system's or, as in kubectl, one of `authorities`."""
        with suppress(httpx.InvalidURL, ValueError):
            if (url := httpx.URL(text)).scheme in _PROXY_PORTS and url.host and has_valid_port(url):
                if tls := client_context(authorities) if url.scheme == "https" else None:
                    tls.load_default_certs()
                return cls(url, tls)
        # The URL may hold a password.
        raise SettingError("the proxy's address is unusable; use http://host:port")

    async def tunnel_to(self, server: httpx.URL) -> ClientSocket:
        """Open a tunnel, in which the caller then speaks TLS to the server."""
        url, name = self.url, f"the proxy {self.url.netloc.decode()}"
        ask = _connect if url.scheme in PORTS else socks.connect
        try:
            port = url.port or _PROXY_PORTS[url.scheme]
            socket = await ClientSocket.open(url.raw_host, port, self.tls, url.raw_host)
            with socket.closed_on_failure():
                if refusal := await ask(socket, url, server):
                    raise httpx.ProxyError(f"{name} {refusal}")
        except OSError as error:
            raise httpx.ProxyError(f"{name} failed: {root_cause(error)}") from error
        except h11.ProtocolError:  # Its text may quote our password.
            raise httpx.ProxyError(f"{name} hung up, or did not speak HTTP") from None
        return socket


async def _connect(socket: ClientSocket, proxy: httpx.URL, server: httpx.URL) -> str | None:
    """Send CONNECT. Returns why the proxy refused, or None if the tunnel is open."""
    target = server.netloc if server.port else server.netloc + b":443"
    headers = [(b"Host", target)]
    if proxy.userinfo:
        login = base64.b64encode(f"{proxy.username}:{proxy.password}".encode())
        headers.append((b"Proxy-Authorization", b"Basic " + login))
    status = (await HttpConnection(socket).ask("CONNECT", target, headers, b"")).status_code
    return None if httpx.codes.is_success(status) else f"answered {status}"


def has_valid_port(url: httpx.URL) -> bool:
    """httpx takes any integer."""
    return url.port is None or 0 < url.port <= 65535
