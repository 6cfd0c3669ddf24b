"""Where the API server is and how we prove who we are, found as Kubernetes programs do."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path

import attrs
import httpx

from signet.errors import SettingError, about
from signet.kube.proxies import is_loopback
from signet.runtime import bearer, files
from signet.runtime.tunnel import has_valid_port

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

# client-go re-reads a token file this often; kubelet replaces it long before it expires.
REREAD_SECONDS = 50.0


@attrs.frozen(repr=False)
class Credentials:
    authorities: bytes | None = None  # PEM; None trusts the system's CAs.
    token: str | None = None
    key_and_chain: bytes | None = None  # PEM
    good_for_seconds: float = REREAD_SECONDS


@attrs.frozen
class Cluster:
    server: httpx.URL
    # Called again and again: tokens, client certificates and the CA all change under us.
    credentials: Callable[[], Awaitable[Credentials]] = attrs.field(repr=False)
    tls_server_name: str | None = None
    proxy_url: str | None = attrs.field(default=None, repr=False)


def find(kubeconfig: Path | None = None) -> Cluster:
    listed = os.environ.get("KUBECONFIG", "").strip()
    if not kubeconfig and not listed and (host := os.environ.get("KUBERNETES_SERVICE_HOST")):
        return _from_pod(host, os.environ.get("KUBERNETES_SERVICE_PORT", "443"))

    with about("KUBECONFIG"):
        files.path_from("" if kubeconfig else listed)
    candidates = [Path(path) for path in listed.split(os.pathsep) if path]
    candidates = candidates or [Path(os.path.expanduser("~/.kube/config"))]  # noqa: PTH111
    paths = [kubeconfig] if kubeconfig else [p for p in candidates if os.access(p, os.F_OK)]
    if not paths:
        raise SettingError(
            f"found no cluster: {', '.join(map(str, candidates))} does not exist;"
            " give --kubeconfig or KUBECONFIG"
        )
    from signet.kube.kubeconfig import load  # YAML stays out of a pod's memory.

    return load(paths)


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
