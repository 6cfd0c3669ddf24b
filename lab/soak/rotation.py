"""A rotation that stands still for a day, unless a wrong clock moves it on."""

import json
from datetime import timedelta

from cryptography import x509

from lab.site import Site
from signet.ca import rotation
from signet.pki.bundle import BUNDLE_NAME
from signet.runtime import clock

PUBLISH = f"--publish-bundle={BUNDLE_NAME}"
# The first root's leaves have a day to run, and the third has a day to wait before it signs.
STANDING = ["retiring", "signing", "published"]


def prepare(site: Site) -> x509.Certificate:
    """Hand over to a second root and add a third. Returns the second."""
    signer = _add_root(site)
    issuer = site.start_issuer(PUBLISH, "--rotation-overlap-seconds=1")
    issuer.wait_until(lambda: stages(site) == STANDING[:2], "the second root to sign")
    issuer.stop()
    _add_root(site)
    return signer


def stages(site: Site) -> list[str]:
    """Of each root in the journal, oldest first."""
    record = site.plane.admin.get(f"/api/v1/namespaces/{site.home}/configmaps/signet-roots")
    roots = json.loads(record.raise_for_status().json()["data"]["roots.json"])["roots"]
    steps = ("dropped", "signing", "published")
    found = [next((step for step in steps if root.get(step)), "added") for root in roots]
    return [
        "retiring" if stage == "signing" and "signing" in found[number + 1 :] else stage
        for number, stage in enumerate(found)
    ]


def _add_root(site: Site) -> x509.Certificate:
    successor = rotation.Successor(clock.now(), timedelta(days=365))
    added = rotation.add_successor(site.ca_dir, successor).added
    assert added
    return added
