"""Certificate requests put together byte by byte, with none of Signet's code."""

import base64

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

KEY = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
POINT = KEY.public_key().public_bytes_raw()
P256_KEY = ec.derive_private_key(2**200 + 1, ec.SECP256R1())
P256_POINT = P256_KEY.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
IDENTITY_POINT = (1).to_bytes(32, "little")


def der(tag, *parts):
    content = b"".join(parts)
    size = len(content).to_bytes(max(1, (len(content).bit_length() + 7) // 8))
    return (
        bytes([tag]) + (size if len(content) < 128 else bytes([128 + len(size)]) + size) + content
    )


def sequence(*parts):
    return der(0x30, *parts)


def oid(encoded):
    return der(0x06, bytes.fromhex(encoded))


ED25519 = sequence(oid("2b6570"))
EC_KEY, ECDSA_SHA256 = oid("2a8648ce3d0201"), sequence(oid("2a8648ce3d040302"))
P256 = sequence(EC_KEY, oid("2a8648ce3d030107"))
SAN, BASIC_CONSTRAINTS = oid("551d11"), oid("551d13")
EXTENSION_REQUEST, CHALLENGE_PASSWORD = oid("2a864886f70d01090e"), oid("2a864886f70d010907")
TRUE, FALSE, NULL = der(0x01, b"\xff"), der(0x01, b"\x00"), der(0x05)
COMMON_NAME = sequence(der(0x31, sequence(oid("550403"), der(0x0C, b"admin"))))


def key_info(point=POINT, algorithm=ED25519):
    return sequence(algorithm, der(0x03, b"\0", point))


def forged_signature():
    """With the identity point as key, this verifies for every message."""
    return IDENTITY_POINT + bytes(32)


def uri(text):
    return der(0x86, str(text).encode())


def san(*names, critical=TRUE):
    return sequence(SAN, critical, der(0x04, sequence(*names)))


def attribute(kind, *values):
    return sequence(kind, der(0x31, *values))


def asking_for(*extensions):
    return attribute(EXTENSION_REQUEST, sequence(*extensions))


def request_der(
    identity,
    *,
    version=b"\x02\x01\x00",
    subject=b"\x30\x00",
    key=None,
    attributes=None,
    algorithm=ED25519,
    signature=None,
    padding=b"\0",
    sign=KEY.sign,
):
    attributes = [asking_for(san(uri(identity)))] if attributes is None else attributes
    info = sequence(version, subject, key or key_info(), der(0xA0, *attributes))
    return sequence(info, algorithm, der(0x03, padding, signature or sign(info)))


def ecdsa_by(key=P256_KEY, digest=SHA256):
    return lambda message: key.sign(message, ec.ECDSA(digest()))


def p256_der(identity, **changes):
    good = {"key": key_info(P256_POINT, P256), "algorithm": ECDSA_SHA256, "sign": ecdsa_by()}
    return request_der(identity, **good | changes)


def as_pem(content, label="CERTIFICATE REQUEST", width=64):
    text = base64.b64encode(content).decode()
    lines = [text[start : start + width] for start in range(0, len(text), width)]
    return "\n".join([f"-----BEGIN {label}-----", *lines, f"-----END {label}-----\n"]).encode()


def request_pem(identity, **changes):
    return as_pem(request_der(identity, **changes))
