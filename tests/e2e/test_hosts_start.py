"""What `signet agent` does with each combination of settings."""

import os
import pty
import subprocess
import sys

import psutil
import pytest

from lab.machine import Machine, start_publishing_issuer
from lab.processes import SIGNET, Process, clean_environment
from tests.support import csrs_of

pytestmark = pytest.mark.e2e
POD = {"KUBERNETES_SERVICE_HOST": "127.0.0.1"}


@pytest.fixture
def machine(site):
    return Machine(site)


def ports_of(process):
    connections = psutil.Process(process.popen.pid).net_connections()
    return [c.laddr.port for c in connections if c.status == psutil.CONN_LISTEN]


def test_with_nothing_it_is_enrollable_and_the_log_has_no_code(machine):
    agent = machine.start()
    agent.wait_for("enrollable")
    pairing = machine.pairing()
    assert [f"127.0.0.1:{port}" for port in ports_of(agent)] == [pairing.address]
    assert agent.stop() == 0
    assert not any(group in agent.log.read_text() for group in pairing.code.split("-")[3:])
    assert list(machine.state.path.iterdir()) == []


def test_a_terminal_gets_the_line_with_a_new_code_at_each_start(machine):
    codes = set()
    for _ in range(2):
        screen, terminal = pty.openpty()
        command = [*SIGNET, *machine.agent_command()]
        with (
            os.fdopen(screen) as console,
            subprocess.Popen(command, stdout=terminal, stderr=subprocess.DEVNULL) as agent,
        ):
            os.close(terminal)
            line = next(line for line in console if "signet enroll" in line).strip()
            pairing = machine.pairing()
            agent.terminate()
        assert line == f"signet enroll {pairing.address} --code {pairing.code} --config host.toml"
        codes.add(pairing.code)
    assert len(codes) == 2


@pytest.mark.parametrize(
    ("flags", "env", "status", "message"),
    [
        (["--enrollment=off"], {}, 78, "nothing to do"),
        (["--trust-domain=example.com"], {}, 2, "Missing option '--namespace'"),
        ([], {"SIGNET_AGENT_NAMESPACE": "a"}, 2, "Missing option '--trust-domain'"),
        (["--namespace=a", "--enrollment=off"], {}, 2, "Missing option"),
        ([], POD, 2, "Missing option"),
        (["--once"], {}, 2, "Missing option"),
        (["--once", "--enrollment=code"], {}, 2, "cannot wait for a claim"),
    ],
)
def test_it_exits_and_leaves_nothing(machine, flags, env, status, message):
    command = [*SIGNET, *machine.agent_command(*flags)]
    done = subprocess.run(
        command, env=clean_environment() | env, capture_output=True, text=True, timeout=30
    )
    assert (done.returncode, message in done.stderr) == (status, True)
    assert list(machine.directory.iterdir()) == []


@pytest.mark.parametrize(("flags", "env"), [([], {}), (["--enrollment=off"], POD)])
def test_with_an_identity_it_opens_no_port_and_loads_no_enrolment(site, machine, flags, env):
    site.start_issuer()
    arguments = site.agent_command(f"--state-dir={machine.state.path}", *flags)
    # Unlike -X importtime, -v sees imports of every kind.
    command = [sys.executable, "-v", "-m", "signet", *arguments]
    with Process(command, machine.directory / "log", env) as agent:
        agent.wait_for("installed")
        assert ports_of(agent) == []
    assert "import 'signet.agent.service'" in agent.log.read_text()
    assert "import 'signet.host" not in agent.log.read_text()
    assert not machine.state.path.exists()


def test_told_to_wait_it_holds_and_keeps_its_own_identity(site, machine, signet):
    start_publishing_issuer(site)
    local = machine.agent_command("--enrollment=code")[1:]
    agent = site.spawn(site.agent_command(*local, account="web"))
    agent.wait_for("enrollable")
    assert "own service_account is web" in signet(*machine.enroll_command()).err
    assert csrs_of(site) == []
    assert signet(*machine.enroll_command(service_account="web")).status == 0
    assert agent.wait_for("installed")["identity"] == str(site.identity("web"))
    assert ports_of(agent) == []
