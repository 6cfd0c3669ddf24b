"""Signet's daemons run inside a test, against the real API server, and ways to look at them."""

import base64
import json
import shutil
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import NamedTuple
from urllib.parse import quote

import trio
from cryptography import x509
from hypothesis import strategies as st

from lab.fault_proxy import FORWARD
from lab.site import CSRS, TRUST_DOMAIN
from signet.agent import service as agent_service
from signet.agent.settings import Settings as AgentSettings
from signet.ca.directory import bootstrap
from signet.issuer import service as issuer_service
from signet.issuer.config import IssuerConfig
from signet.kube import cluster
from signet.kube.client import Api
from signet.runtime import clock as wall
from signet.runtime.address import Address

ANY_PORT = Address.parse("127.0.0.1:0")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class Log:
    def __init__(self):
        self.entries = []

    def write(self, level, event, fields):
        self.entries.append({"level": level, "event": event} | fields)

    def events(self, event):
        return [entry for entry in self.entries if entry["event"] == event]

    async def wait_for(self, event, count=1):
        return (await until(lambda: self.events(event)[count - 1 :]))[0]


class MovableClock:
    """The wall clock, which a test can step."""

    def __init__(self, **offset):
        self.offset = timedelta(**offset)

    def __call__(self):
        return wall.now() + self.offset

    def step(self, **by):
        self.offset += timedelta(**by)


async def until(condition):
    """Wait for something true, and return it. The test's deadline bounds the wait."""
    pause = 0.002
    while not (result := condition()):
        # Most conditions call the API server, which would otherwise take the cores from the tests.
        await trio.sleep(pause := min(1.5 * pause, 0.03))
    return result


@asynccontextmanager
async def running(task, *arguments):
    """Run a task that calls `task_status.started`, and cancel it at the end of the block."""
    async with trio.open_nursery() as nursery:
        yield await nursery.start(task, *arguments)
        nursery.cancel_scope.cancel()


def cluster_of(plane, token, server=None):
    return cluster.find(plane.kubeconfig(token, server))


def kubeconfig(directory, server=None, user=None):
    """Write a kubeconfig with these fields in its cluster and its user."""
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "k", "user": "u"}}],
        "clusters": [{"name": "k", "cluster": {"server": "https://127.0.0.1:1"} | (server or {})}],
        "users": [{"name": "u", "user": user}],
    }
    directory.mkdir(exist_ok=True)
    (directory / "config").write_text(json.dumps(config))
    return directory / "config"


def admin_api(plane, server=None):
    return Api(cluster_of(plane, plane.admin_token, server))


def make_issuer(
    site,
    *,
    server=None,
    clock=None,
    own_clock=wall.now,
    allow=("web",),
    ca_dir=None,
    allowlist=None,
    **flags,
):
    """`clock` moves the time of the whole cluster; `own_clock`, that of this replica alone."""
    ca_dir = ca_dir or site.ca_dir
    accounts = () if flags.get("synced_policy") else [f"{site.namespace}:{name}" for name in allow]
    defaults = {
        "signer_name": site.signer_name,
        "trust_domain": TRUST_DOMAIN,
        "max_ttl_seconds": 86400,
        "ca_certificate": ca_dir / "ca.crt",
        "ca_private_key": ca_dir / "ca.key",
        "allow_service_account": tuple(accounts),
        "health_address": ANY_PORT,
        "state_namespace": site.home,
    }
    return issuer_service.Issuer(
        IssuerConfig(**defaults | flags),
        cluster_of(site.plane, site.issuer_token, server),
        allowlist=allowlist,
        clock=clock or own_clock,
        server_clock=clock,
    )


@asynccontextmanager
async def issuer_of(site, *, ready=True, **options):
    issuer = make_issuer(site, **options)
    async with running(issuer.run):
        await until(lambda: not (ready and issuer.problems()))
        yield issuer


def make_agent(site, *, server=None, clock=wall.now, account="web", cluster=None, **overrides):
    settings = {
        "identity": site.identity(account),
        "signer_name": site.signer_name,
        "lifetime": timedelta(hours=1),
        "renew_before": timedelta(minutes=30),
        "bundle_file": site.bundle_file,
        "output_dir": site.output_dir(account),
    }
    cluster = cluster or cluster_of(site.plane, site.token(account), server)
    return agent_service.Agent(AgentSettings(**settings | overrides), cluster, clock)


@asynccontextmanager
async def agent_of(site, **options):
    agent = make_agent(site, **options)
    async with running(agent.run):
        yield agent


def replace_ca(site, validity):
    shutil.rmtree(site.ca_dir)
    site.authority = bootstrap(site.ca_dir, "Lab Root", validity, wall.now())
    return site.authority


def metrics_of(daemon):
    """Each sample under the name that a scrape would show."""

    def name(sample):
        labels = ",".join(f'{key}="{value}"' for key, value in sample.labels.items())
        return f"{sample.name}{{{labels}}}" if labels else sample.name

    return {name(sample): sample.value for family in daemon.metrics() for sample in family.samples}


def mutations(original):
    """A hypothesis strategy: these bytes, with up to three small edits."""

    def apply(edits):
        data = original
        for at, removed, inserted in edits:
            data = data[:at] + inserted + data[at + removed :]
        return data

    edit = st.tuples(st.integers(0, len(original)), st.integers(0, 3), st.binary(max_size=3))
    return st.lists(edit, min_size=1, max_size=3).map(apply)


def once(matches, fault):
    """An interceptor for the fault proxy. The first matching call gets what `fault` returns."""
    faults = [fault]
    return lambda call: faults.pop()() if faults and matches(call) else FORWARD


def submit(site, account="web", *, token=None, **options):
    """Create a CSR as a workload would. Takes what `Site.csr` takes; returns its name."""
    headers = {"Authorization": f"Bearer {token or site.token(account)}"}
    response = site.plane.admin.post(CSRS, json=site.csr(account, **options), headers=headers)
    assert response.status_code == 201, response.text
    return response.json()["metadata"]["name"]


def csr_path(name):
    return f"{CSRS}/{quote(name, safe='')}"


def csrs_of(site):
    selector = {"fieldSelector": f"spec.signerName={site.signer_name}"}
    return site.plane.admin.get(CSRS, params=selector).json()["items"]


def status_of(site, name):
    return site.plane.admin.get(csr_path(name)).json()["status"]


def verdicts(status):
    return [(found["type"], found["reason"]) for found in status.get("conditions", [])]


def is_answered(status):
    return "certificate" in status or any(kind != "Approved" for kind, _ in verdicts(status))


async def answer_to(site, name):
    """The CSR's status, once it is issued, denied or failed."""
    return await until(lambda: is_answered(status := status_of(site, name)) and status)


def leaf_in(status):
    [leaf] = x509.load_pem_x509_certificates(base64.b64decode(status["certificate"]))
    return leaf


def merge(plane, path, changes):
    headers = {"Content-Type": "application/merge-patch+json"}
    plane.admin.patch(path, json=changes, headers=headers).raise_for_status()


def approve_by_hand(site, name):
    approval = {"type": "Approved", "status": "True", "reason": "ByHand"}
    merge(site.plane, f"{csr_path(name)}/approval", {"status": {"conditions": [approval]}})
