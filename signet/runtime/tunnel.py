"""Reaching a server through an HTTP proxy (RFC 9110 §9.3.6).

httpx's own pool can do that, but never frees the place of a tunnel whose handshake has failed.
"""

import base64
from contextlib import suppress
from typing import Self

import attrs
import httpx

from signet.errors import SettingError
from signet.runtime import tls
from signet.runtime.http import Dialogue
from signet.runtime.line import Line

PORTS = {"http": 80, "https": 443}


@attrs.frozen(repr=False)
class Proxy:
    url: httpx.URL

    @classmethod
    def parse(cls, text: str) -> Self:
        with suppress(httpx.InvalidURL, ValueError):
            if (url := httpx.URL(text)).scheme in PORTS and url.host and (url.port or 0) <= 65535:
                return cls(url)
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
        context = tls.client_context(None) if url.scheme == "https" else None
        line = await Line.open(url.raw_host, url.port or PORTS[url.scheme], context, url.raw_host)
        with line.closed_on_failure():
            status = (await Dialogue(line).ask("CONNECT", target, headers, b"")).status_code
            if not httpx.codes.is_success(status):
                raise httpx.ProxyError(f"the proxy answered {status}")
        return line
