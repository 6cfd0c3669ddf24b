"""The current context of one or more kubeconfig files."""

import base64
from pathlib import Path
from typing import Any

import attrs
import yaml

from signet.errors import SettingError, about, printable
from signet.kube.cluster import Cluster, Credentials, server_url
from signet.kube.exec_plugin import ExecPlugin
from signet.kube.resources import Json
from signet.runtime import bearer, files

_UNSUPPORTED = ("auth-provider", "username", "as", "as-groups", "as-uid")


@attrs.frozen(repr=False)
class _Entry:
    """One cluster, user or context. Its relative paths start from its own file."""

    fields: Json
    directory: Path

    def text(self, key: str) -> str:
        return str(self.fields.get(key) or "").strip()

    def content(self, key: str) -> bytes | None:
        if inline := self.text(f"{key}-data"):
            try:
                return base64.b64decode("".join(inline.split()), validate=True)
            except ValueError:
                raise SettingError(f"the kubeconfig's {key}-data is not base64; mend it") from None
        with about(f"the kubeconfig's {key}"):
            path = self.text(key)
            return files.read(self.directory / files.path_from(path)) if path else None


def load(paths: list[Path]) -> Cluster:
    documents = {path: _read(path) for path in paths}
    with about(", ".join(map(str, paths))):
        current = next(
            (d["current-context"] for d in documents.values() if d.get("current-context")), None
        )
        if not current:
            raise SettingError("no current-context; choose one with `kubectl config use-context`")
        context = _entry(documents, "context", str(current))
        cluster = _entry(documents, "cluster", context.text("cluster"))
        user_name = context.text("user")
        user = _entry(documents, "user", user_name) if user_name else _Entry({}, Path())
        return _cluster(cluster, user)


def _read(path: Path) -> Json:
    try:
        document: Any = yaml.safe_load(files.read(path)) or {}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        # The parser's own message quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        where = f" (line {mark.line + 1})" if mark else ""
        raise SettingError(f"{path} is not YAML{where}; mend it") from None
    if not isinstance(document, dict):
        raise SettingError(f"{path} is not a kubeconfig; check the path")
    return document


def _entry(documents: dict[Path, Json], kind: str, name: str) -> _Entry:
    """As in kubectl, the first file that has the name wins."""
    for path, document in documents.items():
        listed = document.get(f"{kind}s")
        for item in listed if isinstance(listed, list) else ():
            if isinstance(item, dict) and str(item.get("name")) == name:
                fields = item.get(kind)
                return _Entry(fields if isinstance(fields, dict) else {}, path.absolute().parent)
    raise SettingError(f"no {kind} is named '{printable(name, 80)}'; see `kubectl config view`")


def _cluster(cluster: _Entry, user: _Entry) -> Cluster:
    if cluster.fields.get("insecure-skip-tls-verify"):
        raise SettingError("insecure-skip-tls-verify is not allowed; give certificate-authority")
    for key in _UNSUPPORTED:
        if user.fields.get(key):
            raise SettingError(f"'{key}' is not supported; use a token, certificate or exec plugin")
    if not cluster.text("tls-server-name").isprintable():
        raise SettingError("tls-server-name holds a control character; mend it")
    server = server_url(cluster.text("server"))
    if cluster.text("proxy-url") and server.scheme != "https":
        raise SettingError(f"the proxy would see credentials for {server} in the clear; use https")
    plugin = ExecPlugin.parse(spec, user.directory) if (spec := user.fields.get("exec")) else None

    async def credentials() -> Credentials:
        authorities = cluster.content("certificate-authority")
        pair = [user.content("client-key"), user.content("client-certificate")]
        token = None
        if path := user.text("tokenFile"):
            token = bearer.read(user.directory / path, "the kubeconfig's tokenFile")
        elif inline := user.text("token"):
            token = bearer.checked(inline, "the kubeconfig's token field")
        if plugin and not token and not any(pair):
            return await plugin.run(cluster.fields, authorities)
        return Credentials(authorities, token, b"\n".join(filter(None, pair)))

    return Cluster(
        server,
        credentials,
        cluster.text("tls-server-name") or None,
        cluster.text("proxy-url") or None,
    )
