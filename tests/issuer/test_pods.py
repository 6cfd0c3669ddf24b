"""PodCertificateRequests and the ClusterTrustBundle, on a real API server."""

import json
from datetime import datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from hypothesis import given
from hypothesis import strategies as st

from lab.fault_proxy import FORWARD, reply
from lab.pod_requests import pod_request, pod_requests_path
from signet.ca import rotation
from signet.issuer.runnable import AllowlistSource
from signet.issuer.signing import pod_certificate
from signet.pki import pem
from signet.pki.authority import is_signed_by
from signet.policy.allowlist import Allowlist
from signet.runtime import clock as wall
from tests.pki.requests import IDENTITY_POINT, KEY, forged_signature, key_info, request_der
from tests.spies import one_more
from tests.support import answer_to, issuer_of, metrics_of, replace_ca, submit, until


@pytest.fixture
def site(site):
    site.grant_issuer("signet-pod-certificates", "signet-pod-certificates-roots")
    return site


def issuer_for_pods(site, **options):
    return issuer_of(site, pod_certificates=True, state_namespace=site.home, **options)


def ask(site, account="web", **spec):
    """Returns a function that reads the request's status."""
    created = site.plane.create(pod_requests_path(site), pod_request(site, account, **spec))
    path = f"{pod_requests_path(site)}/{created['metadata']['name']}"
    return lambda: site.plane.admin.get(path).json()["status"]


def verdict(status):
    [condition] = status["conditions"]
    return condition["type"], condition["reason"]


def trust_bundle(site):
    name = f"{site.signer_name.replace('/', ':')}:roots"
    path = f"/apis/certificates.k8s.io/v1beta1/clustertrustbundles/{name}"
    return site.plane.admin.get(path).json().get("spec")


@pytest.mark.parametrize(("asked", "granted"), [(3600, 3600), (7862400, 7200)])
async def test_a_pod_gets_the_lower_of_its_lifetime_and_ours(site, log, asked, granted):
    async with issuer_for_pods(site, max_ttl_seconds=7200) as issuer:
        status = await until(ask(site, maxExpirationSeconds=asked))
        line = await log.wait_for("issued")
        assert metrics_of(issuer)['signet_queue_depth{resource="podcertificaterequests"}'] <= 1
    [leaf] = pem.certificates(status["certificateChain"].encode())
    start, end = leaf.not_valid_before_utc, leaf.not_valid_after_utc
    names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert verdict(status) == ("Issued", "SignetPolicyApproved")
    assert [name.value for name in names] == [str(site.identity())]
    assert is_signed_by(leaf, site.authority.root)
    assert (end - start).total_seconds() == granted
    assert 120 <= (wall.now() - start).total_seconds() < 125
    assert 0.44 < (datetime.fromisoformat(status["beginRefreshAt"]) - start) / (end - start) <= 0.5
    assert line["pod"].startswith("pod-")


@given(st.integers(3600, 7862400), st.floats(0, 1))
def test_refresh_is_within_the_limits_of_the_api(seconds, jitter):
    assert (
        600
        <= pod_certificate.refresh_after(timedelta(seconds=seconds), jitter).total_seconds()
        <= seconds / 2
    )


def ecdsa_fields():
    key = ec.generate_private_key(ec.SECP256R1())
    return {
        "podUID": "uid",
        "pkixPublicKey": key.public_key().public_bytes(
            Encoding.DER, PublicFormat.SubjectPublicKeyInfo
        ),
        "proofOfPossession": key.sign(b"uid", ec.ECDSA(SHA256())),
    }


SMALL_ORDER = {"pkixPublicKey": key_info(IDENTITY_POINT), "proofOfPossession": forged_signature()}


