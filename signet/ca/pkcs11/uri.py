"""RFC 7512 URIs, which name a key in an HSM."""

import re
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote, unquote_to_bytes

import attrs

from signet.errors import SettingError, SignetError, printable

SCHEME = "pkcs11:"
TOKEN_ATTRIBUTES = ("token", "manufacturer", "model", "serial")
_PATH_ATTRIBUTES = (*TOKEN_ATTRIBUTES, "object", "id", "type")
_QUERY_ATTRIBUTES = ("module-path", "pin-source")


class HsmError(SignetError):
    """The HSM is unreachable or faulty, or refuses our login."""


@attrs.frozen
class HsmAddress:
    """How to reach an HSM: the vendor's library, the PIN's file, and which PKCS #11 token."""

    module: Path
    pin_file: Path
    attributes: tuple[tuple[str, str], ...]  # Of TOKEN_ATTRIBUTES; a token must match them all.


@attrs.frozen
class Pkcs11Uri:
    """An HSM, and optionally the label and ID of one key in it."""

    address: HsmAddress
    label: str | None = None
    id: bytes | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """No error repeats a value, in case it is a PIN."""
        if not text.lower().startswith(SCHEME) or not re.fullmatch("[ -~]*", text):
            raise SettingError("a PKCS #11 URI begins with pkcs11: and is one line of ASCII")
        path_text, _, query_text = text[len(SCHEME) :].partition("?")
        if "pin-value" in text:
            raise SettingError("a PIN must not stand in the URI; use pin-source=file:/path")
        path = _attributes(path_text, ";", _PATH_ATTRIBUTES)  # RFC 7512 §2.3
        query = _attributes(query_text, "&", _QUERY_ATTRIBUTES)
        if path.get("type", "private") != "private":
            raise SettingError("the URI must name a private key; use type=private")
        module = unquote(query.get("module-path", ""))
        pin_file = unquote(re.sub("^file:(//)?", "", query.get("pin-source", "")))
        if not all(file.startswith("/") and file.isprintable() for file in (module, pin_file)):
            raise SettingError(
                "the URI needs two absolute paths: ?module-path=/lib.so&pin-source=file:/pin"
            )
        token = tuple((name, unquote(path[name])) for name in TOKEN_ATTRIBUTES if name in path)
        return cls(
            HsmAddress(Path(module), Path(pin_file), token),
            label=unquote(path["object"]) if "object" in path else None,
            id=unquote_to_bytes(path["id"]) if "id" in path else None,
        )

    def __str__(self) -> str:
        path = [f"{name}={quote(value, safe='')}" for name, value in self.address.attributes]
        if self.label is not None:
            path.append(f"object={quote(self.label, safe='')}")
        if self.id is not None:
            path.append("id=" + "".join(f"%{byte:02x}" for byte in self.id))
        module, pin_file = quote(str(self.address.module)), quote(str(self.address.pin_file))
        return f"{SCHEME}{';'.join(path)}?module-path={module}&pin-source=file:{pin_file}"


def _attributes(text: str, separator: str, known: tuple[str, ...]) -> dict[str, str]:
    found: dict[str, str] = {}
    for part in filter(None, text.split(separator)):
        name, equals, value = part.strip().partition("=")
        if not equals:
            raise SettingError("each part of a PKCS #11 URI is name=value")
        if name not in known or name in found:
            raise SettingError(
                f"'{printable(name, 40)}' is repeated, misplaced or not supported;"
                f" this part of the URI takes {', '.join(known)}"
            )
        found[name] = value
    return found
