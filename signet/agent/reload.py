"""Tells the proxy to read its files again, and retries until it has."""

import math
from collections.abc import Callable

import httpx
import trio

from signet.agent.settings import Settings
from signet.errors import SignetError
from signet.http.client import HttpClient
from signet.runtime import bearer, log
from signet.runtime.changes import Wakeup
from signet.runtime.error_log import ThrottledErrorLog
from signet.runtime.retry import OUTAGE_CAP_SECONDS, Backoff, reconcile_forever

_REMEDIES = {401: "set --reload-token-file to the proxy's admin token"}


class Reloader:
    """Sends POST /reload whenever what is on disk differs from what the proxy last loaded."""

    def __init__(
        self, settings: Settings, loaded: str | None, on_reloaded: Callable[[str], None]
    ) -> None:
        self._settings = settings
        self._wanted = loaded
        self._on_reloaded = on_reloaded
        self._owed_since: float | None = None
        self._changed = Wakeup()

    @property
    def seconds_owed(self) -> float:
        return 0 if self._owed_since is None else trio.current_time() - self._owed_since

    def want(self, digest: str) -> None:
        """The files now have this digest. If that is new, a reload is owed."""
        if digest != self._wanted and self._settings.reload_address:
            self._wanted = digest
            if self._owed_since is None:
                self._owed_since = trio.current_time()
            self._changed.wake()

    def invalidate(self) -> None:
        """What the proxy has loaded is no longer known, so the next `want` sends a reload."""
        self._wanted = None

    async def run(self) -> None:
        first = self._settings.poll_seconds
        backoff = Backoff(first, max(first, OUTAGE_CAP_SECONDS))
        errors = ThrottledErrorLog("reload failed")
        await reconcile_forever(self._reconcile, errors, self._changed, backoff)

    async def _reconcile(self) -> float:
        if self._owed_since is not None and (digest := self._wanted) is not None:
            await self._send()
            log.info("reloaded", address=str(self._settings.reload_address))
            self._on_reloaded(digest)
            if digest == self._wanted:  # Otherwise the files changed during the call.
                self._owed_since = None
        return math.inf

    async def _send(self) -> None:
        settings = self._settings
        url = f"http://{settings.reload_address}/reload"
        headers = [(b"Connection", b"close")]
        if settings.reload_token_file:
            token = bearer.read(settings.reload_token_file, "--reload-token-file")
            headers.append((b"Authorization", f"Bearer {token}".encode()))
        try:
            with trio.fail_after(settings.timeout_seconds):
                # The client has no proxy and follows no redirect, so the token stays on this host.
                reply = await HttpClient(httpx.URL(url)).send("POST", b"/reload", (*headers,), b"")
                reply.close()
        except (httpx.TransportError, trio.TooSlowError) as error:
            raise SignetError(
                f"no answer from {url}: {str(error) or 'timed out'}; if no proxy"
                " listens there, set --reload-address none"
            ) from error
        if not reply.is_success:
            remedy = _REMEDIES.get(reply.status, "see the proxy's log")
            raise SignetError(f"{url} answered {reply.status}; {remedy}")
