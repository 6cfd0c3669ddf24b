"""Reading a stranger's certificate request (RFC 2986), strictly."""

import base64
import binascii
import re
from contextlib import suppress
from typing import Annotated, Self

from cryptography import x509
from cryptography.hazmat import asn1
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from signet.pki import keys
from signet.pki.refusal import Reason, Refusal

# Ours are under 1.2 KiB; this leaves room to tell an RSA request what is wrong with it.
MAX_REQUEST_BYTES = 16 * 1024

# RFC 7468 §3, the strict grammar.
_PEM = re.compile(
    rb"-----BEGIN CERTIFICATE REQUEST-----\r?\n"
    rb"((?:[A-Za-z0-9+/]{64}\r?\n)*[A-Za-z0-9+/=]{4,64})\r?\n"
    rb"-----END CERTIFICATE REQUEST-----(?:\r?\n)?"
)
_EXTENSION_REQUEST = x509.ObjectIdentifier("1.2.840.113549.1.9.14")  # RFC 2985 §5.4.2
_URI_TAG = b"\x86"  # RFC 5280 §4.2.1.6: uniformResourceIdentifier [6]


@asn1.sequence
class _Extension:
    kind: x509.ObjectIdentifier
    critical: Annotated[bool, asn1.Default(False)]
    value: bytes


@asn1.sequence
class _Attribute:
    kind: x509.ObjectIdentifier
    values: asn1.SetOf[asn1.TLV]


@asn1.sequence
class _Info:
    version: int
    subject: list[asn1.TLV]
    key_info: asn1.TLV
    attributes: Annotated[asn1.SetOf[_Attribute], asn1.Implicit(0)]


@asn1.sequence
class _Signed:
    info: asn1.TLV
    algorithm: asn1.TLV
    signature: asn1.BitString


class Pkcs10:
    """A well-formed request. A rule that fails raises its `Refusal`."""

    def __init__(self, der: bytes) -> None:
        try:
            # Typed fields must be DER, with no trailing byte. The decoder does not look inside a
            # TLV, so each that matters is parsed in turn, or compared byte for byte.
            self._signed = asn1.decode_der(_Signed, der)
            self._info = self._signed.info.parse(_Info)
            self._attributes = self._info.attributes.as_list()
            self._extension_requests = [
                asn1.decode_der(list[_Extension], asn1.encode_der(value))
                for attribute in self._attributes
                if attribute.kind == _EXTENSION_REQUEST
                for value in attribute.values.as_list()
            ]
        except ValueError:
            raise Refusal(Reason.MALFORMED, "the request must be PKCS #10 in DER") from None
        if self._info.version != 0:
            raise Refusal(Reason.MALFORMED, "the request must be PKCS #10 version 1")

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

    def public_key(self) -> Ed25519PublicKey:
        return keys.public_key(asn1.encode_der(self._info.key_info))

    def key_and_uri(self) -> tuple[Ed25519PublicKey, str]:
        """What a request on the profile holds, checked in the profile's order."""
        key = self.public_key()
        if self._info.subject:
            raise Refusal(Reason.SUBJECT, "the subject must be empty")
        uri = self._uri()
        self.check_signature(key)
        return key, uri.decode("ascii", "backslashreplace")

    def _uri(self) -> bytes:
        match self._attributes, self._extension_requests:
            case [_], [[_Extension(kind=x509.OID_SUBJECT_ALTERNATIVE_NAME, value=names)]]:
                with suppress(ValueError):
                    [name] = asn1.decode_der(list[asn1.TLV], names)
                    if name.tag_bytes == _URI_TAG:
                        return bytes(name.data)
        raise Refusal(
            Reason.EXTENSIONS,
            "the request must ask for one extension, a subject alternative name with one URI,"
            " and hold no other attribute",
        )

    def check_signature(self, key: Ed25519PublicKey) -> None:
        signed = self._signed
        if asn1.encode_der(signed.algorithm) != keys.ED25519 or signed.signature.padding_bits():
            raise Refusal(Reason.SIGNATURE, "the signature must be Ed25519, with no parameters")
        keys.check_proof(key, signed.signature.as_bytes(), asn1.encode_der(signed.info))
