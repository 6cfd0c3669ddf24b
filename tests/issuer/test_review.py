"""The review, with no API server."""

import base64
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import attrs
import pytest
from cryptography import x509
from hypothesis import example, given

from signet.errors import SignetError
from signet.issuer.signing.review import Approved, Rules, review_csr, review_pod
from signet.issuer.signing.signer import Signer
from signet.kube.csr import SigningRequest
from signet.kube.objects import Metadata
from signet.kube.pod_request import PodRequest
from signet.pki import leaf
from signet.pki.bundle import Bundle
from signet.pki.names import Account, SpiffeId
from signet.pki.refusal import Refusal
from signet.policy.allowlist import Allowlist
from signet.runtime.changes import Observable
from tests.issuer.cases import ADMITTED, NOT_ADMITTED, ecdsa
from tests.pki import requests as r
from tests.pki.certificates import new_authority
from tests.support import mutations

NOW = datetime(2030, 1, 1, tzinfo=UTC)
AUTHORITY = new_authority(NOW)
RULES = Rules("example.com/signet", "example.com", 7200)
ALLOWLIST = Allowlist.parse(["shop:web"])
WEB = SpiffeId("example.com", Account("shop", "web"))
GOOD = SigningRequest(
    metadata=Metadata("web", "1"),
    signer_name=RULES.signer_name,
    username="system:serviceaccount:shop:web",
    pod=None,
    usages=leaf.USAGES,
    expiration_seconds=3600,
    request=r.request_pem(WEB),
)
APPROVED = Approved(WEB, r.KEY.public_key(), timedelta(hours=1))


def review(**changes):
    return review_csr(attrs.evolve(GOOD, **changes), RULES, ALLOWLIST)


def refusal(reviewer, *arguments, **changes):
    with pytest.raises(Refusal) as refused:
        reviewer(*arguments, **changes)
    message = str(refused.value)
    assert message.startswith(f"{refused.value.reason}: ")
    assert message.isprintable()
    assert len(message) < 1000
    return refused.value.reason


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"usages": leaf.USAGES[::-1]},
        {"request": GOOD.request.replace(b"\n", b"\r\n")},
        {"request": GOOD.request.rstrip()},
        {"request": leaf.request_for(WEB, r.KEY)},
        {"request": r.request_pem(WEB, attributes=[r.asking_for(r.san(r.uri(WEB), critical=b""))])},
    ],
    ids=["plain", "usages reordered", "CRLF", "no last newline", "the agent's", "SAN not critical"],
)
def test_a_good_request_is_approved(changes):
    assert review(**changes) == APPROVED


@pytest.mark.parametrize("seconds", [600, 7200])
def test_both_ends_of_the_range_are_allowed(seconds):
    assert review(expiration_seconds=seconds).lifetime.total_seconds() == seconds


@pytest.mark.parametrize(
    ("reason", "changes"),
    [
        ("SignerName", {"signer_name": "example.com/other"}),
        ("Username", {"username": "shop:web"}),
        ("Username", {"username": "system:serviceaccount:shop"}),
        ("Username", {"username": "system:serviceaccount:shop:web:x"}),
        ("Username", {"username": "system:serviceaccount:shop:web\n"}),
        ("Username", {"username": "system:serviceaccount:shop:../sa/x" + "y" * 9000}),
        ("ServiceAccount", {"username": "system:serviceaccount:shop:db"}),
        ("ServiceAccount", {"username": "system:serviceaccount:web:shop"}),
        ("Usages", {"usages": leaf.USAGES[:2]}),
        ("Usages", {"usages": (*leaf.USAGES, "cert sign")}),
        ("Usages", {"usages": (*leaf.USAGES, "client auth")}),
        ("Expiration", {"expiration_seconds": None}),
        ("Expiration", {"expiration_seconds": 599}),
        ("Expiration", {"expiration_seconds": 7201}),
    ],
)
def test_what_the_api_server_recorded_is_checked(reason, changes):
    assert refusal(review, **changes) == reason


@pytest.mark.parametrize("case", ADMITTED | NOT_ADMITTED)
def test_a_hostile_request_is_refused(case):
    reason, make = (ADMITTED | NOT_ADMITTED)[case]
    assert refusal(review, request=make(WEB)) == reason


def test_a_signature_with_unused_bits_is_refused():
    # Find a good signature whose last bit is clear, so that the padding is legal DER.
    requests = (r.request_der(f"{WEB}{n}", padding=b"\1") for n in range(99))
    request = next(candidate for candidate in requests if candidate[-1] % 2 == 0)
    assert refusal(review, request=r.as_pem(request)) == "CsrSignature"


