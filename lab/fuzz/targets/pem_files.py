"""Bundles, roots and private keys."""

import ssl

from lab.fuzz.samples import KEY, root
from lab.fuzz.target import Target, rejecting
from signet.pki import pem
from signet.pki.authority import check_root
from signet.pki.bundle import Bundle

_KEY_PEM = pem.of_key(KEY)


def bundle(data: bytes) -> None:
    with rejecting():
        parsed = Bundle.parse(data)
    assert Bundle.parse(pem.of_certificates(parsed.roots)) == parsed
    with rejecting():
        check_root(parsed.roots[0])


def root_der(data: bytes) -> None:
    """Few mutations of base64 leave DER that is worth reading."""
    bundle(ssl.DER_cert_to_PEM_cert(data).encode())


def private_keys(data: bytes) -> None:
    with rejecting(secret=_KEY_PEM.decode().splitlines()[1][-32:]):
        keys = pem.private_keys(data)
    again = pem.private_keys(b"".join(map(pem.of_key, keys)))
    assert [key.public_key() for key in again] == [key.public_key() for key in keys]


PEM_FILE: Target = {
    bundle: [root(1), b"# A title\r\n" + root(1).replace(b"\n", b"\r\n  ") + root(2)],
    root_der: [ssl.PEM_cert_to_DER_cert(root(1).decode())],
    private_keys: [_KEY_PEM, _KEY_PEM + root(1)],
}
