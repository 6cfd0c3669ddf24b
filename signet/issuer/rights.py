"""Checks the issuer's own rights, so that a wrong role shows before a request depends on it."""

from collections.abc import Callable, Iterable

import trio

from signet.errors import SignetError
from signet.issuer.duty import Duty
from signet.kube.access import Right, is_granted
from signet.kube.api import Api
from signet.runtime.backoff import Backoff
from signet.runtime.changes import Bell
from signet.runtime.trouble import Trouble


class RightsCheck(Duty):
    def __init__(self, api: Api, needed: Callable[[], Iterable[Right]]) -> None:
        self._api = api
        self._needed = needed
        self._problem: str | None = "rights not yet checked"
        self._doubt = Bell()

    def doubt(self) -> None:
        """A write was refused, or a duty has new needs: check again."""
        self._doubt.ring()

    def problem(self) -> str | None:
        return self._problem

    async def run(self) -> None:
        backoff, trouble = Backoff(), Trouble("rights check failed")
        while True:
            await trouble.outlast(self._check)
            await trio.sleep(backoff.next())  # A write that is always refused must not spin us.
            await self._doubt.wait()

    async def _check(self) -> None:
        needed = dict.fromkeys(self._needed())
        if missing := [str(right) for right in needed if not await is_granted(self._api, right)]:
            self._problem = (
                f"the issuer lacks {', '.join(missing)}; add that to its role (docs/deploy.md)"
            )
            raise SignetError(self._problem)
        self._problem = None
