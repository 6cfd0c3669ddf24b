"""An IP address and a port."""

import ipaddress
import re
from contextlib import suppress
from typing import Self

import attrs

from signet.errors import SettingError

_FORM = re.compile(r"(\[.+\]|[^:]*)(?::([0-9]{1,5}))?")
_SHORTHAND = {"": "0.0.0.0", "localhost": "127.0.0.1"}


def split_host_port(text: str) -> tuple[str, int | None]:
    """From `host`, `host:port` or `[host]:port`. Brackets are kept. Raises ValueError."""
    if not (match := _FORM.fullmatch(text)) or int(match[2] or 0) > 65535:
        raise ValueError(text)
    return match[1], int(match[2]) if match[2] else None


def join_host_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@attrs.frozen
class Address:
    """Where a listener binds, or a local call goes. It is never a DNS name."""

    ip: ipaddress.IPv4Address | ipaddress.IPv6Address
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        with suppress(ValueError):
            host, port = split_host_port(text)
            host = host[1:-1] if host[:1] + host[-1:] == "[]" else _SHORTHAND.get(host, host)
            if port is not None:
                return cls(ipaddress.ip_address(host), port)
        raise SettingError(
            f"{text!r} is not an IP address and port; write it as 127.0.0.1:8080 or [::1]:8080"
        )

    def __str__(self) -> str:
        return join_host_port(str(self.ip), self.port)
