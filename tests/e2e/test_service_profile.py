"""The service profile, from the flags of real processes to the files that a program reads."""

import re

import pytest

from lab.machine import Machine, start_publishing_issuer
from signet.pki import leaf, pem
from tests.e2e.test_hosts import enrolled_machine, run
from tests.host.support import Operator

pytestmark = pytest.mark.e2e


def test_an_enrolled_host_gets_it_and_still_answers_its_operator(site, tmp_path):
    start_publishing_issuer(site, "--service-profile", "--cluster-domain=corp.example")
    operator = Operator(tmp_path / "me")

    machine, agent = enrolled_machine(
        site, f"--operator-ca={operator.ca_file}", agent_flags=["--profile=service"]
    )

    [installed] = pem.certificates((machine.output_dir / "tls.crt").read_bytes())
    assert leaf.dns_names_in(installed)[2] == f"database.{site.namespace}.svc.corp.example"
    address = agent.events("listening")[-1]["address"]
    admin = f"--kubeconfig={site.plane.admin_kubeconfig}"
    assert machine.name in run("host", "status", f"--address={address}", *operator.flags, admin)


def test_enrolment_names_the_flag_if_the_issuer_lacks_it(site, signet):
    start_publishing_issuer(site)
    machine = Machine(site)
    machine.start("--profile=service").wait_for("enrollable")

    done = signet(*machine.enroll_command())

    assert done.status == 1
    assert re.search("is claimed, but .* --service-profile; it keeps asking", done.err)
