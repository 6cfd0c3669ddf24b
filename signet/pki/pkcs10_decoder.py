"""Takes apart a request that `pkcs10_profile` does not recognise, to find the rule that it breaks.

Only one kind can still pass review: a pod's stub with a subject or attributes, which are ignored.
Nothing here recurses. Names, keys and attribute values stay opaque, however deeply they nest.
"""

from contextlib import suppress
from typing import Any

from cryptography import x509
from pyasn1.codec.der import decoder, encoder
from pyasn1.error import PyAsn1Error
from pyasn1.type import univ

from signet.pki import der, keys
from signet.pki.pkcs10_profile import (
    ATTRIBUTES_TAG,
    EXTENSION_REQUEST,
    SUBJECT_ALT_NAME,
    URI_TAG,
    Fields,
)
from signet.pki.refusal import Reason, Refusal

_INTEGER, _BIT_STRING, _OID = univ.Integer(), univ.BitString(), univ.ObjectIdentifier()
_MAX_OID_BYTES = 63  # cryptography's limit. pyasn1's time grows with the square of the length.


def decode(request: bytes) -> Fields:
    """RFC 2986 §4. A wrong number of members fails to unpack, which is a `ValueError` too."""
    try:
        signed, algorithm, signature = der.members(request)
        version, subject, key_info, attributes = der.members(signed)
        is_version_1 = _value(version, der.INTEGER, _INTEGER) == 0
        signature_bytes = _whole_octets(signature)
        fields = Fields(
            signed=signed,
            has_subject=bool(der.members(subject)),
            key_info=key_info,
            uri=_only_uri(der.set_members(attributes, ATTRIBUTES_TAG)),
            signature=signature_bytes if algorithm == keys.signature_algorithm(key_info) else None,
        )
    except (ValueError, PyAsn1Error):
        raise Refusal(Reason.MALFORMED, "the request must be PKCS #10 in DER") from None
    if not is_version_1:
        raise Refusal(Reason.MALFORMED, "the request must be PKCS #10 version 1")
    return fields


def _only_uri(attributes: list[bytes]) -> bytes | None:
    """Every attribute must be well-formed, even where there are too many."""
    match [_extension_requests(attribute) for attribute in attributes]:
        case [[[(kind, names)]]] if kind == SUBJECT_ALT_NAME:
            with suppress(ValueError):
                [name] = der.members(names)
                return der.content_of(name, URI_TAG)
    return None


def _extension_requests(attribute: bytes) -> list[list[tuple[bytes, bytes]]]:
    """The extensions in each value of the attribute. Nothing, for an attribute of another type."""
    kind, values = der.members(attribute)
    _check_oid(kind)
    listed = der.set_members(values)
    if kind != EXTENSION_REQUEST:
        return []
    return [[_extension(extension) for extension in der.members(value)] for value in listed]


def _extension(extension: bytes) -> tuple[bytes, bytes]:
    """Its OID and its value (RFC 5280 §4.1)."""
    kind, *critical, value = der.members(extension)
    _check_oid(kind)
    if critical not in ([], [der.BOOLEAN_TRUE]):  # X.690 §11.5: FALSE, the default, is left out.
        raise ValueError("critical is neither absent nor TRUE")
    return kind, der.content_of(value, der.OCTET_STRING)


def _check_oid(element: bytes) -> None:
    if len(der.content_of(element, der.OID)) > _MAX_OID_BYTES:
        raise ValueError("an OID is too long")
    oid, _ = decoder.decode(element, _OID)
    x509.ObjectIdentifier(str(oid))  # Limits each arc, which pyasn1's versions do differently.


def _whole_octets(element: bytes) -> bytes | None:
    """The content of a BIT STRING, or None if it has unused bits."""
    bits = _value(element, der.BIT_STRING, _BIT_STRING)
    return None if len(bits) % 8 else der.content_of(element, der.BIT_STRING)[1:]


def _value(element: bytes, tag: int, kind: Any) -> Any:
    """pyasn1's decoder lets some BER through, so the value must encode back to the same bytes."""
    der.content_of(element, tag)  # A constructed element would make pyasn1 recurse.
    value, _ = decoder.decode(element, kind)
    if encoder.encode(value) != element:
        raise ValueError("not DER")
    return value
