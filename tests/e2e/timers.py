"""Signet's daemons as real processes, but with less time between their polls."""

import sys

# For each command: a module, one of its constants, and the value to give that.
SHORT = {
    "run": [
        ("signet.issuer.trust.ca_loader", "LOOK_SECONDS", 0.1),
        ("signet.kube.informer", "GRACE_SECONDS", 0.5),
    ],
    "agent": [
        ("signet.agent.service", "LOOK_SECONDS", 0.1),
        ("signet.host.daemon.polling", "POLL_SECONDS", 0.2),
        ("signet.host.daemon.service", "RESET_POLL_SECONDS", 0.2),
        ("signet.host.daemon.service", "STATUS_SECONDS", 0.1),
    ],
}
_LAUNCHER = f"""
import importlib, sys
from signet.cli import main

for module, name, value in {SHORT!r}.get(sys.argv[1], ()):
    constants = vars(importlib.import_module(module))
    assert name in constants, name
    constants[name] = value
main(sys.argv[1:])
"""


def shorten(monkeypatch):
    """Applies to each process that a `Site` or a `Machine` starts from now on."""
    monkeypatch.setattr("lab.site.SIGNET", (sys.executable, "-c", _LAUNCHER))
