"""Review under --service-profile: by itself, and then on a real API server."""

import attrs
import pytest

from lab.pod_requests import pod_request, pod_requests_path
from lab.site import CSRS
from signet.issuer.signing.review import review_csr, review_pod
from signet.kube.pod_request import PodRequest
from signet.pki import leaf, pem
from signet.pki.names import Account, SpiffeId
from signet.pki.profile import Profile
from signet.pki.refusal import Refusal
from signet.policy.allowlist import Allowlist
from tests.issuer import cases
from tests.issuer.service_cases import ADMITTED, NOT_ADMITTED, built
from tests.issuer.test_review import APPROVED, GOOD, RULES, WEB, refusal
from tests.pki import requests as r
from tests.support import answer_to, issuer_of, leaf_in, submit, until, verdicts

SERVICE_RULES = attrs.evolve(RULES, service_profile=True, cluster_domain="k.example")
SHOP = Allowlist.parse(["shop:*"])
NAMES = ("web.shop.svc", "*.web.shop.svc", "web.shop.svc.k.example", "*.web.shop.svc.k.example")
AS_SERVICE = attrs.evolve(APPROVED, public_key=r.P256_KEY.public_key(), dns_names=NAMES)
KEY_INFO, PROOF = r.key_info(r.P256_POINT, r.P256), r.ecdsa_by()(b"uid")
POD = PodRequest(
    "shop", GOOD.metadata, RULES.signer_name, "web", "web-0", "uid", 3600, False, b"", b"", b""
)


def csr(request, rules=SERVICE_RULES, **changes):
    return review_csr(attrs.evolve(GOOD, request=request, **changes), rules, SHOP)


def pod(rules=SERVICE_RULES, **changes):
    return review_pod(attrs.evolve(POD, **changes), rules, SHOP)


def test_a_p256_key_gets_the_names_of_its_account_however_it_asks():
    assert csr(built()(WEB)) == csr(leaf.request_for(WEB, r.P256_KEY)) == AS_SERVICE
    assert pod(key_info=KEY_INFO, proof=PROOF) == AS_SERVICE
    assert pod(stub_request=r.p256_der(WEB, attributes=[])) == AS_SERVICE
    assert pod(stub_request=r.p256_der("spiffe://a/b", subject=r.COMMON_NAME)) == AS_SERVICE


def test_an_ed25519_key_gets_the_default_profile_all_the_same():
    assert csr(GOOD.request) == APPROVED


def test_without_the_flag_the_denial_names_it():
    with pytest.raises(Refusal, match=r"^PublicKey: .* --service-profile$"):
        csr(built()(WEB), RULES)
    with pytest.raises(Refusal, match=r"^UnsupportedKeyType: .* --service-profile; .* ED25519$"):
        pod(RULES, key_info=KEY_INFO, proof=PROOF)


@pytest.mark.parametrize("case", ADMITTED | NOT_ADMITTED)
def test_a_hostile_request_is_refused(case):
    reason, make = (ADMITTED | NOT_ADMITTED)[case]
    assert refusal(csr, make(WEB)) == reason


def test_the_flag_lets_no_hostile_ed25519_request_through():
    for case, (reason, make) in (cases.ADMITTED | cases.NOT_ADMITTED).items():
        if make is not cases.ecdsa:
            assert refusal(csr, make(WEB)) == reason, case


@pytest.mark.parametrize(
    ("reason", "changes"),
    [
        ("CsrSignature", {"key_info": KEY_INFO, "proof": PROOF, "pod_uid": "another"}),
        ("CsrSignature", {"key_info": KEY_INFO}),
        ("CsrSignature", {"stub_request": r.p256_der(WEB, signature=PROOF)}),
        ("UnsupportedKeyType", {"key_info": r.key_info(b"\4" + bytes(64), r.P256)}),
        ("DnsName", {"key_info": KEY_INFO, "proof": PROOF, "service_account": "a.web"}),
    ],
)
def test_a_bad_pod_request_is_refused(reason, changes):
    assert refusal(pod, **changes) == reason


@pytest.mark.parametrize("name", ["a.web", "w" * 64])
def test_an_account_that_is_not_one_label_gets_only_the_default_profile(name):
    identity = SpiffeId("example.com", Account("shop", name))
    username = identity.account.username
    assert refusal(csr, built()(identity), username=username) == "DnsName"
    assert csr(r.request_pem(identity), username=username).identity == identity


async def test_a_csr_is_signed_and_each_reason_reaches_the_requester(site, log):
    good = submit(site, request=built()(site.identity()))
    expected = {submit(site, request=make(site.identity())): why for why, make in ADMITTED.values()}
    expected[submit(site, "a.web", request=built()(site.identity("a.web")))] = "DnsName"
    async with issuer_of(site, service_profile=True, allow=("web", "a.web")):
        issued = leaf_in(await answer_to(site, good))
        for name, reason in expected.items():
            assert verdicts(await answer_to(site, name)) == [("Denied", reason)]
    assert leaf.dns_names_in(issued)[2] == f"web.{site.namespace}.svc.cluster.local"
    leaf.check_profile(issued, site.identity(), site.authority.root)


def test_the_api_server_refuses_the_other_cases_itself(site):
    with site.plane.client(site.token()) as api:
        for case, (_, make) in NOT_ADMITTED.items():
            response = api.post(CSRS, json=site.csr(request=make(site.identity())))
            assert response.status_code == 422, case


async def test_a_pod_certificate_is_signed(site):
    site.grant_issuer("signet-pod-certificates", "signet-pod-certificates-roots")
    created = site.plane.create(pod_requests_path(site), pod_request(site, profile=Profile.SERVICE))
    path = f"{pod_requests_path(site)}/{created['metadata']['name']}"
    async with issuer_of(site, service_profile=True, pod_certificates=True):
        status = await until(lambda: site.plane.admin.get(path).json()["status"])
    [issued] = pem.certificates(status["certificateChain"].encode())
    assert issued.subject.rfc4514_string() == f"CN=web.{site.namespace}.svc"
    leaf.check_profile(issued, site.identity(), site.authority.root)
