"""A host with a network of its own, and the agent's default listener."""

import json
import os
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import attrs
import pytest

from lab.control_plane import ControlPlane
from lab.machine import Machine, start_publishing_issuer
from lab.node.sandbox import NODE_ADDRESS, open_sandbox
from lab.processes import SIGNET, Process, wait_until
from lab.site import Site
from tests.host.support import mutual_tls

pytestmark = [pytest.mark.node, pytest.mark.timeout(180)]
HOST_ADDRESS = "10.244.0.77"
API_ADDRESS = "10.96.0.1"  # On the sandbox's loopback, and in the API server's certificate.


def ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


@pytest.fixture
def host_network(tmp_path):
    """Moves the test into the cluster's network. Gives a way into the host's, joined by a veth."""
    if os.geteuid() != 0 or not all(map(shutil.which, ("unshare", "ip"))):
        pytest.skip("needs root, `unshare` and `ip`")
    if subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        pytest.skip("this machine does not allow network namespaces")
    with (
        open_sandbox() as sandbox,
        sandbox.network(),
        Process(["unshare", "--net", "sleep", "infinity"], tmp_path / "holder.log") as holder,
    ):
        program = Path(f"/proc/{holder.popen.pid}/comm")
        wait_until(lambda: program.read_text() == "sleep\n", "the namespace")
        ip(
            f"link add cable type veth peer name eth0 netns {holder.popen.pid}",
            "link set cable master cni0 up",
        )
        enter = attrs.evolve(sandbox, init_pid=holder.popen.pid).network
        with enter():
            ip(
                f"address add {HOST_ADDRESS}/24 dev eth0",
                "link set eth0 up",
                f"route add default via {NODE_ADDRESS}",
            )
        yield enter


def test_the_line_on_the_host_enrols_it_across_a_network(host_network, signet):
    with ControlPlane(flags=["--bind-address=0.0.0.0"]) as plane:
        site = Site(plane)
        start_publishing_issuer(site)
        site.start_agent().wait_for("installed")
        machine = Machine(site)
        with host_network():
            agent = site.spawn(["agent", *machine.where, "--reload-address=none"])
            agent.wait_for("enrollable")
            status = subprocess.check_output([*SIGNET, "host", "status", "--json", *machine.where])
            listener = socket.create_server((HOST_ADDRESS, 0))
        _, _, address, _, code, *_ = shlex.split(json.loads(status)["enroll_command"])
        assert address == f"{HOST_ADDRESS}:7443"
        pairing = attrs.evolve(machine.pairing(), address=address, code=code)

        # The operator's kubeconfig says 127.0.0.1, which from the host leads nowhere.
        refused = signet(*machine.enroll_command(pairing=pairing))
        assert "the host cannot use the API server" in refused.err
        server = f"https://{API_ADDRESS}:{plane.port}"
        assert signet(*machine.enroll_command(pairing=pairing, server=server)).status == 0
        agent.wait_for("installed")
        seen = mutual_tls(machine, listener)
        assert seen == (str(site.identity("web")), str(site.identity("database")))
