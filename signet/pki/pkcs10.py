"""Reading an untrusted certificate request (RFC 2986), and checking it against the profile."""

import base64
import binascii
import re
from contextlib import suppress
from typing import Self

from signet.pki import keys
from signet.pki.pkcs10_profile import Fields, recognise
from signet.pki.profile import Profile
from signet.pki.refusal import Reason, Refusal

# Ours are under 1.2 KiB; this leaves room to tell an RSA request what is wrong with it.
MAX_REQUEST_BYTES = 16 * 1024

# RFC 7468 §3, the strict grammar.
_PEM = re.compile(
    rb"-----BEGIN CERTIFICATE REQUEST-----\r?\n"
    rb"((?:[A-Za-z0-9+/]{64}\r?\n)*[A-Za-z0-9+/=]{4,64})\r?\n"
    rb"-----END CERTIFICATE REQUEST-----(?:\r?\n)?"
)


class Pkcs10:
    """A well-formed request. A rule that fails raises its `Refusal`."""

    def __init__(self, der: bytes) -> None:
        self._fields = recognise(der) or _decode(der)

    @classmethod
    def from_pem(cls, text: bytes) -> Self:
        if len(text) <= MAX_REQUEST_BYTES and (match := _PEM.fullmatch(text)):
            encoded = b"".join(match[1].split())
            with suppress(binascii.Error):
                if base64.b64encode(der := base64.b64decode(encoded)) == encoded:
                    return cls(der)
        raise Refusal(
            Reason.MALFORMED,
            "the request must be one PEM block of CERTIFICATE REQUEST, in lines of 64 characters,"
            f" with nothing around it, and at most {MAX_REQUEST_BYTES} bytes",
        )

    @property
    def key_info(self) -> bytes:
        return self._fields.key_info

    def key_and_uri(self, *, allow_p256: bool = False) -> tuple[keys.PublicKey, str]:
        """What a request on the profile holds, checked in the profile's order."""
        key = keys.public_key(self.key_info, allow_p256=allow_p256)
        if self._fields.has_subject:
            raise Refusal(Reason.SUBJECT, "the subject must be empty")
        if (uri := self._fields.uri) is None:
            raise Refusal(
                Reason.EXTENSIONS,
                "the request must ask for one extension, a subject alternative name with one URI,"
                " and hold no other attribute",
            )
        self.check_signature(key)
        return key, uri.decode("ascii", "backslashreplace")

    def check_signature(self, key: keys.PublicKey) -> None:
        if (signature := self._fields.signature) is None:
            kind = "ECDSA with SHA-256" if keys.profile_of(key) is Profile.SERVICE else "Ed25519"
            raise Refusal(Reason.SIGNATURE, f"the signature must be {kind}, with no parameters")
        keys.check_proof(key, signature, self._fields.signed)


def _decode(der: bytes) -> Fields:
    from signet.pki.pkcs10_decoder import decode  # pyasn1 is loaded only when it is needed.

    return decode(der)
