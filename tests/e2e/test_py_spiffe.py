"""py-spiffe, on gRPC's C core, as a client of the Workload API."""

import re
import sys
from contextlib import asynccontextmanager

import pytest
import trio
from spiffe import TrustDomain, WorkloadApiClient, X509Source

from lab import CHECKOUT
from lab.processes import clean_environment
from lab.site import TRUST_DOMAIN
from tests.agent.workload_api.scenario import follow_the_agent
from tests.agent.workload_api.support import short_path
from tests.support import agent_of, issuer_of

pytestmark = pytest.mark.e2e
DOMAIN = TrustDomain(TRUST_DOMAIN)


def start_source(path):
    with WorkloadApiClient(f"unix://{path}") as client:
        assert client.fetch_x509_bundles(timeout=30).get_bundle_for_trust_domain(DOMAIN)
        jwt_bundle = client.fetch_jwt_bundles(timeout=30).get_bundle_for_trust_domain(DOMAIN)
        assert not jwt_bundle.jwt_authorities
    return X509Source(socket_path=f"unix://{path}", timeout_in_seconds=30)


@asynccontextmanager
async def watching(path):
    def held():
        context = source.get_x509_context()
        svid, bundle = context.default_svid, source.get_bundle_for_trust_domain(DOMAIN)
        return svid.leaf, svid.private_key.public_key(), set(bundle.x509_authorities)

    with await trio.to_thread.run_sync(start_source, path) as source:
        yield held


async def test_one_source_follows_a_renewal_a_rotation_and_restarts(site, log, monkeypatch):
    with short_path() as path:
        await follow_the_agent(site, path, log, monkeypatch, watching)


async def test_the_manuals_example_prints_the_identity(site):
    [example] = re.findall(
        r"(?s)```python\n(.*?)```", (CHECKOUT / "docs/workload-api.md").read_text()
    )
    with short_path() as path:
        env = clean_environment() | {"SPIFFE_ENDPOINT_SOCKET": f"unix://{path}"}
        async with issuer_of(site), agent_of(site, workload_api_socket=path):
            ran = await trio.run_process(
                [sys.executable, "-c", example], env=env, capture_stdout=True
            )
    assert ran.stdout.decode() == f"{site.identity()}\n"
