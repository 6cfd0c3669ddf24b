"""Where the API server is and how we prove who we are, found as Kubernetes programs do."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING

import attrs
import httpx

from signet.errors import SettingError, about
from signet.http.proxy import has_valid_port
from signet.http.proxy_env import is_loopback
from signet.runtime import bearer, files

if TYPE_CHECKING:
    from signet.kube.auth.kubeconfig import Kubeconfig

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

# client-go re-reads a token file this often; kubelet replaces it long before it expires.
REREAD_SECONDS = 50.0

Headers = tuple[tuple[str, str], ...]


@attrs.frozen(repr=False)
class Credentials:
    """How we and the API server know each other, for the next while."""

    authorities: bytes | None = None  # PEM; None trusts the system's CAs.
    token: str | None = None
    key_and_chain: bytes | None = None  # PEM
    good_for_seconds: float = REREAD_SECONDS
    headers: Headers = ()  # For impersonation and basic authentication.


@attrs.frozen
class Cluster:
    """An API server: its address, the way to it, and where our credentials come from."""

    server: httpx.URL
    # Called again and again: tokens, client certificates and the CA all change under us.
    credentials: Callable[[], Awaitable[Credentials]] = attrs.field(repr=False)
    tls_server_name: str | None = None
    proxy_url: str | None = attrs.field(default=None, repr=False)
    # Called after a failure, so that `credentials` does not give the same again from a cache.
    invalidate: Callable[[], None] = attrs.field(default=lambda: None, repr=False)


@attrs.frozen
class NamedContext:
    """--context, with the --kubeconfig that it is looked up in."""

    name: str
    file: Path | None = None


# What --kubeconfig and --context say between them.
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
    from signet.kube.auth.kubeconfig import Kubeconfig  # YAML stays out of a pod's memory.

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


def server_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text if "://" in text else f"https://{text}")
        url = httpx.URL(str(url))  # A default port is dropped only once the scheme is lower-case.
        # httpx escapes what no name can hold. In an IPv6 address, % starts the zone.
        is_host = url.host and ("%" not in url.host or ":" in url.host)
        usable = is_host and not url.userinfo and has_valid_port(url)
    except (httpx.InvalidURL, ValueError):
        usable = False
    if not usable:
        raise SettingError("the API server's address is not a URL; write it as https://host:port")
    if url.scheme != "https" and not (url.scheme == "http" and is_loopback(url.host)):
        raise SettingError(f"{url} would carry credentials in the clear; use https")
    return url
