"""The service profile's names and leaves."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import product

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given
from hypothesis import strategies as st

from signet.errors import SettingError, SignetError
from signet.pki import der, keys, leaf, pem
from signet.pki.bundle import Bundle
from signet.pki.names import Account, SpiffeId, cluster_domain
from signet.pki.profile import Profile
from signet.pki.refusal import Refusal
from tests.pki import requests as r
from tests.pki.certificates import altered, named, new_authority

NOW, HOUR = datetime(2030, 1, 1, tzinfo=UTC), timedelta(hours=1)
CA = new_authority(NOW)
DB = SpiffeId("example.com", Account("shop", "db"))
NAMES = ["db.shop.svc", "*.db.shop.svc", "db.shop.svc.cluster.local", "*.db.shop.svc.cluster.local"]
LABELS = st.integers(1, 63).map(lambda size: "a" * size)


def build(identity=DB, names=NAMES, key=r.P256_KEY):
    return leaf.build(CA, identity, key.public_key(), NOW, HOUR, tuple(names))


def check(certificate, identity=DB, key=r.P256_KEY):
    leaf.Svid(key, certificate).check(identity, HOUR, Bundle((CA.root,)), NOW)


def san(certificate):
    return certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)


def test_it_differs_from_the_default_profile_in_key_subject_and_names_alone():
    service, default = build(names=DB.account.dns_names("cluster.local")), build(DB, (), r.KEY)
    assert service.subject.rfc4514_string() == "CN=db.shop.svc"
    assert [name.value for name in san(service).value] == [str(DB), *NAMES]
    differing = {type(found.value) for found in set(service.extensions) ^ set(default.extensions)}
    assert differing == {x509.SubjectAlternativeName, x509.SubjectKeyIdentifier}


@pytest.mark.parametrize(("size", "has_subject"), [(64, True), (65, False)])
def test_the_names_are_critical_only_if_too_long_for_a_subject(size, has_subject):
    identity = SpiffeId("example.com", Account("shop", "a" * (size - len(".shop.svc"))))
    built = build(identity, identity.account.dns_names("cluster.local"))
    assert (bool(built.subject), san(built).critical) == (has_subject, not has_subject)


@given(LABELS, LABELS, st.sampled_from(["local", "a.b.c", f"{'d' * 63}.{'d' * 55}"]))
def test_the_agent_accepts_the_leaf_of_any_account_under_any_domain(namespace, name, domain):
    identity, key = (
        SpiffeId("example.com", Account(namespace, name)),
        keys.generate(Profile.SERVICE),
    )
    names = identity.account.dns_names(cluster_domain(domain))
    check(build(identity, names, key), identity, key)
    assert max(map(len, names)) <= 253


def test_no_host_name_matches_two_accounts_even_under_different_domains():
    labels = ("a", "b", "svc")
    dotted = [".".join(parts) for size in (1, 2, 3) for parts in product(labels, repeat=size)]
    owners = {}
    for namespace, name, domain in product(labels, dotted, dotted):
        account = Account(namespace, name)
        with suppress(Refusal, SettingError):
            for pattern, label in product(account.dns_names(cluster_domain(domain)), labels):
                assert owners.setdefault(pattern.replace("*", label), account) == account
    assert len(set(owners.values())) == len(labels) ** 2


@pytest.mark.parametrize(
    "domain",
    [
        "",
        "svc",
        "svc.cluster.local",
        "a.svc",
        "Cluster.local",
        "cluster.local.",
        "*.local",
        "a_b",
        "10.0.0.1",
        "a" * 64,
        f"{'a' * 63}.{'a' * 56}",
    ],
)
def test_an_unusable_cluster_domain_is_refused_with_an_example(domain):
    with pytest.raises(SettingError, match=r"such as cluster\.local"):
        cluster_domain(domain)


@pytest.mark.parametrize(
    "names",
    [
        [],
        NAMES[:2],
        NAMES[::-1],
        [*NAMES, "db.shop"],
        [*NAMES[:2], "db.shop", *NAMES[2:]],
        [*NAMES[:3], "*.db.shop.svc.other.local"],
        [*NAMES[:3], "cluster.local"],
        [name.replace("db", "web") for name in NAMES],
        [name.replace("cluster.local", "svc") for name in NAMES],
    ],
    ids=" ".join,
)
def test_the_agent_refuses_any_other_names(names):
    with pytest.raises(SignetError, match=rf"must name {DB}, db\.shop\.svc, "):
        check(build(names=names))


@pytest.mark.parametrize(
    ("rule", "change"),
    [
        ("the subject CN=db.shop.svc", {"subject_name": named("admin")}),
        ("the subject CN=db.shop.svc", {"subject_name": x509.Name([])}),
        ("must name", {"adding": san(build()).value, "critical": True}),
        ("the profile's extensions", {"without": x509.ExtendedKeyUsage}),
        ("hold our key", {"public_key": keys.generate(Profile.SERVICE).public_key()}),
        ("must name", {"public_key": r.KEY.public_key()}),
    ],
)
def test_the_agent_refuses_a_leaf_off_the_profile(rule, change):
    with pytest.raises(SignetError, match=rule):
        check(altered(build(), CA.key, **change))


def test_the_agent_refuses_its_own_key_with_the_point_compressed():
    compressed = r.key_info(bytes([2 + r.P256_POINT[-1] % 2]) + r.P256_POINT[1:33], r.P256)
    fields = der.members(build().tbs_certificate_bytes)
    signed = r.sequence(*fields[:6], compressed, *fields[7:])
    whole = r.sequence(signed, r.ED25519, r.der(0x03, b"\0", CA.key.sign(signed)))
    with pytest.raises(SignetError, match="uncompressed"):
        check(x509.load_der_x509_certificate(whole))


def test_the_agent_refuses_names_for_an_account_with_a_dot():
    dotted = SpiffeId("example.com", Account("shop", "a.db"))
    with pytest.raises(SignetError, match="one DNS label"):
        check(build(dotted, [name.replace("db", "a.db") for name in NAMES]), dotted)


def test_a_key_file_may_hold_p256_but_no_other_curve():
    assert pem.private_keys(pem.of_key(r.P256_KEY))[0].public_key() == r.P256_KEY.public_key()
    with pytest.raises(SignetError, match="not Ed25519 or P-256"):
        pem.private_keys(pem.of_key(ec.generate_private_key(ec.SECP384R1())))
