"""Compares this replica's clock with the API server's, so that nothing rests on one alone."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

import trio

from signet.issuer.duty import Duty
from signet.kube.api import Api, ApiError
from signet.runtime.changes import Bell, Cell
from signet.runtime.clock import Clock, TimeRange, timestamp
from signet.runtime.trouble import Trouble

# Clocks that merely drift stay within this. A wrong time zone does not.
MAX_SKEW = timedelta(minutes=30)
RECHECK_SECONDS = 1


class ClockCheck(Duty):
    """While the two clocks disagree, this replica neither signs nor moves a rotation on."""

    def __init__(self, api: Api, local: Clock, server: Callable[[], datetime | None]) -> None:
        self.agrees = Cell(False)
        self._api = api
        self._local = local
        self._server = server
        self._changed = Bell()
        self.agrees.follow(self._changed.ring)

    def now(self) -> TimeRange | None:
        now = agreed_time(self._local(), self._server())
        self.agrees.set(now is not None)
        return now

    def earliest(self) -> datetime:
        """For deciding that something has expired."""
        local = self._local()
        return min(local, self._server() or local)

    def problem(self) -> str | None:
        if self.now():
            return None
        if not (server := self._server()):
            return "the API server has not yet told its time"
        return (
            f"the time here is {timestamp(self._local())}, but the API server says"
            f" {timestamp(server)}; set the wrong clock right"
        )

    async def run(self) -> None:
        trouble = Trouble("clocks disagree")
        while True:
            while not self.now():
                with suppress(ApiError):  # A refusal has a date too.
                    await self._api.get("/version")
                if problem := self.problem():
                    if self._server():
                        trouble.report(problem, kind="skew")
                    await trio.sleep(RECHECK_SECONDS)
            trouble.clear()
            await self._changed.wait()


def agreed_time(local: datetime, server: datetime | None) -> TimeRange | None:
    if not server or abs(local - server) > MAX_SKEW:
        return None
    return TimeRange(min(local, server), max(local, server))
