"""The encodings of a good request, three for each type of key, recognised without parsing.

DER has one encoding for each value. So the key, the URI and the signature are cut out from where
they would be, a request is built from them, and the two are compared.
"""

import attrs

from signet.pki import der, keys

EXTENSION_REQUEST = bytes.fromhex("06092a864886f70d01090e")  # RFC 2985 §5.4.2
SUBJECT_ALT_NAME = bytes.fromhex("0603551d11")  # RFC 5280 §4.2.1.6
URI_TAG = 0x86  # RFC 5280 §4.2.1.6: uniformResourceIdentifier [6]
ATTRIBUTES_TAG = 0xA0  # RFC 2986 §4.1: attributes [0]

_VERSION_1_NO_SUBJECT = bytes.fromhex("0201003000")
_BIT_STRING_HEADER_BYTES = 3  # The tag, a short length, and the count of unused bits.


@attrs.frozen
class Fields:
    """What review needs of a well-formed request."""

    signed: bytes  # The CertificationRequestInfo.
    has_subject: bool
    key_info: bytes
    uri: bytes | None  # None unless the attributes ask for one URI and nothing else.
    signature: bytes | None  # None unless its algorithm is the one for the key.


def recognise(request: bytes) -> Fields | None:
    """A CSR whose SAN is critical or not, or kubelet's empty request. None for anything else."""
    _, _, rest = request.partition(_VERSION_1_NO_SUBJECT)
    if rest.startswith(keys.ED25519_KEY_PREFIX):
        key_info = rest[: keys.ED25519_KEY_BYTES]
    elif rest.startswith(keys.P256_KEY_PREFIX):
        key_info = rest[: keys.P256_KEY_BYTES]
    else:
        return None
    algorithm = keys.signature_algorithm(key_info)
    attributes, _, bits = rest.removeprefix(key_info).rpartition(algorithm)
    signature = bits[_BIT_STRING_HEADER_BYTES:]  # ECDSA's varies in length.
    ending = algorithm + der.encode(der.BIT_STRING, b"\0", signature)
    _, scheme, name = attributes.partition(b"spiffe://")
    uri = scheme + name or None
    for critical in (der.BOOLEAN_TRUE, b""):
        expected = der.encode(ATTRIBUTES_TAG, _asking_for(uri, critical) if uri else b"")
        signed = der.encode(der.SEQUENCE, _VERSION_1_NO_SUBJECT, key_info, expected)
        if request == der.encode(der.SEQUENCE, signed, ending):
            return Fields(signed, False, key_info, uri, signature)
    return None


def _asking_for(uri: bytes, critical: bytes) -> bytes:
    """The attribute that requests one extension: a SAN with this URI."""
    names = der.encode(der.OCTET_STRING, der.encode(der.SEQUENCE, der.encode(URI_TAG, uri)))
    extensions = der.encode(
        der.SEQUENCE, der.encode(der.SEQUENCE, SUBJECT_ALT_NAME, critical, names)
    )
    return der.encode(der.SEQUENCE, EXTENSION_REQUEST, der.encode(der.SET, extensions))
