"""The state directory of a host that 0.2.0 claimed opens whole.

Its `agent` and `enroll --operator-ca` made the files, for a cluster that no longer exists. Nothing
here connects to that cluster's address, or depends on today's date.
"""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from signet.host import documents, tls
from signet.host.daemon.cluster_ca import ClusterCaFollower
from signet.host.daemon.state import StateDirectory
from signet.pki.bundle import Bundle
from tests.host.support import host_settings

RELEASED = Path(__file__).parents[1] / "fixtures/released/host"
STORED = json.loads((RELEASED / "claim.json").read_text())
FINGERPRINT = "NTNRJC05V4315KKR"
IDENTITY = "spiffe://example.com/ns/workloads/sa/database"


@pytest.fixture
def state(tmp_path):
    """With the modes that the agent gave it, which Git does not keep."""
    directory = shutil.copytree(RELEASED, tmp_path / "state")
    for name, mode in {"claim.json": 0o600, "keys.json": 0o600, "ca-bundle.pem": 0o644}.items():
        (directory / name).chmod(mode)
    directory.chmod(0o711)
    return StateDirectory(directory)


def test_status_shows_what_the_release_showed(state, signet):
    shown = json.loads(signet("host", "status", "--json", f"--state-dir={state.path}").out)
    expected = {
        "state": "claimed",
        "name": "db-01",
        "id": "021ead2936410300",
        "identity": IDENTITY,
        "server": "https://127.0.0.1:36169",
        "fingerprint": FINGERPRINT,
        "claimed_at": "2027-01-02T18:47:20Z",
        "claimed_openly": False,
        "has_operator_ca": True,
    }
    assert {key: shown[key] for key in expected} == expected


def test_no_stored_value_is_lost(state):
    assert {"format": 1} | documents.plain(state.claimed()) == STORED
    assert state.remember("0" * 16) == [FINGERPRINT, "0" * 16]


async def test_the_agent_gets_all_that_it_needs_from_it(state, tmp_path):
    with state.held():
        state.sweep()
        claimed = state.claimed()
    machine = SimpleNamespace(state=state, output_dir=tmp_path / "identity")
    settings = host_settings(machine).for_agent(claimed.claim)
    assert (str(settings.identity), settings.signer_name) == (IDENTITY, "example.com/workloads")
    [root] = Bundle.parse(settings.bundle_file.read_bytes()).roots
    assert root.not_valid_after_utc.year == 2126

    credentials = await ClusterCaFollower(claimed.claim, state).cluster().credentials()
    assert credentials.token == STORED["claim"]["token"]
    assert credentials.authorities.decode() == STORED["claim"]["server_ca"]
    [operator_ca] = tls.host_context(claimed.key, claimed.claim.operator_ca).get_ca_certs()
    assert operator_ca["subject"] == ((("commonName", "operators"),),)
