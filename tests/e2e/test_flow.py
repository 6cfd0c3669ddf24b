"""Whole processes, on the oldest and the newest Kubernetes."""

import signal
import subprocess

import pytest

from lab import binaries
from lab.control_plane import ControlPlane
from lab.processes import SIGNET, clean_environment, wait_until
from lab.site import fetch
from tests.e2e import timers
from tests.e2e.workloads import QUICK_RENEWAL, handshake
from tests.support import csrs_of

pytestmark = pytest.mark.e2e


@pytest.fixture(scope="module", params=[binaries.OLDEST, binaries.NEWEST])
def plane(request):
    """One of its own, since a test here restarts it."""
    with ControlPlane(request.param) as running:
        yield running


def once(site, *flags, **options):
    command = [*SIGNET, *site.agent_command("--once", *flags, **options)]
    return subprocess.run(command, capture_output=True, text=True, env=clean_environment())


def test_two_workloads_get_identities_renew_them_and_talk(site):
    site.grant_issuer("signet-bundles", "signet-roots")
    issuer = site.start_issuer(
        "--publish-bundle=interlink-trust-bundle",
        "--metrics-address=127.0.0.1:0",
        allow=("web", "db"),
    )
    assert once(site, account="db").returncode == 0
    listeners = ("--health-address=127.0.0.1:0", "--metrics-address=127.0.0.1:0")
    agent = site.start_agent(*QUICK_RENEWAL, *listeners)
    first, second = agent.wait_for("installed"), agent.wait_for("installed", 2)
    assert first["serial"] != second["serial"]
    assert handshake(site.output_dir("db"), site.output_dir("web"), site.bundle_file) == (
        str(site.identity("web")),
        str(site.identity("db")),
    )

    assert fetch(agent, "/readyz").status_code == 200
    assert "signet_leaf_expiry_timestamp_seconds 1" in fetch(agent, "/metrics").text
    assert "signet_published_roots 1.0" in fetch(issuer, "/metrics").text
    assert issuer.wait_for("root published")
    agent.popen.send_signal(signal.SIGINT)
    assert (agent.popen.wait(30), issuer.stop()) == (0, 0)
    logged = issuer.log.read_text() + agent.log.read_text()
    assert not any(secret in logged for secret in (site.issuer_token, site.token(), "PRIVATE KEY"))


def test_once_fails_with_the_reason_and_leaves_no_credential(site):
    unanswered = once(site, "--request-timeout-seconds=1")
    site.start_issuer()
    forged = once(site, "--service-account=admin")
    assert (unanswered.returncode, forged.returncode) == (1, 1)
    assert "is running and ready" in unanswered.stderr
    assert forged.stderr.count("\n") == 1
    assert "Denied (Identity): this account may ask only for" in forged.stderr
    assert list(site.output_dir().iterdir()) == []


def test_a_stopped_init_container_does_not_report_success(site):
    agent = site.start_agent("--once")
    wait_until(lambda: csrs_of(site), "its request")
    assert agent.stop() == 1
    assert "Traceback" not in agent.log.read_text()


def test_pod_certificates_are_optional_for_a_cluster(site):
    site.grant_issuer("signet-pod-certificates", "signet-pod-certificates-roots")
    issuer = site.start_issuer("--pod-certificates")
    assert once(site).returncode == 0
    assert len(issuer.events("API not served")) == 2


@pytest.mark.parametrize("part", ["api_server", "etcd"])
def test_both_daemons_ride_out_a_restart(site, part, monkeypatch):
    timers.shorten(monkeypatch)
    issuer = site.start_issuer()
    # Without etcd, the API server holds a call open, so only the agent's deadline ends it.
    agent = site.start_agent(*QUICK_RENEWAL, "--request-timeout-seconds=1")
    agent.wait_for("installed")
    process = getattr(site.plane, part)
    failures = len(agent.events("renewal failed"))
    process.kill()
    if part == "api_server":
        issuer.wait_until(lambda: fetch(issuer, "/readyz").status_code == 503, "it to be unready")
    agent.wait_for("renewal failed", failures + 1)
    assert fetch(issuer, "/healthz").status_code == 200
    installed = len(agent.events("installed"))
    process.start()
    site.plane.wait_until_ready()
    agent.wait_for("installed", installed + 1, seconds=60)
    issuer.wait_until(lambda: fetch(issuer, "/readyz").is_success, "it to be ready")
