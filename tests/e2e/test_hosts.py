"""A host's whole life, with every part a real process."""

import json
import secrets
import shlex
import signal
import subprocess
import sys

import pytest

from lab import binaries
from lab.control_plane import ControlPlane
from lab.machine import Machine, start_publishing_issuer
from lab.processes import SIGNET, wait_until
from lab.site import Site
from signet.host.operator import outcome
from signet.pki import pem
from signet.pki.authority import is_signed_by
from tests.e2e import timers
from tests.host.support import Operator, bundle_path, is_listening, mutual_tls, token_of
from tests.support import csrs_of, until

pytestmark = pytest.mark.e2e

# Runs the agent, and kills it at the given sync to disk, counted from when it is enrollable.
DOOMED = """
import itertools, os, signal, sys
from signet.cli import main
from signet.host.daemon import service

step, steps, announce = int(sys.argv[1]), itertools.count(1), service._announce

def arm(pairing):
    os.fsync = lambda _: next(steps) == step and os.kill(os.getpid(), signal.SIGKILL)
    announce(pairing)

service._announce = arm
main(sys.argv[2:])
"""


def run(*arguments):
    done = subprocess.run([*SIGNET, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def enrolled_machine(site, *flags, agent_flags=()):
    machine = Machine(site)
    agent = machine.start(*agent_flags)
    agent.wait_for("enrollable")
    run(*machine.enroll_command(*flags))
    agent.wait_for("installed")
    return machine, agent


def assert_in_the_mesh(machine):
    site = machine.site
    assert mutual_tls(machine) == (str(site.identity("web")), str(site.identity("database")))


def is_valid(plane, token):
    """The API server caches a token's success for 10 s, by audiences. A new one bypasses that."""
    audiences = ["https://kubernetes.default.svc", secrets.token_hex(8)]
    review = {"spec": {"token": token, "audiences": audiences}}
    answer = plane.create("/apis/authentication.k8s.io/v1/tokenreviews", review)
    return answer["status"].get("authenticated", False)


def test_enrol_restart_reset_enrol_again_and_revoke(site, tmp_path):
    start_publishing_issuer(site)
    site.start_agent().wait_for("installed")
    admin, operator = f"--kubeconfig={site.plane.admin_kubeconfig}", Operator(tmp_path / "me")
    machine, agent = enrolled_machine(site, f"--operator-ca={operator.ca_file}")
    neighbour, _ = enrolled_machine(site)
    assert_in_the_mesh(machine)

    # A reboot empties the output directory.
    agent.kill()
    machine.output_dir.rename(machine.directory / "before-reboot")
    agent.start()
    agent.wait_for("installed", count=2)
    assert_in_the_mesh(machine)

    old_token, port = token_of(machine), agent.events("listening")[-1]["address"]
    report = run("host", "reset", f"--address={port}", *operator.flags, admin, "--yes", "--json")
    agent.wait_for("enrollable", count=2)
    assert list(machine.output_dir.iterdir()) == []
    run(*shlex.split(json.loads(report)["revoke_command"])[1:], admin, "--yes")

    port = machine.pairing().address
    run(*machine.enroll_command())
    agent.wait_for("installed", count=3)
    assert_in_the_mesh(machine)
    assert not is_listening(port)

    wait_until(lambda: not is_valid(site.plane, old_token), "the revoked token to stop working")
    for host in (machine, neighbour):
        assert is_valid(site.plane, token_of(host))
        with site.plane.client(token_of(host)) as client:
            assert client.get(bundle_path(site)).status_code == 200
    assert old_token not in agent.log.read_text()


def test_a_host_follows_a_rotation_and_a_replacement_of_the_root(site, monkeypatch):
    timers.shorten(monkeypatch)
    start_publishing_issuer(site, "--rotation-overlap-seconds=1")
    site.start_agent().wait_for("installed")  # It keeps its leaf of the first root.
    every_second = ("--expiration-seconds=600", "--renew-before-seconds=299")
    machine, agent = enrolled_machine(site, agent_flags=every_second)

    def rotate(*flags):
        """Returns the roots in the host's copy, once its leaf is of the newest."""
        before = set(pem.certificates(site.bundle_file.read_bytes()))
        run("rotate", f"--ca-dir={site.ca_dir}", *flags)
        [newest] = set(pem.certificates(site.bundle_file.read_bytes())) - before
        leaf = machine.output_dir / "tls.crt"
        agent.wait_until(
            lambda: is_signed_by(pem.certificates(leaf.read_bytes())[0], newest), "a new leaf"
        )
        return pem.certificates(machine.state.bundle_file.read_bytes())

    assert len(rotate()) == 2
    assert_in_the_mesh(machine)
    assert rotate("--compromised", "--yes") == pem.certificates(site.bundle_file.read_bytes())


# Two syncs each for the list of keys, the bundle and the claim; then the code is removed, and the
# first certificate is written.
@pytest.mark.parametrize(
    ("step", "first_answer", "is_claimed"),
    [
        (2, "gave no answer", False),
        (4, "reply was lost", False),
        (5, "reply was lost", False),
        (6, "reply was lost", True),
        (7, "is claimed, but has made no request", True),
        (9, "", True),
    ],
)
def test_a_host_killed_in_a_claim_is_claimed_or_claimable(
    site, signet, monkeypatch, step, first_answer, is_claimed
):
    start_publishing_issuer(site)
    machine = Machine(site)
    doomed = site.plane.spawn(
        "doomed", sys.executable, "-c", DOOMED, step, *machine.agent_command()
    )
    doomed.wait_for("enrollable")
    command, first_request = machine.enroll_command(), outcome.first_request

    async def once_the_host_is_dead(api, token, _timeout_seconds, is_confirmed):
        """A dead host makes no more requests, so one look finds all that any wait would."""
        await until(lambda: doomed.popen.poll() is not None)
        return await first_request(api, token, 0, is_confirmed)

    with monkeypatch.context() as patch:
        patch.setattr(outcome, "first_request", once_the_host_is_dead)
        first = signet(*command)
    assert (bool(first.status), first_answer in first.err) == (bool(first_answer), True)
    assert doomed.popen.wait(30) == -signal.SIGKILL

    agent = machine.start()
    if is_claimed:
        agent.wait_for("installed")
        assert "took the claim and got its certificate" in signet(*command).err
    else:
        agent.wait_for("enrollable")
        assert ("no request lately" in signet(*command).err) == bool(machine.secrets())
        assert signet(*machine.enroll_command()).status == 0
        agent.wait_for("installed")
    assert token_of(machine) == machine.state.claimed().claim.token


def test_when_the_reply_is_lost_enroll_learns_the_outcome_from_the_request(site):
    start_publishing_issuer(site)
    machine = Machine(site)
    doomed = site.plane.spawn("doomed", sys.executable, "-c", DOOMED, 6, *machine.agent_command())
    doomed.wait_for("enrollable")
    enroll = site.spawn(machine.enroll_command("--json"))
    assert doomed.popen.wait(30) == -signal.SIGKILL
    installed = machine.start().wait_for("installed")
    assert enroll.popen.wait(30) == 0
    assert json.loads(enroll.log.read_text())["serial"] == installed["serial"]


@pytest.fixture
def sigint():
    """A shell runs a background job with SIGINT ignored, and its children would inherit that."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def test_ctrl_c_before_the_claim_leaves_no_token(site, sigint):
    start_publishing_issuer(site).kill()  # So the preflight waits.
    machine = Machine(site)
    machine.start().wait_for("enrollable")
    enroll = site.spawn(machine.enroll_command())
    enroll.wait_until(lambda: csrs_of(site), "the preflight")
    enroll.popen.send_signal(signal.SIGINT)
    assert enroll.popen.wait(30) == 1
    assert machine.secrets() == []


def test_the_oldest_kubernetes_enrols_a_host_too():
    with ControlPlane(binaries.OLDEST) as plane:
        site = Site(plane)
        start_publishing_issuer(site)
        site.start_agent().wait_for("installed")
        assert_in_the_mesh(enrolled_machine(site)[0])
