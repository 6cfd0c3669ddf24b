"""An IP address and a port."""

import ipaddress
import re
from typing import Self

import attrs

from signet.errors import SettingError

_FORM = re.compile(r"(?:\[(?P<v6>.+)\]|(?P<v4>[^:]*)):(?P<port>[0-9]{1,5})")
_SHORTHAND = {"": "0.0.0.0", "localhost": "127.0.0.1"}


@attrs.frozen
class Address:
    """Where to listen or connect."""

    ip: ipaddress.IPv4Address | ipaddress.IPv6Address
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        advice = f"{text!r} is not an IP address and port; write it as 127.0.0.1:8080 or [::1]:8080"
        if not (match := _FORM.fullmatch(text)) or int(match["port"]) > 65535:
            raise SettingError(advice)
        host = match["v6"] or _SHORTHAND.get(match["v4"], match["v4"])
        try:
            return cls(ipaddress.ip_address(host), int(match["port"]))
        except ValueError:
            raise SettingError(advice) from None

    def __str__(self) -> str:
        return f"[{self.ip}]:{self.port}" if self.ip.version == 6 else f"{self.ip}:{self.port}"
