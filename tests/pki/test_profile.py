"""The root and leaf profiles: what is built, and what is accepted."""

from datetime import UTC, datetime, timedelta

import attrs
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from signet.errors import SignetError
from signet.pki import leaf, pem
from signet.pki.authority import check_root, extension, key_usage, serial
from signet.pki.bundle import Bundle, UntrustedError
from signet.pki.names import Account, SpiffeId
from signet.pki.refusal import Refusal
from tests.pki.certificates import altered, named, new_authority
from tests.pki.requests import KEY

NOW, HOUR = datetime(2030, 1, 1, tzinfo=UTC), timedelta(hours=1)
WEB = SpiffeId("example.com", Account("shop", "web"))
CA = new_authority(NOW)
LEAF = leaf.build(CA, WEB, KEY.public_key(), NOW, HOUR)
OTHER_KEY, EC_KEY = Ed25519PrivateKey.generate(), ec.generate_private_key(ec.SECP384R1())
DNS = x509.DNSName("web.example.com")


def shape(certificate):
    return {type(found.value).__name__: found.critical for found in certificate.extensions}


def check(certificate, roots=(CA.root,), now=NOW):
    leaf.Svid(KEY, certificate).check(WEB, HOUR, Bundle(roots), now)


def test_a_root_is_on_the_profile():
    check_root(CA.root)
    usage = extension(CA.root, x509.KeyUsage)
    assert shape(CA.root) == {
        "BasicConstraints": True,
        "KeyUsage": True,
        "SubjectKeyIdentifier": False,
    }
    assert extension(CA.root, x509.BasicConstraints) == x509.BasicConstraints(True, 0)
    assert (usage.key_cert_sign, usage.crl_sign, usage.digital_signature) == (True, True, False)
    assert CA.root.not_valid_before_utc == NOW - timedelta(minutes=5)


def test_a_leaf_is_on_the_profile():
    check(LEAF)
    usage = extension(LEAF, x509.KeyUsage)
    assert shape(LEAF) == {
        "SubjectAlternativeName": True,
        "BasicConstraints": True,
        "KeyUsage": True,
        "ExtendedKeyUsage": False,
        "SubjectKeyIdentifier": False,
        "AuthorityKeyIdentifier": False,
    }
    assert not extension(LEAF, x509.BasicConstraints).ca
    assert (usage.key_cert_sign, usage.crl_sign, usage.digital_signature) == (False, False, True)
    assert set(extension(LEAF, x509.ExtendedKeyUsage)) == {
        x509.OID_SERVER_AUTH,
        x509.OID_CLIENT_AUTH,
    }
    assert leaf.build(CA, WEB, KEY.public_key(), NOW, HOUR).serial_number != LEAF.serial_number


def test_key_identifiers_made_by_another_method_are_copied_and_accepted():
    other_method = x509.SubjectKeyIdentifier(b"x" * 20)
    authority = attrs.evolve(CA, root=altered(CA.root, CA.key, adding=other_method))
    built = leaf.build(authority, WEB, KEY.public_key(), NOW, HOUR)
    assert extension(built, x509.AuthorityKeyIdentifier).key_identifier == b"x" * 20
    check(altered(built, CA.key, adding=other_method), (authority.root,))


def test_a_leaf_may_end_with_its_ca_and_no_later():
    start = CA.root.not_valid_after_utc - HOUR
    check(leaf.build(CA, WEB, KEY.public_key(), start, HOUR), now=start)
    with pytest.raises(Refusal, match="Issuance"):
        leaf.build(CA, WEB, KEY.public_key(), start + timedelta(seconds=1), HOUR)