@pytest.mark.parametrize("fields", [ecdsa_fields(), SMALL_ORDER], ids=["ECDSA", "small order"])
async def test_other_keys_are_denied_with_the_remedy(site, fields):
    async with issuer_for_pods(site):
        status = await until(ask(site, **fields))
    assert verdict(status) == ("Denied", "UnsupportedKeyType")
    assert "keyType: ED25519" in status["conditions"][0]["message"]


async def test_an_account_off_the_allowlist_waits_before_it_is_denied(
    site, log, reviews, monkeypatch
):
    source = AllowlistSource(None)
    async with issuer_for_pods(site, allowlist=source):
        late, never = ask(site, "late"), ask(site, "never")
        await until(lambda: len(reviews) == 2)
        source.current.set(Allowlist.parse([f"{site.namespace}:web"]))
        await log.wait_for("waiting for the allowlist", 2)
        source.current.set(Allowlist.parse([f"{site.namespace}:late"]))
        assert verdict(await until(late))[0] == "Issued"
        assert 100 < reviews[2].seconds <= 120
        assert never() == {}
        monkeypatch.setattr(pod_certificate, "ALLOWLIST_GRACE_SECONDS", 0)
        source.current.set(Allowlist.parse([f"{site.namespace}:web"]))
        assert verdict(await until(never)) == ("Denied", "ServiceAccount")


async def test_a_retry_does_not_wait_for_the_end_of_that_wait(site, proxy, log):
    source, faults = AllowlistSource(Allowlist.of([])), [reply(503)]

    def fail_once(call):
        return faults.pop() if faults and call.target.endswith("/status") else FORWARD

    proxy.intercept = fail_once
    async with issuer_for_pods(site, server=proxy.url, allowlist=source):
        status = ask(site)
        await log.wait_for("waiting for the allowlist")
        source.current.set(Allowlist.parse([f"{site.namespace}:web"]))
        assert (verdict(await until(status))[0], faults) == ("Issued", [])


async def test_an_expiring_ca_leaves_the_request_pending_until_a_new_one_signs(site, log):
    replace_ca(site, timedelta(hours=2))
    status = ask(site)
    async with issuer_for_pods(site):
        assert "outlive its CA" in (await log.wait_for("request left pending"))["error"]
        assert status() == {}
        rotation.replace_all(site.ca_dir, rotation.Successor(wall.now(), timedelta(days=9)))
        assert verdict(await until(status))[0] == "Issued"


async def test_a_request_waits_while_no_root_may_sign(site, proxy, reviews):
    proxy.intercept = lambda call: reply(503) if "signet-roots" in call.target else FORWARD
    status = ask(site)
    async with issuer_for_pods(site, server=proxy.url, ready=False) as issuer:
        depth = 'signet_queue_depth{resource="podcertificaterequests"}'
        await until(lambda: metrics_of(issuer).get(depth))
        await until(lambda: reviews)
        assert status() == {}
        proxy.intercept = lambda _: FORWARD
        assert verdict(await until(status))[0] == "Issued"


async def test_the_trust_bundle_follows_a_rotation(site):
    def current():
        return {"signerName": site.signer_name, "trustBundle": site.bundle_file.read_text()}

    async with issuer_for_pods(site):
        await until(lambda: trust_bundle(site) == current())
        rotation.add_successor(site.ca_dir, rotation.Successor(wall.now(), timedelta(days=9)))
        await until(lambda: trust_bundle(site) == current())
    assert current()["trustBundle"].count("BEGIN") == 2


async def test_an_api_that_appears_later_is_picked_up(site, proxy, log, discoveries):
    faults = iter([reply(503), reply(503)])

    def hide(call):
        is_discovery = call.target.endswith(("/v1alpha1", "/v1beta1"))
        return next(faults, reply(404)) if is_discovery else FORWARD

    proxy.intercept = hide
    async with issuer_for_pods(site, server=proxy.url):
        status = ask(site)
        assert "certificate" in await answer_to(site, submit(site))
        await one_more(discoveries)
        assert status() == {}
        proxy.intercept = lambda _: FORWARD
        assert verdict(await until(status))[0] == "Issued"
    said = sorted(line["resource"] for line in log.events("API not served"))
    assert said == ["clustertrustbundles", "podcertificaterequests"]


