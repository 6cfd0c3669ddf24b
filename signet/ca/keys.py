"""What ca.key holds: PEM keys, PKCS #11 URIs on lines of their own, or both."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Self

import attrs
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from signet.ca.pkcs11.uri import SCHEME, Pkcs11Uri
from signet.errors import SettingError
from signet.pki import pem
from signet.pki.authority import Authority

if TYPE_CHECKING:
    from signet.ca.pkcs11.key import HsmKey


@attrs.frozen(repr=False)
class Keys:
    """The private keys of a CA, before they are matched with its roots."""

    in_memory: list[Ed25519PrivateKey]
    uris: list[Pkcs11Uri]

    @classmethod
    def parse(cls, text: bytes) -> Self:
        uris = uris_in(text)
        return cls(pem.ed25519_keys(text) if b"-----BEGIN" in text or not uris else [], uris)

    def pair_with(self, root: x509.Certificate) -> Authority | None:
        public_key = root.public_key()
        assert isinstance(public_key, Ed25519PublicKey)
        for key in self.in_memory:
            if key.public_key() == public_key:
                return Authority(root, key)
        for uri in self.uris:
            if hsm_key := _hsm_key_class().find(uri, public_key):
                return Authority(root, hsm_key)
        return None


def uris_in(text: bytes) -> list[Pkcs11Uri]:
    lines = (line.strip() for line in text.decode("utf-8-sig", "replace").split("\n"))
    return [Pkcs11Uri.parse(line) for line in lines if line.lower().startswith(SCHEME)]


def generate(hsm: Pkcs11Uri | None) -> Ed25519PrivateKey:
    return _hsm_key_class().create(hsm.address, hsm.label) if hsm else Ed25519PrivateKey.generate()


def uri_of(key: Ed25519PrivateKey) -> Pkcs11Uri | None:
    """None for a key in memory."""
    return getattr(key, "uri", None)


def encode(key: Ed25519PrivateKey) -> bytes:
    return f"{uri}\n".encode() if (uri := uri_of(key)) else pem.of_key(key)


def _hsm_key_class() -> "type[HsmKey]":
    if not find_spec("pkcs11"):
        raise SettingError("a pkcs11: key needs the optional extra; install signet[pkcs11]")
    from signet.ca.pkcs11.key import HsmKey

    return HsmKey
