"""Others' blocks that turn up in trust bundles, each of which OpenSSL loads."""

from datetime import timedelta

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding

from signet.runtime.clock import now
from tests.pki.certificates import altered, named, new_authority
from tests.pki.requests import as_pem

_KEY, _TEMPLATE = ec.generate_private_key(ec.SECP256R1()), new_authority(now()).root
_SERIAL = bytes.fromhex("7f112233")
_PRIVATE_OID = x509.ObjectIdentifier("2.5.29.99")
# OpenSSL's own addition to a certificate: trusted for TLS servers.
TRUST_SETTINGS = bytes.fromhex("300c300a06082b06010505070301")


def _der(**changes):
    name = named("Stranger")
    fields = {"subject_name": name, "issuer_name": name, "public_key": _KEY.public_key()}
    fields |= {"serial_number": int.from_bytes(_SERIAL)}
    return altered(_TEMPLATE, _KEY, **fields | changes).public_bytes(Encoding.DER)


def _block(old="", new="", **changes):
    """With some bytes, given in hex, replaced. Nobody checks a root's own signature."""
    der = _der(**changes)
    assert bytes.fromhex(old) in der
    return as_pem(der.replace(bytes.fromhex(old), bytes.fromhex(new)), "CERTIFICATE")


def _extension(value):
    return x509.UnrecognizedExtension(_PRIVATE_OID, value)


_LONG_NAME = x509.Name([x509.NameAttribute(x509.OID_ORGANIZATION_NAME, "Stranger" * 9)])
_NAMES = {"subject_name": _LONG_NAME, "issuer_name": _LONG_NAME}
_PAST = {
    "not_valid_before": now() - timedelta(days=9),
    "not_valid_after": now() - timedelta(days=1),
}

STRANGERS = {
    "an ordinary root": _block(),
    "an expired root": _block(**_PAST),
    "a negative serial": _block(_SERIAL.hex(), "ff112233"),
    "a serial of zero": _block("020101", "020100", serial_number=1),
    "an unknown key type": _block("2a8648ce3d0201", "2a8648ce3d0209"),
    "an unknown curve": _block("2a8648ce3d030107", "2a8648ce3d030163"),
    "an unknown signature": _block("2a8648ce3d040302", "2a8648ce3d040363"),
    "an unknown version": _block("a003020102", "a003020107"),
    "a broken extension": _block("0603551d63", "0603551d11", adding=_extension(b"junk")),
    "an extension twice": _block("0603551d63", "0603551d13", adding=_extension(b"\x30\x00")),
    "an X.400 name": _block("0603551d63", "0603551d11", adding=_extension(b"\x30\x02\xa3\x00")),
    "a default that is written out": _block("0603551d130101ff", "0603551d13010100"),
    "a common name that is too long": _block("060355040a", "0603550403", **_NAMES),
    "a country that is too long": _block("060355040a", "0603550406", **_NAMES, **_PAST),
    "a name in Latin-1": _block("0c08" + b"Stranger".hex(), "1408" + b"\xc9tranger".hex()),
    "no basic constraints": _block(without=x509.BasicConstraints),
    "bytes after its end": as_pem(_der() + TRUST_SETTINGS, "CERTIFICATE"),
    "TRUSTED CERTIFICATE": as_pem(_der() + TRUST_SETTINGS, "TRUSTED CERTIFICATE"),
    "X509 CERTIFICATE": as_pem(_der(), "X509 CERTIFICATE"),
    "EC PARAMETERS": as_pem(bytes.fromhex("06082a8648ce3d030107"), "EC PARAMETERS"),
    "commented out": b"".join(b"# " + line for line in _block().splitlines(keepends=True)),
}
