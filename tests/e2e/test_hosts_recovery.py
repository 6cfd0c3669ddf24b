"""Hosts through restores and changes of the cluster."""

import json
import shutil
from contextlib import closing

import pytest
import trustme

from lab import roles
from lab.control_plane import ControlPlane
from lab.machine import Machine, start_publishing_issuer
from lab.processes import wait_until
from lab.site import Site
from tests.e2e import timers
from tests.host.support import bundle_path, restore, token_of

pytestmark = pytest.mark.e2e


@pytest.fixture(autouse=True)
def short_timers(monkeypatch):
    timers.shorten(monkeypatch)


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    """It signs tokens with RSA, as kubeadm's do, so that the same claims give the same token."""
    key = tmp_path_factory.mktemp("plane") / "tokens.key"
    trustme.CA(key_type=trustme.KeyType.RSA).private_key_pem.write_to_path(key)
    with ControlPlane(flags=[f"--service-account-key-file={key}"]) as running:
        running.token_key = key
        yield running


@pytest.fixture
def issuer(site):
    return start_publishing_issuer(site)


@pytest.fixture
def machine(site, issuer, signet):
    return enrol(site, signet)


@pytest.fixture
def lone_machine(signet):
    """On a control plane of its own, for a test that changes it for good."""
    with ControlPlane() as plane, closing(Site(plane)) as site:
        site.token("web")
        start_publishing_issuer(site)
        yield enrol(site, signet)


def enrol(site, signet):
    machine = Machine(site)
    machine.agent = machine.start()
    machine.agent.wait_for("enrollable")
    assert signet(*machine.enroll_command()).status == 0
    machine.agent.wait_for("installed")
    return machine


def reboot(machine):
    """That empties the output directory."""
    machine.agent.kill()
    shutil.rmtree(machine.output_dir)
    machine.agent.start()


def revoke(machine, signet):
    admin = f"--kubeconfig={machine.site.plane.admin_kubeconfig}"
    assert signet("host", "revoke", machine.name, "--yes", admin).status == 0


def test_a_revocation_shows_in_status_and_outlasts_a_restore_of_the_secret(machine, site, signet):
    """One test, since the API server takes 10 s to forget a token, and no flag shortens that."""

    def problem():
        return json.loads(signet("host", "status", "--json", *machine.where).out).get("problem")

    plane, [secret], token = site.plane, machine.secrets(), token_of(machine)
    assert problem() is None
    revoke(machine, signet)
    restore(plane, secret, with_data=False)
    wait_until(lambda: all("data" in each for each in machine.secrets()), "the token controller")
    with plane.client(token) as client:
        wait_until(lambda: client.get(bundle_path(site)).status_code == 401, "a refusal")
    # Its certificate is still good.
    assert "answered 401" in wait_until(problem, "`host status` to show the refusal")
    reboot(machine)
    assert "answered 401" in machine.agent.wait_for("renewal failed")["error"]


def test_a_host_follows_a_rotation_after_the_issuers_namespace_is_restored(
    machine, issuer, site, signet
):
    plane = site.plane
    issuer.kill()
    with plane.controller_manager("--controllers=namespace"):
        plane.kubectl("delete", "namespace", site.home, "--timeout=90s")
    site.issuer_token = roles.token_with(
        plane, site.home, "signet", "signet", signer=site.signer_name
    )
    start_publishing_issuer(site)
    assert signet("rotate", f"--ca-dir={site.ca_dir}").status == 0
    machine.agent.wait_until(
        lambda: machine.state.bundle_file.read_text().count("BEGIN") == 2, "the new root"
    )


def test_a_host_follows_a_rotation_of_the_clusters_ca(lone_machine):
    machine, plane, new = lone_machine, lone_machine.site.plane, trustme.CA()

    def publish(*cas):
        plane.ca_file.write_bytes(b"".join(ca.cert_pem.bytes() for ca in cas))
        return plane.controller_manager("--controllers=root-ca-cert-publisher")

    def wait_for_trust_in(count):
        def last():
            changes = machine.agent.events("cluster CA changed")
            return [line["certificates"] for line in changes[-1:]]

        machine.agent.wait_until(lambda: last() == [count], "the host to follow the cluster's CA")

    publisher = publish(plane.serving_ca, new)
    wait_for_trust_in(2)
    publisher.kill()

    plane.api_server.kill()
    plane.write("serving.pem", new.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.bytes())
    plane.api_server.start()
    with plane.client(plane.admin_token) as plane.admin:
        plane.wait_until_ready()
        publish(new)
        wait_for_trust_in(1)
    reboot(machine)
    machine.agent.wait_for("installed", count=2)


def test_a_host_moves_to_a_new_address_by_a_reset_and_an_enrolment(machine, site, signet):
    old_token, server = token_of(machine), f"https://localhost:{site.plane.port}"
    assert signet("host", "reset", "--yes", *machine.where).status == 0
    machine.agent.wait_for("enrollable", count=2)
    assert signet(*machine.enroll_command(server=server)).status == 0
    machine.agent.wait_for("installed", count=2)
    assert f"{server}\n" in signet("host", "status", *machine.where).out
    assert token_of(machine) != old_token
