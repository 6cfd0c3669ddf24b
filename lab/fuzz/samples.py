"""What seeds are made of. The same on every run, so that a saved input can be tried again."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from signet.pki import pem
from signet.pki.authority import key_usage

KEY = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
NOW = datetime(2030, 1, 1, tzinfo=UTC)


def root(serial: int) -> bytes:
    name = x509.Name.from_rfc4514_string("CN=root")
    return pem.of_certificates(
        [
            x509.CertificateBuilder(name, name, KEY.public_key(), serial, NOW, NOW + timedelta(90))
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(key_usage(signs_certificates=True), critical=True)
            .add_extension(x509.SubjectKeyIdentifier(b"root"), critical=False)
            .sign(KEY, algorithm=None)
        ]
    )
