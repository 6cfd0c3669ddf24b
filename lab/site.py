"""One installation of Signet on a control plane, with a signer name and a CA of its own."""

import base64
import functools
import secrets
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from subprocess import TimeoutExpired
from typing import Any

import httpx
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from lab import roles
from lab.control_plane import ControlPlane
from lab.processes import SIGNET, Process
from signet.ca.directory import bootstrap
from signet.pki.leaf import USAGES, request_for
from signet.pki.names import Account, SpiffeId
from signet.runtime import clock

TRUST_DOMAIN = "example.com"
CSRS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"


class Site:
    """Issuer and workloads hold real service-account tokens, with only the shipped roles."""

    def __init__(self, plane: ControlPlane, name: str | None = None) -> None:
        self.plane = plane
        self.namespace = name or f"site-{secrets.token_hex(4)}"
        self.home = f"{self.namespace}-system"  # The issuer's namespace.
        self.signer_name = f"{TRUST_DOMAIN}/{self.namespace}"
        self.directory = plane.directory / self.namespace
        self.ca_dir = self.directory / "ca"
        self.bundle_file = self.ca_dir / "bundle.pem"
        self.authority = bootstrap(self.ca_dir, "Lab Root", timedelta(days=365), clock.now())
        self.issuer_token = roles.token_with(
            plane, self.home, "signet", "signet", signer=self.signer_name
        )
        self.processes: list[Process] = []
        self._tokens: dict[str, str] = {}

    def grant_issuer(self, *shipped_roles: str) -> None:
        for role in shipped_roles:
            roles.grant(self.plane, self.home, "signet", roles.rules(role, self.signer_name))

    @functools.cached_property
    def sync_token(self) -> str:
        return roles.token_with(self.plane, self.home, "signet-policy-sync", "signet-policy-sync")

    def token(self, account: str = "web") -> str:
        if account not in self._tokens:
            token = roles.token_with(self.plane, self.namespace, account, "signet-workload")
            self._tokens[account] = token
        return self._tokens[account]

    def identity(self, account: str = "web") -> SpiffeId:
        return SpiffeId(TRUST_DOMAIN, Account(self.namespace, account))

    def output_dir(self, account: str = "web") -> Path:
        return self.directory / account

    def csr(self, account: str = "web", name: str | None = None, **spec: Any) -> dict[str, Any]:
        """A good request with a new key, as a manifest. `spec` overrides its fields."""
        pem = spec.pop("request", None)
        pem = pem or request_for(self.identity(account), Ed25519PrivateKey.generate())
        good = {
            "request": base64.b64encode(pem).decode(),
            "signerName": self.signer_name,
            "usages": USAGES,
            "expirationSeconds": 3600,
        }
        return {"metadata": {"name": name or f"lab-{secrets.token_hex(8)}"}, "spec": good | spec}

    def issuer_command(
        self, *flags: object, allow: tuple[str, ...] = ("web",), server: str | None = None
    ) -> list[str]:
        """The arguments of `signet`. The last of a repeated flag wins."""
        return [
            "run",
            f"--kubeconfig={self.plane.kubeconfig(self.issuer_token, server)}",
            f"--trust-domain={TRUST_DOMAIN}",
            f"--signer-name={self.signer_name}",
            f"--ca-certificate={self.ca_dir}/ca.crt",
            f"--ca-private-key={self.ca_dir}/ca.key",
            f"--state-namespace={self.home}",
            "--health-address=127.0.0.1:0",
            *(f"--allow-service-account={self.namespace}:{account}" for account in allow),
            *map(str, flags),
        ]

    def sync_command(self, *flags: object) -> list[str]:
        return [
            "policy",
            "sync",
            f"--kubeconfig={self.plane.kubeconfig(self.sync_token)}",
            f"--state-namespace={self.home}",
            "--health-address=127.0.0.1:0",
            *map(str, flags),
        ]

    def agent_command(
        self, *flags: object, account: str = "web", server: str | None = None
    ) -> list[str]:
        return [
            "agent",
            f"--kubeconfig={self.plane.kubeconfig(self.token(account), server)}",
            f"--trust-domain={TRUST_DOMAIN}",
            f"--signer-name={self.signer_name}",
            f"--namespace={self.namespace}",
            f"--service-account={account}",
            f"--ca-bundle={self.bundle_file}",
            f"--output-dir={self.output_dir(account)}",
            "--reload-address=none",
            *map(str, flags),
        ]

    def spawn(self, arguments: list[str]) -> Process:
        self.processes.append(self.plane.spawn(arguments[0], *SIGNET, *arguments))
        return self.processes[-1]

    def start_issuer(self, *flags: object, **options: Any) -> Process:
        """Returns once it is ready. Takes what `issuer_command` takes."""
        issuer = self.spawn(self.issuer_command(*flags, **options))
        issuer.wait_until(lambda: fetch(issuer, "/readyz").is_success, "the issuer to be ready")
        return issuer

    def start_sync(self, *flags: object) -> Process:
        """Returns once it has checked Git."""
        sync = self.spawn(self.sync_command(*flags))
        sync.wait_until(lambda: fetch(sync, "/readyz").is_success, "the sync to be ready")
        return sync

    def start_agent(self, *flags: object, **options: Any) -> Process:
        return self.spawn(self.agent_command(*flags, **options))

    def close(self) -> None:
        for process in self.processes:
            process.popen.terminate()
        for process in self.processes:
            with suppress(TimeoutExpired):
                process.popen.wait(5)
            process.kill()


_LOOPBACK = httpx.Client(trust_env=False)


def fetch(process: Process, path: str) -> httpx.Response:
    """Ask a running daemon for /healthz, /readyz or /metrics, wherever it said that it listens."""
    purpose = "metrics" if path == "/metrics" else "probes"
    lines = process.wait_until(
        lambda: [line for line in process.events("listening") if line["purpose"] == purpose],
        f"a listener for {purpose}",
    )
    return _LOOPBACK.get(f"http://{lines[-1]['address']}{path}")
