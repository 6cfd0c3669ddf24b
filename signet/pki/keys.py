"""Which public keys may be certified, and proof that the requester holds the private half."""

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256

from signet.pki.profile import Profile
from signet.pki.refusal import Reason, Refusal

PrivateKey = Ed25519PrivateKey | ec.EllipticCurvePrivateKey
PublicKey = Ed25519PublicKey | ec.EllipticCurvePublicKey

# RFC 8410 §3: id-Ed25519, with the parameters absent.
ED25519 = bytes.fromhex("300506032b6570")
# RFC 8410 §4: in DER, only the 32 bytes of the point vary.
ED25519_KEY_PREFIX, ED25519_KEY_BYTES = b"\x30\x2a" + ED25519 + b"\x03\x21\x00", 44
# RFC 5758 §3.2: ecdsa-with-SHA256, with the parameters absent.
ECDSA_SHA256 = bytes.fromhex("300a06082a8648ce3d040302")
# RFC 5480 §2: id-ecPublicKey, the curve by its name, and 04 for an uncompressed point.
P256_KEY_PREFIX = bytes.fromhex("3059301306072a8648ce3d020106082a8648ce3d03010703420004")
P256_KEY_BYTES = 91

# Signed to test a key. It is not DER, so its signature cannot pass for a certificate's.
PROBE = b"signet: is this the key?"

_FIELD = 2**255 - 19
_ORDER_8 = 0x05FC536D880238B13933C6D305ACDFD5F098EFF289F4C345B027B2C28F95E826
# The y coordinates of the eight points of small order, for which anyone can forge a signature.
_SMALL_ORDER = frozenset({0, 1, _FIELD - 1, _ORDER_8, _FIELD - _ORDER_8})


def generate(profile: Profile) -> PrivateKey:
    if profile is Profile.SERVICE:
        return ec.generate_private_key(ec.SECP256R1())
    return Ed25519PrivateKey.generate()


def profile_of(key: object) -> Profile | None:
    """The profile that a public key gets. None for a type of key that Signet does not certify."""
    if isinstance(key, Ed25519PublicKey):
        return Profile.INTERLINK
    if isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP256R1):
        return Profile.SERVICE
    return None


def signature_algorithm(key_info: bytes) -> bytes:
    """The one AlgorithmIdentifier with which this key may sign a request."""
    return ECDSA_SHA256 if key_info.startswith(P256_KEY_PREFIX) else ED25519


def public_key(key_info: bytes, *, allow_p256: bool = False) -> PublicKey:
    """The key in a DER SubjectPublicKeyInfo."""
    if key_info[:-32] == ED25519_KEY_PREFIX:
        return _ed25519(key_info[-32:])
    if allow_p256 and key_info[:-64] == P256_KEY_PREFIX:
        return _p256(key_info[-65:])
    p256 = (
        ", or ECDSA P-256, with the curve by name and the point uncompressed"
        if allow_p256
        else "; ECDSA P-256 needs an issuer with --service-profile"
    )
    raise Refusal(Reason.PUBLIC_KEY, f"the key must be Ed25519, with no parameters{p256}")


def check_proof(key: PublicKey, signature: bytes, message: bytes) -> None:
    try:
        if isinstance(key, Ed25519PublicKey):
            key.verify(signature, message)
        else:
            key.verify(signature, message, ec.ECDSA(SHA256()))
    except InvalidSignature:
        raise Refusal(Reason.SIGNATURE, "the request must be signed by its own key") from None


def _ed25519(point: bytes) -> Ed25519PublicKey:
    y = int.from_bytes(point, "little") % 2**255  # RFC 8032 §5.1.2: the top bit is x's sign.
    if y >= _FIELD or y in _SMALL_ORDER:
        raise Refusal(Reason.PUBLIC_KEY, "the key must be a canonical point, not of small order")
    return Ed25519PublicKey.from_public_bytes(point)


def _p256(point: bytes) -> ec.EllipticCurvePublicKey:
    # The curve's order is prime, so no point on it is of small order.
    try:
        return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), point)
    except ValueError:
        raise Refusal(Reason.PUBLIC_KEY, "the key must be a point on the curve P-256") from None
