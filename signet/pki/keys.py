"""Which public keys may be certified, and proof that the requester holds the private half."""

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from signet.pki.refusal import Reason, Refusal

# RFC 8410 §3: id-Ed25519, with the parameters absent.
ED25519 = bytes.fromhex("300506032b6570")
# RFC 8410 §4: in DER, only the 32 bytes of the point vary.
KEY_INFO_PREFIX = b"\x30\x2a" + ED25519 + b"\x03\x21\x00"

# Signed to test a key. It is not DER, so its signature cannot pass for a certificate's.
PROBE = b"signet: is this the key?"

_FIELD = 2**255 - 19
_ORDER_8 = 0x05FC536D880238B13933C6D305ACDFD5F098EFF289F4C345B027B2C28F95E826
# The y coordinates of the eight points of small order, for which anyone can forge a signature.
_SMALL_ORDER = frozenset({0, 1, _FIELD - 1, _ORDER_8, _FIELD - _ORDER_8})


def public_key(key_info: bytes) -> Ed25519PublicKey:
    """The key in a DER SubjectPublicKeyInfo."""
    prefix, point = key_info[:-32], key_info[-32:]
    if prefix != KEY_INFO_PREFIX:
        raise Refusal(Reason.PUBLIC_KEY, "the key must be Ed25519, with no parameters")
    y = int.from_bytes(point, "little") % 2**255  # RFC 8032 §5.1.2: the top bit is x's sign.
    if y >= _FIELD or y in _SMALL_ORDER:
        raise Refusal(Reason.PUBLIC_KEY, "the key must be a canonical point, not of small order")
    return Ed25519PublicKey.from_public_bytes(point)


def check_proof(key: Ed25519PublicKey, signature: bytes, message: bytes) -> None:
    try:
        key.verify(signature, message)
    except InvalidSignature:
        raise Refusal(Reason.SIGNATURE, "the request must be signed by its own key") from None
