import json
import subprocess
from datetime import timedelta

import pytest

from lab.processes import SIGNET
from signet.ca.directory import bootstrap
from signet.runtime import clock as wall
from tests.doctor.support import deploy
from tests.issuer.trust.support import NAME


@pytest.fixture
def site(site):
    site.grant_issuer("signet-roots", "signet-bundles")
    return site


@pytest.fixture
def stranger(tmp_path):
    """Someone else's root, as PEM text."""
    bootstrap(tmp_path / "other", "Other", timedelta(days=30), wall.now())
    return (tmp_path / "other/bundle.pem").read_text()


@pytest.fixture
def doctor(site):
    """What `signet doctor` says of the roots, a line for each finding."""

    def examine(*flags):
        deploy(site, f"--publish-bundle={NAME}", *flags)
        command = [*SIGNET, "doctor", "--json", f"--namespace={site.home}"]
        done = subprocess.run(
            [*command, f"--kubeconfig={site.plane.admin_kubeconfig}"], capture_output=True
        )
        findings = [f for f in json.loads(done.stdout)["findings"] if f["subject"] == "roots"]
        return [f"{f['level']}: {f['message']} $ {f['remedy']}" for f in findings]

    return examine
