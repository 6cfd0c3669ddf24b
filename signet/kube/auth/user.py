"""Which of a kubeconfig user's credentials are sent. The rules are client-go's."""

import base64

import attrs

from signet.errors import SettingError, SignetError
from signet.kube.auth import impersonation, oidc
from signet.kube.auth.entry import Entry
from signet.kube.auth.exec_plugin import ExecPlugin
from signet.kube.endpoint import Credentials, Headers
from signet.runtime import bearer


class User:
    """The credentials of one user entry for one cluster. Its files are read again at each call."""

    def __init__(self, entry: Entry, cluster: Entry) -> None:
        self._entry = entry
        self._cluster = cluster
        self._headers = impersonation.headers_for(entry) + _basic_authentication(entry)
        spec = entry.fields.get("exec")
        self._plugin = ExecPlugin(spec, entry.directory, cluster) if spec else None

    async def credentials(self) -> Credentials:
        authorities = self._cluster.content("certificate-authority")
        static = Credentials(
            authorities, self._token(), self._key_and_chain(), headers=self._headers
        )
        if not self._plugin or static.token or static.key_and_chain or self._entry.text("username"):
            return static
        given = await self._plugin.credentials(authorities)
        return attrs.evolve(given, headers=self._headers)

    def invalidate(self) -> None:
        if self._plugin:
            self._plugin.invalidate()

    def _token(self) -> str | None:
        entry, inline = self._entry, self._entry.text("token")
        if path := entry.text("tokenFile"):
            try:
                return bearer.read(entry.directory / path, "the kubeconfig's tokenFile")
            except SignetError:
                if not inline:
                    raise
        if inline:
            return bearer.checked(inline, "the kubeconfig's token field")
        provider = entry.fields.get("auth-provider")
        return oidc.id_token(provider) if provider else None

    def _key_and_chain(self) -> bytes | None:
        if not self._entry.has("client-certificate"):  # kubectl ignores a key alone.
            return None
        parts = map(self._entry.content, ("client-key", "client-certificate"))
        return b"\n".join(filter(None, parts))


def _basic_authentication(user: Entry) -> Headers:
    """The API server ignores it, but a gateway in front of it may not."""
    if not (username := user.text("username")):
        return ()
    if any(map(user.fields.get, ("token", "tokenFile", "auth-provider"))):
        raise SettingError("the user has both a username and a token; remove one")
    login = base64.b64encode(f"{username}:{user.text('password')}".encode())
    return (("Authorization", f"Basic {login.decode()}"),)