@pytest.mark.parametrize(
    ("rule", "key", "change"),
    [
        ("Ed25519", EC_KEY, {"public_key": EC_KEY.public_key()}),
        ("common name", CA.key, {"subject_name": named(" "), "issuer_name": named(" ")}),
        ("self-signed", OTHER_KEY, {}),
        ("critical", CA.key, {"adding": x509.BasicConstraints(True, None), "critical": True}),
        ("critical", CA.key, {"adding": x509.BasicConstraints(True, 0)}),
        ("critical", CA.key, {"without": x509.KeyUsage}),
        ("critical", CA.key, {"adding": x509.InhibitAnyPolicy(0), "critical": True}),
        ("key identifier", CA.key, {"without": x509.SubjectKeyIdentifier}),
        ("alternative name", CA.key, {"adding": x509.SubjectAlternativeName([DNS])}),
        ("extended key usage", CA.key, {"adding": x509.ExtendedKeyUsage([x509.OID_SERVER_AUTH])}),
    ],
)
def test_a_root_off_the_profile_is_refused(rule, key, change):
    with pytest.raises(SignetError, match=rule):
        check_root(altered(CA.root, key, **change))


@pytest.mark.parametrize(
    ("rule", "change"),
    [
        ("hold our key", {"public_key": OTHER_KEY.public_key()}),
        ("alone", {"adding": x509.SubjectAlternativeName([DNS]), "critical": True}),
        ("Ed25519 key", {"public_key": EC_KEY.public_key()}),
        ("empty subject", {"subject_name": named("web")}),
        ("extensions", {"adding": x509.BasicConstraints(True, None), "critical": True}),
        ("extensions", {"adding": key_usage(signs_certificates=True), "critical": True}),
        ("extensions", {"adding": x509.OCSPNoCheck()}),
        ("extensions", {"adding": x509.AuthorityKeyIdentifier(b"x", None, None)}),
        ("extensions", {"without": x509.ExtendedKeyUsage}),
        ("extensions", {"without": x509.SubjectKeyIdentifier}),
        ("serial number", {"serial_number": 2**159}),
        ("last 3600 seconds", {"not_valid_after": NOW + 2 * HOUR}),
        ("check both clocks", {"not_valid_before": NOW + timedelta(seconds=1)}),
        ("check both clocks", {"not_valid_before": NOW - 2 * HOUR, "not_valid_after": NOW - HOUR}),
    ],
)
def test_a_leaf_off_the_profile_is_refused(rule, change):
    with pytest.raises(SignetError, match=rule):
        check(altered(LEAF, CA.key, **change))


def test_a_leaf_needs_a_trusted_ed25519_root_that_outlasts_it():
    with pytest.raises(UntrustedError):
        check(altered(LEAF, OTHER_KEY))
    with pytest.raises(SignetError, match="Ed25519 signature"):
        check(altered(LEAF, EC_KEY), (altered(CA.root, EC_KEY, public_key=EC_KEY.public_key()),))
    with pytest.raises(SignetError, match="end before its CA"):
        check(LEAF, (altered(CA.root, CA.key, not_valid_after=NOW + HOUR / 2),))


def test_an_expired_root_is_passed_over_even_with_the_same_subject_and_key():
    expired = altered(CA.root, CA.key, not_valid_after=NOW - timedelta(seconds=1))
    for roots in ((expired, CA.root), (CA.root, expired)):
        assert Bundle(roots).root_of(LEAF, NOW) == CA.root
    with pytest.raises(UntrustedError):
        Bundle((expired, new_authority(NOW).root)).root_of(LEAF, NOW)
    with pytest.raises(SignetError, match="every root has expired"):
        Bundle((expired,)).root_of(LEAF, NOW)


def test_only_a_ca_that_may_sign_certificates_is_a_root():
    may_not = altered(CA.root, CA.key, adding=key_usage(signs_certificates=False))
    is_no_ca = altered(CA.root, CA.key, adding=x509.BasicConstraints(False, None))
    text = pem.of_certificates([LEAF, may_not, is_no_ca])
    assert Bundle.parse(text + pem.of_certificates([CA.root] * 2)).roots == (CA.root,)
    with pytest.raises(SignetError, match="no CA certificate"):
        Bundle.parse(text)


@pytest.mark.parametrize(("number", "shown"), [(0xABC, "0abc"), (0xABCD, "abcd")])
def test_a_serial_is_shown_in_whole_octets(number, shown):
    assert serial(altered(LEAF, CA.key, serial_number=number)) == shown