def test_the_first_failing_rule_gives_the_reason():
    fields = {"username": "x", "usages": (), "expiration_seconds": 1}
    parts = {
        "version": b"\x02\x01\x01",
        "key": r.key_info(r.IDENTITY_POINT),
        "subject": r.COMMON_NAME,
        "attributes": [],
        "signature": bytes(64),
    }
    reasons = []
    for mended in [*fields, *parts, None]:
        reasons.append(refusal(review, request=r.request_pem("spiffe://x", **parts), **fields))
        fields.pop(mended, None)
        parts.pop(mended, None)
    assert " ".join(reasons) == (
        "Username Usages Expiration MalformedCsr PublicKey Subject Extensions CsrSignature Identity"
    )


def signed_anew(info):
    """A requester holds the key, so it can sign whatever it likes."""
    return r.as_pem(r.sequence(info, r.ED25519, r.der(0x03, b"\0", r.KEY.sign(info))))


INFO = x509.load_pem_x509_csr(GOOD.request).tbs_certrequest_bytes


@given(
    mutations(GOOD.request)
    | mutations(r.request_der(WEB)).map(r.as_pem)
    | mutations(INFO).map(signed_anew)
)
@example(signed_anew(INFO))
def test_whatever_is_approved_yields_the_fixed_profile_for_the_caller(request_bytes):
    with suppress(Refusal):
        approved = review(request=request_bytes)
        assert approved == APPROVED
        built = leaf.build(
            AUTHORITY, approved.identity, approved.public_key, NOW, approved.lifetime
        )
        leaf.Svid(r.KEY, built).check(WEB, timedelta(hours=1), Bundle((AUTHORITY.root,)), NOW)


# Pod requests, shaped as the published schema of each version has them.
KEY_AND_PROOF = {"pkixPublicKey": r.key_info(), "proofOfPossession": r.KEY.sign(b"pod-uid")}
STUB = {"stubPKCS10Request": r.request_der(WEB, attributes=[])}
ECDSA_STUB = base64.b64decode(b"".join(ecdsa(WEB).splitlines()[1:-1]))


def review_pod_spec(fields):
    spec = {
        "signerName": RULES.signer_name,
        "podName": "web-0",
        "podUID": "pod-uid",
        "serviceAccountName": "web",
        "serviceAccountUID": "account-uid",
        "nodeName": "n1",
        "nodeUID": "node-uid",
        "maxExpirationSeconds": 3600,
    } | {k: base64.b64encode(v).decode() if isinstance(v, bytes) else v for k, v in fields.items()}
    item = {"metadata": {"namespace": "shop", "name": "a", "resourceVersion": "1"}, "spec": spec}
    return review_pod(PodRequest.from_json(item), RULES, ALLOWLIST)


@pytest.mark.parametrize(
    "fields",
    [
        KEY_AND_PROOF,
        KEY_AND_PROOF | {"unverifiedUserAnnotations": {}},
        STUB | {"pkixPublicKey": None, "proofOfPossession": None},
        STUB,
        {"stubPKCS10Request": r.request_der("spiffe://example.com/ns/shop/sa/admin")},
    ],
    ids=["v1alpha1", "v1beta1 in 1.35", "v1beta1 in 1.36", "v1", "a stub's names are ignored"],
)
def test_each_version_of_a_pod_request_is_approved_alike(fields):
    assert review_pod_spec(fields) == APPROVED


@pytest.mark.parametrize(
    ("reason", "fields"),
    [
        ("SignerName", STUB | {"signerName": "example.com/other"}),
        ("ServiceAccount", STUB | {"serviceAccountName": "db"}),
        ("InvalidUnverifiedUserAnnotations", STUB | {"unverifiedUserAnnotations": {"a.io/b": "c"}}),
        ("UnsupportedKeyType", {"stubPKCS10Request": ECDSA_STUB}),
        ("UnsupportedKeyType", {}),
        ("MalformedCsr", {"stubPKCS10Request": b"junk"}),
        ("CsrSignature", {"stubPKCS10Request": r.request_der(WEB, signature=bytes(64))}),
        ("CsrSignature", KEY_AND_PROOF | {"podUID": "another"}),
    ],
)
def test_a_bad_pod_request_is_refused(reason, fields):
    assert refusal(review_pod_spec, fields) == reason


def test_base64_with_stray_bits_is_refused():
    padded = next(pem for n in range(3) if b"=" in (pem := r.request_pem(f"{WEB}{'x' * n}")))
    last = padded.index(b"=") - 1
    stray = padded[:last] + bytes([padded[last] + 1]) + padded[last + 1 :]
    assert refusal(review, request=stray) == "MalformedCsr"


async def test_the_signer_checks_its_ca_at_each_signature():
    early = Signer(Observable(AUTHORITY), lambda: NOW - timedelta(days=1))
    with pytest.raises(SignetError, match="the time here is"):
        await early.sign(APPROVED, NOW)
