"""Compares this replica's clock with the API server's, so that nothing rests on one alone."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

import trio

from signet.errors import SignetError
from signet.issuer.runnable import Runnable
from signet.kube.client import Api, ApiError
from signet.runtime.changes import Observable, Wakeup
from signet.runtime.clock import Clock, TimeRange, timestamp
from signet.runtime.error_log import ThrottledErrorLog

# Clocks that merely drift stay within this. A wrong time zone does not.
MAX_SKEW = timedelta(minutes=30)
RECHECK_SECONDS = 1


class ClockCheck(Runnable):
    """While the two clocks disagree, this replica neither signs nor moves a rotation on."""

    def __init__(self, api: Api, local: Clock, server: Callable[[], datetime | None]) -> None:
        self.agrees = Observable(False)
        self._api = api
        self._local = local
        self._server = server
        self._changed = Wakeup()
        self.agrees.follow(self._changed.wake)

    def now(self) -> TimeRange | None:
        now = agreed_time(self._local(), self._server())
        self.agrees.set(now is not None)
        return now

    def checked_local(self) -> datetime:
        """Our own time, for a certificate's dates. Raises if the API server's disagrees with it."""
        if not agreed_time(local := self._local(), self._server()):
            raise SignetError(self.not_ready_reason() or "the clock was stepped")
        return local

    def earliest(self) -> datetime:
        """For deciding that something has expired."""
        local = self._local()
        return min(local, self._server() or local)

    def not_ready_reason(self) -> str | None:
        if self.now():
            return None
        if not (server := self._server()):
            return "the API server has not yet told its time"
        return (
            f"the time here is {timestamp(self._local())}, but the API server says"
            f" {timestamp(server)}; set the wrong clock right"
        )

    async def run(self) -> None:
        error_log = ThrottledErrorLog("clocks disagree")
        while True:
            while not self.now():
                with suppress(ApiError):  # A refusal has a date too.
                    await self._api.get("/version")
                if problem := self.not_ready_reason():
                    if self._server():
                        error_log.report(problem, kind="skew")
                    await trio.sleep(RECHECK_SECONDS)
            error_log.clear()
            await self._changed.wait()


def agreed_time(local: datetime, server: datetime | None) -> TimeRange | None:
    if not server or abs(local - server) > MAX_SKEW:
        return None
    return TimeRange(min(local, server), max(local, server))
