"""Finds the API server as Kubernetes programs do: by kubeconfig, or by the pod's account."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from signet.errors import SettingError, about
from signet.kube.endpoint import Cluster, Credentials, server_url
from signet.runtime import bearer, files

if TYPE_CHECKING:
    from signet.kube.auth.kubeconfig import Kubeconfig

__all__ = [
    "Cluster",
    "Credentials",
    "NamedContext",
    "Selection",
    "find",
    "own_namespace",
    "server_url",
    "uses_pod_account",
]

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@attrs.frozen
class NamedContext:
    """--context, with the --kubeconfig that it is looked up in."""

    name: str
    file: Path | None = None


# The values of --kubeconfig and --context together.
Selection = NamedContext | Path | None


def find(selection: Selection = None, *, for_operator: bool = False) -> Cluster:
    if uses_pod_account(selection, for_operator=for_operator):
        host = os.environ["KUBERNETES_SERVICE_HOST"]
        return _from_pod(host, os.environ.get("KUBERNETES_SERVICE_PORT", "443"))
    if isinstance(selection, NamedContext):
        return _kubeconfig(selection.file).cluster(selection.name)
    return _kubeconfig(selection).cluster()


def uses_pod_account(selection: Selection, *, for_operator: bool) -> bool:
    """A daemon prefers its pod's account to ~/.kube/config. An operator, like kubectl, does not."""
    if selection or _listed() or not os.environ.get("KUBERNETES_SERVICE_HOST"):
        return False
    has_file = for_operator and os.access(_home_file(), os.F_OK)
    return not (has_file and _kubeconfig(None).current_context)


def _kubeconfig(given: Path | None) -> "Kubeconfig":
    from signet.kube.auth.kubeconfig import Kubeconfig  # A pod needs no YAML parser.

    if given:
        return Kubeconfig([given])
    with about("KUBECONFIG"):
        files.path_from(_listed())
    candidates = [Path(path) for path in _listed().split(os.pathsep) if path] or [_home_file()]
    if not (paths := [path for path in candidates if os.access(path, os.F_OK)]):
        raise SettingError(
            f"found no cluster: {', '.join(map(str, candidates))} does not exist;"
            " give --kubeconfig or KUBECONFIG"
        )
    return Kubeconfig(paths)


def _listed() -> str:
    return os.environ.get("KUBECONFIG", "").strip()


def _home_file() -> Path:
    return Path(os.path.expanduser("~/.kube/config"))  # noqa: PTH111


def own_namespace() -> str | None:
    """The namespace of the pod that we run in, if we do."""
    path = SERVICE_ACCOUNT / "namespace"
    return files.read(path).decode().strip() if os.access(path, os.F_OK) else None


def _from_pod(host: str, port: str) -> Cluster:
    if not os.access(SERVICE_ACCOUNT / "token", os.R_OK):
        raise SettingError(
            f"cannot read {SERVICE_ACCOUNT}/token; set automountServiceAccountToken: true"
            " in the pod, or give --kubeconfig"
        )

    async def credentials() -> Credentials:
        authorities = files.read(SERVICE_ACCOUNT / "ca.crt")
        return Credentials(authorities, bearer.read(SERVICE_ACCOUNT / "token"))

    # An IPv6 host comes without brackets.
    return Cluster(
        server_url(f"https://{f'[{host}]' if ':' in host else host}:{port}"), credentials
    )
