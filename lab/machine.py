"""A machine outside the cluster, with its own directories, for one installation of Signet."""

import functools
import json
import secrets
from typing import Any

from lab.control_plane import ControlPlane
from lab.processes import Process
from lab.site import TRUST_DOMAIN, Site
from signet.host.daemon.state import Pairing, StateDirectory
from signet.pki.bundle import BUNDLE_NAME


@functools.cache
def start_token_controller(plane: ControlPlane) -> None:
    """Once for each control plane. Returns when it fills Secrets in."""
    controller = plane.controller_manager("--controllers=serviceaccount-token")
    plane.token("lab", "probe")
    path = "/api/v1/namespaces/lab/secrets"
    metadata = {"name": "probe", "annotations": {"kubernetes.io/service-account.name": "probe"}}
    plane.create(path, {"metadata": metadata, "type": "kubernetes.io/service-account-token"})
    controller.wait_until(lambda: "data" in plane.admin.get(f"{path}/probe").json(), "a token", 60)


def start_publishing_issuer(site: Site, *flags: object) -> Process:
    """It allows the accounts `web` and `database`, and is ready for `signet enroll`."""
    start_token_controller(site.plane)
    site.plane.namespace(site.namespace)
    site.grant_issuer("signet-roots", "signet-bundles")
    publish = f"--publish-bundle={BUNDLE_NAME}"
    issuer = site.start_issuer(publish, *flags, allow=("web", "database"))
    path = f"/api/v1/namespaces/{site.home}/configmaps/{BUNDLE_NAME}"
    issuer.wait_until(lambda: site.plane.admin.get(path).is_success, "the bundle")
    return issuer


class Machine:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.name = f"db-{secrets.token_hex(4)}"
        self.directory = site.directory / self.name
        self.directory.mkdir()
        self.state = StateDirectory(self.directory / "state")
        self.output_dir = self.directory / "identity"
        self.where = [f"--state-dir={self.state.path}", f"--output-dir={self.output_dir}"]

    def agent_command(self, *flags: object) -> list[str]:
        local = ["--enrollment-address=127.0.0.1:0", "--reload-address=none"]
        return ["agent", *self.where, *local, *map(str, flags)]

    def start(self, *flags: object) -> Process:
        return self.site.spawn(self.agent_command(*flags))

    def pairing(self) -> Pairing:
        pairing = self.state.pairing()
        assert pairing, "the host is not enrollable"
        return pairing

    def spec(self, **changes: Any) -> dict[str, Any]:
        return {
            "name": self.name,
            "trust_domain": TRUST_DOMAIN,
            "namespace": self.site.namespace,
            "service_account": "database",
            "signer_name": self.site.signer_name,
        } | changes

    def enroll_command(
        self, *flags: object, pairing: Pairing | None = None, **changes: Any
    ) -> list[str]:
        """The arguments of `signet`, for the administrator. `changes` go into host.toml."""
        pairing = pairing or self.pairing()
        config = self.directory / f"host-{secrets.token_hex(4)}.toml"
        lines = (f"{k} = {json.dumps(v)}\n" for k, v in self.spec(**changes).items() if v)
        config.write_text("".join(lines))
        return [
            "enroll",
            pairing.address,
            f"--code={pairing.code}" if pairing.code else "--insecure",
            f"--config={config}",
            f"--state-namespace={self.site.home}",
            f"--kubeconfig={self.site.plane.admin_kubeconfig}",
            *map(str, flags),
        ]

    def secrets(self) -> list[dict[str, Any]]:
        """The token Secrets that bear this machine's name."""
        selector = {"labelSelector": f"signet/host={self.name}"}
        return list(self.site.plane.admin.get("/api/v1/secrets", params=selector).json()["items"])
