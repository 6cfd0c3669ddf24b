"""TLS between operator and host. The host's key is pinned, so names and dates go unchecked."""

import ssl
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from signet.http.tls import present
from signet.pki import pem

_NAME = x509.Name([x509.NameAttribute(x509.OID_COMMON_NAME, "Signet host")])


def host_context(key: Ed25519PrivateKey, operator_ca: str | None = None) -> ssl.SSLContext:
    """With a CA, only clients that it has certified get through the handshake."""
    certificate = x509.CertificateBuilder(
        issuer_name=_NAME,
        subject_name=_NAME,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime(1970, 1, 1, tzinfo=UTC),
        not_valid_after=datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC),  # RFC 5280 §4.1.2.5
    ).sign(key, algorithm=None)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.num_tickets = 0  # A resumed session would skip the check of the client.
    present(context, pem.of_key(key) + pem.of_certificates([certificate]))
    if operator_ca:
        context.verify_mode = ssl.CERT_REQUIRED
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.load_verify_locations(cadata=operator_ca)
    return context


def operator_context(key_and_chain: bytes | None = None) -> ssl.SSLContext:
    """The handshake proves that the host holds a key. The caller must check which."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    if key_and_chain:
        present(context, key_and_chain)
    return context
