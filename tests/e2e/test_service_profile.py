"""The service profile, from the flags of real processes to the files that a program reads."""

import pytest

from lab.machine import start_publishing_issuer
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
