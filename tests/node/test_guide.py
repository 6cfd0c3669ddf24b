"""docs/deploy.md, word for word. Only the image comes another way, as there is no registry."""

import re
import time

import pytest

from lab.node import manual
from lab.processes import wait_until

pytestmark = [pytest.mark.node, pytest.mark.timeout(400)]


@pytest.fixture
def follow(manifests, tmp_path):
    """Runs the commands under some headings, and returns what they printed."""
    commands = manual.blocks("deploy.md", "sh")
    unfollowed = set(commands) - {"Build the image"}

    def follow(*headings, **variables):
        unfollowed.difference_update(headings)
        script = "".join(commands[heading] for heading in headings)
        return manual.run(manifests, script, BACKUP=tmp_path, **variables)

    yield follow
    assert not unfollowed, "the guide has commands that no test runs"


def test_from_nothing_to_an_identity_and_through_a_restore_back_to_nothing(
    cluster, manifests, follow, tmp_path
):
    kubectl = cluster.plane.kubectl
    greeting = manual.blocks("deploy.md", "text")["Call it"]

    started = time.monotonic()
    assert "/ns/signet-example/sa/server" in follow("Start the issuer", "Run a workload")
    assert follow("Call it").endswith(greeting)
    print(f"From an empty cluster to mutual TLS: {time.monotonic() - started:.0f} s")

    follow("Grant the right to ask")
    assert (
        kubectl("auth", "can-i", "create", "csr", "--as=system:serviceaccount:shop:web") == "yes\n"
    )

    follow("Back up")
    assert not (manifests.root / "ca/ca.key").exists()
    manifests.set("SIGNET_ALLOW_SERVICE_ACCOUNTS", "signet-example:client,default:default")
    follow("Change a setting")

    # The server outlives the loss, and then trusts a client that the restored issuer signed for.
    kubectl("delete", "job/client", "--namespace=signet-example")
    kubectl("delete", "namespace", "signet-system")
    follow("Copy the key back", "Restore")
    follow("If the backup was not the newest", "Back up", NEWER=next(tmp_path.glob("ca-*")))
    assert len(list(tmp_path.glob("wrong-*/ca.key"))) == 1
    assert len(list(tmp_path.glob("ca-*/ca.key"))) == 2
    assert follow("Call it").endswith(greeting)

    # This copy of the bundle is in no namespace that the manifests own.
    copies = ("get", "configmaps", "-A", "--field-selector=metadata.name=interlink-trust-bundle")
    wait_until(lambda: "default " in kubectl(*copies), "a copy in the namespace default")

    follow("Uninstall")
    assert kubectl(*copies) == ""
    left = kubectl("get", "namespaces,clusterroles,priorityclasses", "--output=name").split()
    assert [name for name in left if re.search("/signet(-|$)", name)] == []