@pytest.mark.parametrize("version", ["v1beta1", "v1"])
async def test_versions_that_this_api_server_lacks_are_spoken(site, proxy, version):
    """The replies follow the published schemas."""
    group, item = (
        f"/apis/certificates.k8s.io/{version}",
        pod_request(site, stubPKCS10Request=request_der("", attributes=[])),
    )
    del item["spec"]["pkixPublicKey"], item["spec"]["proofOfPossession"]
    item["metadata"] |= {"uid": "u", "resourceVersion": "7"}

    def serve(call):
        if call.target == group:
            return reply(200, json.dumps({"resources": [{"name": "podcertificaterequests"}]}))
        if not call.target.startswith(group) or "podcertificaterequests" not in call.target:
            return FORWARD
        if call.is_watch:
            return b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
        return reply(200, json.dumps({"metadata": {"resourceVersion": "8"}, "items": [item]}))

    proxy.intercept = serve
    async with issuer_for_pods(site, server=proxy.url):
        write, *_ = await until(lambda: [c for c in proxy.calls if c.target.endswith("/status")])
    sent, name = json.loads(write.body), item["metadata"]["name"]
    assert (
        write.target == f"{group}/namespaces/{site.namespace}/podcertificaterequests/{name}/status"
    )
    assert sent["metadata"] == {"name": name, "resourceVersion": "7"}
    assert set(sent["status"]) == {
        "conditions",
        "certificateChain",
        "notBefore",
        "beginRefreshAt",
        "notAfter",
    }
    assert (
        pem.certificates(sent["status"]["certificateChain"].encode())[0].public_key()
        == KEY.public_key()
    )


async def test_a_version_that_goes_is_left_for_the_next(site, proxy, log):
    async with issuer_for_pods(site, server=proxy.url):
        await until(lambda: trust_bundle(site))
        proxy.intercept = lambda call: reply(404) if "/v1beta1" in call.target else FORWARD
        await log.wait_for("API served", 3)
        rotation.add_successor(site.ca_dir, rotation.Successor(wall.now(), timedelta(days=9)))
        await until(lambda: trust_bundle(site)["trustBundle"] == site.bundle_file.read_text())


@pytest.mark.parametrize("served", [("v1", "v1beta1"), ("v1",)])
async def test_a_key_that_v1_hides_is_never_a_reason_to_deny(site, proxy, log, served):
    """As 1.37 shows the request of a 1.35 kubelet. The replies follow the published schemas."""
    item = pod_request(site)
    item["metadata"] |= {"uid": "u", "resourceVersion": "7"}
    hidden = ("pkixPublicKey", "proofOfPossession")
    as_v1 = item | {"spec": {k: v for k, v in item["spec"].items() if k not in hidden}}

    def serve(call):
        _, _, group, version, *rest = [*call.target.split("/"), "", ""]
        if group != "certificates.k8s.io" or version not in served:
            return FORWARD
        if not rest[0]:
            return reply(200, json.dumps({"resources": [{"name": "podcertificaterequests"}]}))
        if "podcertificaterequests" not in call.target:
            return FORWARD
        if call.is_watch:
            return b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
        items = [as_v1 if version == "v1" else item]
        return reply(200, json.dumps({"metadata": {"resourceVersion": "8"}, "items": items}))

    def answers():
        writes = (json.loads(c.body) for c in proxy.calls if c.target.endswith("/status"))
        return {verdict(write["status"])[0] for write in writes}

    proxy.intercept = serve
    async with issuer_for_pods(site, server=proxy.url):
        await until(lambda: answers() or log.events("request left pending"))
    assert answers() == ({"Issued"} if "v1beta1" in served else set())
