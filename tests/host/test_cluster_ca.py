"""Which CAs a host trusts for the API server, as kube-root-ca.crt changes."""

import pytest
import trio
import trustme
from hypothesis import given
from hypothesis import strategies as st

from lab.processes import wait_until
from signet.host import documents
from signet.host.daemon import cluster_ca
from signet.host.daemon.state import ServerCas, StateDirectory
from signet.host.protocol import Claim
from tests.host.samples import CA_PEM, CLAIM
from tests.host.support import new_root, publish, publish_cluster_ca, wait_for_credential

pytestmark = pytest.mark.usefixtures("quick_polls")
NEW, NEWER, GATEWAY = (trustme.CA() for _ in range(3))


def texts(*cas):
    return frozenset(ca.cert_pem.bytes().decode() for ca in cas)


ANY_CA = st.sampled_from(sorted(texts(NEW, NEWER, GATEWAY) | {CA_PEM}))
SOME_CAS = st.lists(ANY_CA, min_size=1, unique=True).map(tuple)


@given(SOME_CAS, st.lists(st.tuples(SOME_CAS, ANY_CA, st.booleans()), max_size=6))
def test_no_step_loses_the_servers_ca_or_lacks_a_published_one(enrolled, steps):
    async def follow():
        current = ServerCas("id", enrolled)
        for published, serving, is_reachable in steps:

            async def works(candidate, serving=serving, is_reachable=is_reachable):
                return is_reachable and serving in candidate.trusted

            before, current = current, await cluster_ca.next_cas(current, published, works)
            assert set(published) <= current.trusted <= before.trusted | set(published)
            assert serving in current.trusted or serving not in before.trusted
            if is_reachable and serving in published:
                assert current.trusted == set(published)
            elif not is_reachable:
                assert current.trusted >= before.trusted

    trio.run(follow)


@pytest.fixture
def claimed(host, signet, proxy):
    """It reaches the API server through the proxy, whose certificate a test can change."""
    assert signet(*host.enroll_command(server=proxy.url)).status == 0
    wait_for_credential(host)
    return host


def wait_until_trusting(machine, *cas):
    def is_trusting():
        return (stored := machine.state.server_cas()) and stored.trusted == texts(*cas)

    wait_until(is_trusting, "other CAs")


def assert_connects(machine, proxy, ca):
    proxy.serve_with(ca)
    proxy.cut()
    roots = machine.site.bundle_file.read_text() + new_root(machine.site)
    publish(machine.site, roots)
    wait_until(lambda: machine.state.bundle_file.read_text() == roots, "a new bundle")


def test_a_ca_that_is_published_too_early_is_added_and_replaces_the_old_one_later(
    claimed, site, proxy, monkeypatch
):
    monkeypatch.setattr(cluster_ca, "RETRY_SECONDS", 0)
    publish_cluster_ca(site, NEW)
    wait_until_trusting(claimed, site.plane.serving_ca, NEW)
    assert_connects(claimed, proxy, NEW)
    wait_until_trusting(claimed, NEW)


def test_a_gateways_ca_stays_while_the_clusters_come_and_go():
    stored = ServerCas("id", texts(GATEWAY), texts(NEW))

    async def works(candidate):
        return texts(GATEWAY) <= candidate.trusted

    following = trio.run(cluster_ca.next_cas, stored, tuple(texts(NEWER)), works)
    assert following.trusted == texts(GATEWAY, NEWER)


def test_nonsense_changes_nothing(claimed, site, proxy, log):
    publish_cluster_ca(site, "nonsense")
    [warning] = wait_until(lambda: log.events("cluster CA update failed"), "a warning")
    assert "kube-root-ca.crt: holds no PEM block" in warning["error"]
    assert_connects(claimed, proxy, site.plane.serving_ca)


def test_a_reset_forgets_the_cas(claimed, site, signet):
    publish_cluster_ca(site, site.plane.serving_ca, NEW)
    wait_until_trusting(claimed, site.plane.serving_ca, NEW)
    assert signet("host", "reset", "--yes", *claimed.where).status == 0
    assert claimed.state.server_cas() is None


async def authorities_of(claim, state):
    follower = cluster_ca.ClusterCaFollower(claim, state)
    return (await follower.cluster().credentials()).authorities


async def test_stored_cas_count_only_if_they_are_whole_and_of_this_claim(tmp_path, log):
    claim, state = documents.structure(CLAIM, Claim), StateDirectory(tmp_path)
    state.store_server_cas(ServerCas(claim.id, (), texts(NEW)))
    assert await authorities_of(claim, state) == NEW.cert_pem.bytes()
    state.store_server_cas(ServerCas("f" * 16, (), texts(NEW)))
    assert await authorities_of(claim, state) == CA_PEM.encode()
    state.store_server_cas(ServerCas(claim.id, (), texts(NEW)))
    file = tmp_path / "cluster-ca.json"
    file.write_text(file.read_text().replace("MII", "?"))
    assert await authorities_of(claim, state) == CA_PEM.encode()
    assert log.events("using the cluster CA of the claim")


async def test_a_host_that_uses_the_systems_cas_keeps_to_them(tmp_path):
    claim, state = documents.structure(CLAIM | {"server_ca": None}, Claim), StateDirectory(tmp_path)
    await cluster_ca.ClusterCaFollower(claim, state).run(api=None)
    assert await authorities_of(claim, state) is None
