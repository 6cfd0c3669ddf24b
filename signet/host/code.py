"""The pairing code. The fingerprint authenticates the host; the secret, the operator."""

import hashlib
import re
import secrets
import textwrap
from typing import Self

import attrs
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from signet.errors import SettingError

# Crockford's base 32: five bits a character, and no two that look alike.
ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
FINGERPRINT_LENGTH = 16  # 80 bits
SECRET_LENGTH = 13  # 65 bits
_LOOK_ALIKES = str.maketrans("OILU", "011V")
# Word processors and chat programs turn hyphens into dashes.
_SEPARATORS = re.compile(r"[\s\u2010-\u2015\u2212-]")


def fingerprint_of(key: CertificatePublicKeyTypes) -> str:
    digest = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo))
    bits = int.from_bytes(digest.digest())
    return "".join(ALPHABET[bits >> (251 - 5 * place) & 31] for place in range(FINGERPRINT_LENGTH))


def parse_fingerprint(text: str) -> str:
    return _characters(text, "a fingerprint", FINGERPRINT_LENGTH)


@attrs.frozen(repr=False)
class PairingCode:
    """What the host's console shows, and the operator gives to `signet enroll`."""

    fingerprint: str
    secret: str

    @classmethod
    def new(cls, key: CertificatePublicKeyTypes) -> Self:
        secret = "".join(secrets.choice(ALPHABET) for _ in range(SECRET_LENGTH))
        return cls(fingerprint_of(key), secret)

    @classmethod
    def parse(cls, text: str) -> Self:
        """No error quotes the text, since it holds the secret."""
        typed = _characters(text, "a pairing code", FINGERPRINT_LENGTH + SECRET_LENGTH + 1)
        body, check = typed[:-1], typed[-1]
        if check != _check_character(body):
            raise SettingError("the code has a typing mistake; compare it with the host's console")
        return cls(body[:FINGERPRINT_LENGTH], body[FINGERPRINT_LENGTH:])

    def spelled(self) -> str:
        body = self.fingerprint + self.secret
        return "-".join(textwrap.wrap(body + _check_character(body), 5))

    def admits(self, secret: str) -> bool:
        return secrets.compare_digest(secret.encode(errors="replace"), self.secret.encode())


def _characters(text: str, kind: str, length: int) -> str:
    typed = _SEPARATORS.sub("", text).upper().translate(_LOOK_ALIKES)
    if len(typed) != length or not set(typed) <= set(ALPHABET):
        raise SettingError(f"{kind} has {length} letters and digits; copy it again")
    return typed


def _check_character(body: str) -> str:
    """A checksum, so that a typing mistake is reported as one, and not as a wrong host key."""
    # Odd weights have inverses modulo 32, so any one wrong character changes the sum.
    return ALPHABET[sum((2 * place + 1) * ALPHABET.index(c) for place, c in enumerate(body)) % 32]
