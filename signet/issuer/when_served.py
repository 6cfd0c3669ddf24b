"""A task for an API that a cluster may lack, gain, or move to a new version."""

from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

import trio

from signet.issuer.runnable import Runnable
from signet.kube.client import Api
from signet.kube.discovery import first_served
from signet.kube.resources import Resource
from signet.runtime import log
from signet.runtime.error_log import ThrottledErrorLog
from signet.runtime.retry import retry_forever

D = TypeVar("D", bound=Runnable)

LOOK_SECONDS = 20


class WhenServed(Runnable, Generic[D]):
    """Runs what `make` returns for the first of `versions` that is served, and follows changes."""

    def __init__(
        self,
        api: Api,
        versions: list[Resource],
        make: Callable[[Resource], D],
        on_change: Callable[[], None],
    ) -> None:
        self.runnable: D | None = None
        self.is_known = False
        self._api = api
        self._versions = versions
        self._make = make
        self._on_change = on_change

    def not_ready_reason(self) -> str | None:
        if not self.is_known:
            return f"still looking for {self._versions[0].plural}"
        return self.runnable.not_ready_reason() if self.runnable else None

    async def run(self) -> None:
        resource = await self._discover()
        while True:
            async with trio.open_nursery() as nursery:
                self.runnable, self.is_known = self._make(resource) if resource else None, True
                if resource and self.runnable:
                    log.info("API served", resource=resource.plural, version=resource.version)
                    nursery.start_soon(self.runnable.run)
                else:
                    log.warning("API not served", resource=self._versions[0].plural)
                self._on_change()
                in_use = resource
                while resource == in_use:
                    await trio.sleep(LOOK_SECONDS)
                    resource = await self._discover()
                nursery.cancel_scope.cancel()

    async def _discover(self) -> Resource | None:
        look = partial(first_served, self._api, self._versions)
        return await retry_forever(look, ThrottledErrorLog("discovery failed"))
