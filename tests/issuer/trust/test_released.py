"""What the first release stored opens whole, and its copies of the bundle are taken over."""

import json
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from cryptography import x509

from signet.pki.authority import fingerprint
from signet.runtime import clock as wall
from tests.issuer.trust.support import KEY, is_signing, publishing, stored, text_of
from tests.support import MovableClock, metrics_of, until

RELEASED = Path(__file__).parents[2] / "fixtures/released/roots"
COPIES = ("copy-home", "copy-workloads", "cluster-trust-bundle")
MINUTE, TWENTY_YEARS = timedelta(minutes=1), timedelta(days=20 * 365)


def restore_object(site, file):
    """Under this site's names, since tests share one API server. Returns the object's path."""
    item = json.loads(file.read_text().replace("released", site.namespace))
    metadata = item["metadata"]
    del metadata["uid"], metadata["resourceVersion"]
    if item["kind"] == "ConfigMap":
        collection = f"/api/v1/namespaces/{metadata['namespace']}/configmaps"
    else:
        collection = f"/apis/{item['apiVersion']}/clustertrustbundles"
    site.plane.create(collection, item)
    return f"{collection}/{metadata['name']}"


def recorded_roots(site):
    """As plain JSON, so that a field which today's parser passes over is missed."""
    return json.loads(stored(site, site.home, "signet-roots")["data"]["roots.json"])["roots"]


@pytest.fixture
def released(site, stage):
    """The paths of the copies."""
    site.grant_issuer("signet-pod-certificates")
    shutil.rmtree(site.ca_dir)
    shutil.copytree(RELEASED / stage / "ca", site.ca_dir)
    restore_object(site, RELEASED / stage / "signet-roots.json")
    copies = [restore_object(site, RELEASED / stage / f"{name}.json") for name in COPIES]
    yield copies
    for path in copies:  # The next test's issuer has the same roots, and would report them.
        site.plane.admin.delete(path)


# `trusted` and `signer` count the roots in the CA's files.
@pytest.mark.parametrize(
    ("stage", "age", "trusted", "signer", "compromised"),
    [
        pytest.param("rotating", MINUTE, [0, 1, 2], 1, 0, id="a rotation stands"),
        pytest.param("rotating", TWENTY_YEARS, [1, 2], 2, 0, id="a rotation goes on years later"),
        pytest.param("compromised", MINUTE, [0], 0, 3, id="stolen roots stay out"),
        pytest.param("compromised", TWENTY_YEARS, [0], 0, 3, id="and do so years later"),
    ],
)
async def test_the_issuer_carries_on_from_what_was_released(
    site, log, released, age, trusted, signer, compromised
):
    roots = x509.load_pem_x509_certificates(site.bundle_file.read_bytes())
    bundle, before = text_of(*(roots[number] for number in trusted)), recorded_roots(site)
    then = datetime.fromisoformat(before[-1]["published"]) + age
    clock = MovableClock(seconds=(then - wall.now()).total_seconds())
    labels = {"app.kubernetes.io/managed-by": "signet", "signet/owner": site.home}

    def is_taken_over(path):
        copy = site.plane.admin.get(path).json()
        text = copy["data"][KEY] if "data" in copy else copy["spec"]["trustBundle"]
        return (copy["metadata"]["labels"], text) == (labels, bundle)

    async with publishing(site, clock=clock, pod_certificates=True) as issuer:
        await until(lambda: all(map(is_taken_over, released)))
        await until(lambda: metrics_of(issuer)['signet_bundle_copies{state="current"}'] == 3)
        assert await is_signing(site, roots[signer])

    after = recorded_roots(site)
    for old, new in zip(before, after, strict=True):
        if "dropped" in new:
            old.pop("certificate", None)
        assert old.items() <= new.items()
    live = [root["fingerprint"] for root in after if "dropped" not in root]
    assert live == [fingerprint(roots[number]) for number in trusted]
    assert sum("compromised" in root for root in after) == compromised
    assert [entry for entry in log.entries if entry["level"] == "warning"] == []
