from contextlib import ExitStack

import pytest

from lab.machine import Machine, start_token_controller
from lab.processes import wait_until
from signet.host.daemon import polling, service
from tests.host.support import Operator, in_background, make_host, publish, wait_for_credential
from tests.support import is_answered, make_issuer, status_of, submit


@pytest.fixture
def background():
    """Starts a daemon in a thread of its own, until the test ends."""
    with ExitStack() as running:
        yield lambda task: running.enter_context(in_background(task))


@pytest.fixture
def machine(site, background):
    """Its cluster is ready to enrol it. Its agent has not been started."""
    start_token_controller(site.plane)
    publish(site, site.bundle_file.read_text())
    background(make_issuer(site, allow=("web", "database")).run)
    warm_up = submit(site)
    wait_until(lambda: is_answered(status_of(site, warm_up)), "the issuer")
    yield Machine(site)
    # Or `host list` would check the permissions of every earlier test's hosts.
    site.plane.admin.delete(f"/api/v1/namespaces/{site.namespace}/secrets")


@pytest.fixture
def start(background, log):
    """Starts a machine's agent, and returns once it has logged `event`."""

    def start_agent(machine, event="enrollable", **settings):
        before = len(log.events(event))
        background(make_host(machine, **settings).run)
        wait_until(lambda: log.events(event)[before:], event)
        return machine

    return start_agent


@pytest.fixture
def host(machine, start):
    """A machine that is waiting to be claimed."""
    return start(machine)


@pytest.fixture
def quick_polls(monkeypatch):
    monkeypatch.setattr(service, "RESET_POLL_SECONDS", 0.05)
    monkeypatch.setattr(service, "STATUS_SECONDS", 0.01)
    monkeypatch.setattr(polling, "POLL_SECONDS", 0.05)


@pytest.fixture
def admin(plane):
    return f"--kubeconfig={plane.admin_kubeconfig}"


@pytest.fixture
def operator(tmp_path):
    return Operator(tmp_path / "operator")


@pytest.fixture
def enrolled(quick_polls, host, signet):
    """A machine that is running, and has its certificate."""
    assert signet(*host.enroll_command()).status == 0
    wait_for_credential(host)
    return host
