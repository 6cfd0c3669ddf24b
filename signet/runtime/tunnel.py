"""Reaching a server through an HTTP proxy (RFC 9110 §9.3.6).

httpx's own pool can do that, but never frees the place of a tunnel whose handshake has failed.
"""

import base64
import ssl
from contextlib import suppress
from typing import Self

import attrs
import h11
import httpx

from signet.errors import SettingError
from signet.runtime.http import Dialogue
from signet.runtime.line import Line, root_cause
from signet.runtime.tls import client_context

PORTS = {"http": 80, "https": 443}


@attrs.frozen(repr=False)
class Proxy:
    url: httpx.URL
    tls: ssl.SSLContext | None

    @classmethod
    def parse(cls, text: str) -> Self:
        with suppress(httpx.InvalidURL, ValueError):
            if (url := httpx.URL(text)).scheme in PORTS and url.host and has_valid_port(url):
                return cls(url, client_context(None) if url.scheme == "https" else None)
        # The URL may hold a password.
        raise SettingError("the proxy's address is unusable; use http://host:port")

    async def tunnel_to(self, server: httpx.URL) -> Line:
        """The caller speaks TLS to the server through it."""
        url = self.url
        target = server.netloc if server.port else server.netloc + b":443"
        headers = [(b"Host", target)]
        if url.userinfo:
            login = base64.b64encode(f"{url.username}:{url.password}".encode())
            headers.append((b"Proxy-Authorization", b"Basic " + login))
        port, name = url.port or PORTS[url.scheme], f"the proxy {url.netloc.decode()}"
        try:
            line = await Line.open(url.raw_host, port, self.tls, url.raw_host)
            with line.closed_on_failure():
                status = (await Dialogue(line).ask("CONNECT", target, headers, b"")).status_code
                if not httpx.codes.is_success(status):
                    raise httpx.ProxyError(f"{name} answered {status}")
        except OSError as error:
            raise httpx.ProxyError(f"{name} failed: {root_cause(error)}") from error
        except h11.ProtocolError:  # Its text may quote our password.
            raise httpx.ProxyError(f"{name} hung up, or did not speak HTTP") from None
        return line


def has_valid_port(url: httpx.URL) -> bool:
    """httpx takes any integer."""
    return url.port is None or 0 < url.port <= 65535
