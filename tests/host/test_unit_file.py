import configparser
import shutil
import subprocess
import sys

import pytest

from lab import CHECKOUT
from signet.cli import agent
from signet.host.daemon.service import NothingToDoError

UNIT = CHECKOUT / "systemd/signet-agent.service"


def can_review_offline():
    command = ["systemd-analyze", "--help"]
    return shutil.which(command[0]) and b"--offline" in subprocess.check_output(command)


@pytest.mark.e2e
def test_systemd_finds_no_fault_and_little_exposure(tmp_path):
    if not can_review_offline():
        pytest.skip("needs systemd-analyze, from systemd 250 or later")
    unit = tmp_path / UNIT.name  # systemd checks that the program exists.
    unit.write_text(UNIT.read_text().replace("/opt/signet/bin/signet", sys.executable))
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert verified.returncode == 0
    assert UNIT.name not in verified.stdout + verified.stderr
    review = ["systemd-analyze", "security", "--offline=true", "--threshold=20", unit]
    assert subprocess.run(review, capture_output=True).returncode == 0


def test_the_unit_agrees_with_the_agent():
    unit = configparser.ConfigParser()
    unit.read(UNIT)
    service, defaults = unit["Service"], {p.name: p.default for p in agent.command.params}
    assert str(NothingToDoError.exit_status) in service["RestartPreventExitStatus"].split()
    assert (service["StandardOutput"], service["StandardError"]) == ("tty", "journal")
    assert f"/var/lib/{service['StateDirectory']}" == defaults["state_dir"]
    assert f"/var/run/{service['RuntimeDirectory']}" == defaults["output_dir"]
