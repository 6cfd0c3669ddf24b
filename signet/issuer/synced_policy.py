"""The allowlist for --synced-policy: it is read from the ConfigMap that `policy sync` writes."""

import math

import trio

from signet.issuer.runnable import AllowlistSource
from signet.kube.client import Api
from signet.kube.forward_only import ForwardOnlyStore
from signet.policy.state import NOTHING_YET, record_in
from signet.runtime.changes import Wakeup
from signet.runtime.error_log import ThrottledErrorLog
from signet.runtime.retry import reconcile_forever


class SyncedPolicy(AllowlistSource):
    """Never goes back to a revision older than one that it has seen, short of a reset."""

    def __init__(self, api: Api, state_namespace: str) -> None:
        super().__init__(None)
        self._store = ForwardOnlyStore(
            record_in(api, state_namespace), NOTHING_YET, "policy record"
        )
        self._changed = Wakeup()
        self._informer = self._store.store.informer(self._changed.wake)
        self._errors = ThrottledErrorLog("policy record failed")

    def not_ready_reason(self) -> str | None:
        return None if self.current.value else "no policy"

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._informer.run)
            await reconcile_forever(self._reconcile, self._errors, self._changed)

    async def _reconcile(self) -> float:
        state = self._store.observe(next(iter(self._informer.items.values()), None))
        self.current.set(
            state.accepted.allowlist() if state.accepted and state.is_in_force else None
        )
        return math.inf
