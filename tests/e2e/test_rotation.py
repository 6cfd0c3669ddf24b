"""Two workloads shake hands without pause while two issuers go through a whole rotation."""

from datetime import timedelta

import pytest
import trio

from signet.agent import service
from signet.ca import rotation
from signet.issuer.trust import ca_loader
from signet.pki import pem
from signet.pki.authority import is_signed_by
from signet.runtime import clock as wall
from signet.runtime import files
from tests.e2e.workloads import handshake
from tests.support import MovableClock, agent_of, issuer_of, until

pytestmark = pytest.mark.e2e
NAME = "interlink-trust-bundle"
SECOND = timedelta(seconds=1)


async def test_no_handshake_fails(site, log, monkeypatch):
    monkeypatch.setattr(ca_loader, "LOOK_SECONDS", 0.1)
    monkeypatch.setattr(service, "LOOK_SECONDS", 0.1)
    site.grant_issuer("signet-roots", "signet-bundles")
    accounts, clock, seen = ("web", "db"), MovableClock(), []
    mounted = {account: site.directory / f"{account}.pem" for account in accounts}

    def signers():
        leaves = (
            pem.certificates((site.output_dir(a) / "tls.crt").read_bytes())[0] for a in accounts
        )
        return {is_signed_by(leaf, site.authority.root) for leaf in leaves}

    async def kubelet(account, lag):
        """Each workload gets the published bundle late, and not at the same time as the other."""
        while True:
            copy = site.plane.admin.get(f"/api/v1/namespaces/{site.namespace}/configmaps/{NAME}")
            await trio.sleep(lag)
            if copy.is_success:
                files.replace(
                    mounted[account], copy.json()["data"]["ca-bundle.pem"].encode(), 0o644
                )

    async def traffic():
        while True:
            handshake(site.output_dir("web"), site.output_dir("db"), mounted["web"], mounted["db"])
            seen.append((signers(), len(pem.certificates(mounted["web"].read_bytes()))))
            await trio.sleep(0.002)

    def issuer():
        options = {"publish_bundle": NAME, "state_namespace": site.home, "allow": accounts}
        return issuer_of(site, clock=clock, rotation_overlap_seconds=4, **options)

    def agent(account, renews_every):
        renew_before = 300 * SECOND - renews_every * SECOND
        return agent_of(
            site,
            account=account,
            bundle_file=mounted[account],
            lifetime=600 * SECOND,
            renew_before=renew_before,
        )

    async with issuer(), issuer(), trio.open_nursery() as nursery:
        nursery.start_soon(kubelet, "web", 0.05)
        nursery.start_soon(kubelet, "db", 0.5)
        await until(lambda: all(path.exists() for path in mounted.values()))
        async with agent("web", 1) as web, agent("db", 3) as db:
            await until(lambda: not web.problems() + db.problems())
            nursery.start_soon(traffic)
            await until(lambda: seen)
            rotation.add_successor(site.ca_dir, rotation.Successor(wall.now(), timedelta(days=9)))
            await until(lambda: seen[-1] == ({False}, 2))
            assert log.events("renewal failed") == []
            # Only the issuers' clock moves on, so the agents keep the leaves that they have.
            clock.step(days=1, minutes=6)
            await until(lambda: seen[-1] == ({False}, 1))
            handshakes = len(seen)
            await until(lambda: len(seen) > handshakes + 100)
        nursery.cancel_scope.cancel()
    assert seen[0] == ({True}, 1)
    assert ({True}, 2) in seen
