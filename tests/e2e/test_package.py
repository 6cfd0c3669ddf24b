"""The package works when installed, away from the checkout, and loads only what it uses."""

import subprocess
import sys

import pytest

from lab import CHECKOUT
from lab.processes import Process, clean_environment

pytestmark = pytest.mark.e2e


def test_the_wheel_runs_bootstrap_issuer_and_agent(site, tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"]
    subprocess.run([*pip, "--no-build-isolation", "--target", tmp_path, CHECKOUT], check=True)
    signet, env = (
        tmp_path / "bin/signet",
        {"PYTHONPATH": str(tmp_path), "COVERAGE_PROCESS_CONFIG": ""},
    )
    assert (tmp_path / "signet/py.typed").exists()
    assert not (tmp_path / "lab").exists()

    def run(*arguments):
        subprocess.run(
            [signet, *arguments], check=True, cwd=tmp_path, env=clean_environment() | env
        )

    run("bootstrap", "--output-dir=ca")
    ca = (f"--ca-certificate={tmp_path}/ca/ca.crt", f"--ca-private-key={tmp_path}/ca/ca.key")
    with Process([signet, *site.issuer_command(*ca)], tmp_path / "issuer.log", env):
        run(*site.agent_command("--once", "--ca-bundle=ca/bundle.pem"))
    run("inspect", site.output_dir(), "--ca-bundle=ca/bundle.pem")


def test_a_pods_agent_loads_nothing_that_it_does_not_use():
    script = "import sys, signet.cli.agent; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    unused = {"cattrs", "httpcore", "prometheus_client", "yaml", "signet.host", "signet.issuer"}
    unused |= {"h2", "hpack", "hyperframe", "signet.agent.workload_api"}
    assert unused & set(loaded) == set()
