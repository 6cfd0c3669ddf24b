"""No tenant can push the issuer past its memory limit, or keep it from its probes and requests."""

import subprocess
import sys
from functools import partial

import pytest

from lab import oversized, usage
from lab.node.memory_limit import memory_limit
from lab.site import CSRS, TRUST_DOMAIN, Site
from signet.pki.bundle import BUNDLE_NAME
from tests.node.limited_issuer import limited_issuer, scale
from tests.support import verdicts

pytestmark = [pytest.mark.node, pytest.mark.timeout(300)]

TENANTS = [f"tenant-{number}" for number in range(1000)]
METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}


@pytest.fixture(scope="module")
def site(cluster):
    site = Site(cluster.plane, "market")
    site.token("web")
    return site


@pytest.fixture(scope="module")
def manifests(manifests, site):
    allowed = (f"{namespace}:web" for namespace in (site.namespace, *TENANTS))
    manifests.set("SIGNET_ALLOW_SERVICE_ACCOUNTS", ",".join(allowed))
    manifests.set("SIGNET_SIGNER_NAME", site.signer_name)
    manifests.set("SIGNET_TRUST_DOMAIN", TRUST_DOMAIN)
    manifests.enable("metrics")
    return manifests


@pytest.fixture
def start(cluster, issuers, site):
    """One replica at a time, so that no other takes a share of the work."""
    scale(issuers, 0)
    yield partial(limited_issuer, cluster, issuers, site)
    with site.plane.admin.stream("DELETE", CSRS, headers=METADATA_ONLY, timeout=120) as deletion:
        deletion.raise_for_status()


def wait_for_denials(issuers, issuer, count):
    def denials():
        return issuer.metric("decisions_total", reason="ServiceAccount")

    issuers.wait_until(lambda: denials() >= count, f"{count} denials", seconds=240)


def test_the_limit_kills_a_process_that_exceeds_it():
    command = [sys.executable, "-c", f"input(); b'x' * {300 * usage.MIB}"]
    with (
        memory_limit(256 * usage.MIB) as limit,
        subprocess.Popen(command, stdin=subprocess.PIPE) as process,
    ):
        limit.confine(process.pid)
        process.communicate(b"\n")

        assert (process.returncode, limit.oom_kills()) == (-9, 1)


def test_requests_with_huge_names_and_a_restart(start, issuers, site):
    with start("340 huge names"):
        oversized.create_requests(site, (oversized.long_named() for _ in range(340)))

    with start("The same, after a restart"):
        [pod] = issuers.named("signet")
        issuers.wait_until(
            lambda: issuers.events(pod, "signet", "request cannot be answered"), "a warning"
        )


def test_large_requests_that_wait_at_the_start_are_all_denied(start, issuers, site):
    oversized.create_requests(site, [oversized.annotated()] * 1200)

    with start("1,200 large requests") as issuer:
        wait_for_denials(issuers, issuer, 1200)

    stored = site.plane.admin.get(CSRS, timeout=120).json()["items"]
    large = [csr for csr in stored if csr["metadata"]["name"].startswith(oversized.PREFIX)]
    assert [verdicts(csr["status"]) for csr in large] == [[("Denied", "ServiceAccount")]] * 1200


def test_requests_of_the_worst_shapes_are_denied_when_listed_and_when_watched(start, issuers, site):
    shapes = oversized.worst_shapes() * 2
    oversized.create_requests(site, shapes)

    with start("The worst shapes") as issuer:
        wait_for_denials(issuers, issuer, len(shapes))
        oversized.create_requests(site, shapes)
        wait_for_denials(issuers, issuer, 2 * len(shapes))


@pytest.fixture
def foreign_copies(site):
    worst = dict(zip(TENANTS, oversized.worst_shapes("v1"), strict=False))
    oversized.create_foreign_copies(site, {name: worst.get(name, {}) for name in TENANTS})
    yield
    for name in TENANTS:  # The namespaces stay: deleting them would take minutes.
        site.plane.admin.delete(f"/api/v1/namespaces/{name}/configmaps/{BUNDLE_NAME}")


def test_large_foreign_copies_and_a_label_on_a_namespace(start, issuers, foreign_copies):
    with start("1,000 foreign copies") as issuer:
        copies = partial(issuer.metric, "bundle_copies")
        issuers.wait_until(lambda: copies(state="foreign") == len(TENANTS), "every verdict")

        issuers.kubectl("label", "namespace", TENANTS[-1], "signet/waived=true")

        issuers.wait_until(lambda: copies(state="waived") == 1, "the label to be seen")
