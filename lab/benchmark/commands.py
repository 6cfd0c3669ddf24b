"""Trials of what an operator types: milliseconds from a command's start to its exit."""

import secrets
import subprocess
import sys
import time
from collections.abc import Sequence
from datetime import timedelta

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from lab.benchmark.bench import Bench, Figures
from lab.git_repository import policy_text
from lab.machine import Machine, start_publishing_issuer
from lab.processes import SIGNET, clean_environment
from signet.pki import pem
from signet.pki.authority import Authority
from signet.runtime import clock

BARE_IMPORTS = (sys.executable, "-c", "import trio, httpx, cryptography.x509")


def run_ms(command: Sequence[object]) -> float:
    words, started = list(map(str, command)), time.monotonic()
    done = subprocess.run(words, env=clean_environment(), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed: {done.stdout[-2000:]}{done.stderr}")
    return 1000 * (time.monotonic() - started)


def offline(bench: Bench) -> Figures:
    """Those that need no cluster."""
    ca, sizes = bench.site.directory / secrets.token_hex(4), bench.sizes
    subject, year = bench.site.authority.root.subject, timedelta(days=365)
    keys = (Ed25519PrivateKey.generate() for _ in range(sizes.roots))
    roots = pem.of_certificates(Authority.create(k, subject, clock.now(), year).root for k in keys)
    entries = policy_text(*(f"team:app-{number}" for number in range(sizes.entries)))
    write = bench.plane.write
    commands: dict[str, Sequence[object]] = {
        "help": ["--help"],
        "bootstrap": ["bootstrap", "--output-dir", ca],
        "rotate": ["rotate", "--ca-dir", ca],
        "inspect": ["inspect", ca],
        "inspect large": ["inspect", write("roots.pem", roots)],
        "validate": ["policy", "validate", write("small.toml", policy_text("a:b").encode())],
        "validate large": ["policy", "validate", write("large.toml", entries.encode())],
    }
    times = {name: run_ms([*SIGNET, *arguments]) for name, arguments in commands.items()}
    return times | {"imports": run_ms(BARE_IMPORTS)}


def enrolment(bench: Bench) -> Figures:
    """`signet enroll` ends once the host has been given its certificate."""
    start_publishing_issuer(bench.site)
    machine = Machine(bench.site)
    agent = machine.start()
    agent.wait_for("enrollable")
    figures = {"enroll": run_ms([*SIGNET, *machine.enroll_command()])}
    agent.wait_for("installed")
    listing = ["host", "list", "--kubeconfig", bench.plane.admin_kubeconfig]
    return figures | {"list": run_ms([*SIGNET, *listing]), "imports": run_ms(BARE_IMPORTS)}
