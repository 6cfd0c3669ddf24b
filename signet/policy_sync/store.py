"""One replica's hold on the shared record, which only ever moves forward.

Replicas can disagree for a long time: one cannot reach Git, or has other settings, or is another
version. So a replica writes at once only what is new to it. To repeat what another writer has
undone, it backs off.
"""

import math

import trio

from signet.errors import DamagedError, about
from signet.kube.forward_only import ForwardOnlyStore
from signet.kube.store import ConfigMapStore, Versioned
from signet.policy.state import NOTHING_YET, State
from signet.policy_sync.source import Mode
from signet.runtime import log
from signet.runtime.error_log import ThrottledErrorLog
from signet.runtime.retry import RewriteBackoff

FIRST_REWRITE_SECONDS = 60


class PolicyStore:
    """Holds the newest state that this replica has seen, and keeps the ConfigMap at it."""

    def __init__(self, record: ConfigMapStore, mode: Mode) -> None:
        self.record = record
        self.restore_in_seconds = math.inf  # When to `sync` again, if a restore was put off.
        self._store = ForwardOnlyStore(record, NOTHING_YET, "policy record")
        self._mode = mode
        self._turn = trio.Lock()
        self._written: dict[str, object] = {}  # Each finding, as this replica last changed it.
        self._rewrites = RewriteBackoff(FIRST_REWRITE_SECONDS)
        self._conflict = ThrottledErrorLog("policy record contested", mode=mode)

    @property
    def state(self) -> State:
        return self._store.value

    async def sync(self) -> None:
        """Follow the record. If it is gone, damaged or older than what we know, write it again."""
        async with self._turn:
            await self._sync()

    async def advance(self, before: State, after: State) -> bool:
        """False if the record has moved on from `before`, on which `after` was decided."""
        if after == before:
            return True
        changes = dict(after.findings().items() - before.findings().items())
        async with self._turn:
            await self._sync()
            if self.state != before:
                return False
            is_rewrite = changes.items() <= self._written.items()
            if not (is_rewrite and self._rewrites.seconds_left):
                await self._store.write(after)
                self._store.value = after
                self._written |= changes
                self._rewrites.note_write(is_rewrite=is_rewrite)
            elif changes:
                self._conflict.report(
                    f"another replica disagrees on: {', '.join(sorted(changes))};"
                    " unless a rollout is under way, compare the replicas' logs"
                )
            return True

    async def _sync(self) -> None:
        before = self.state
        found = await self._store.read()
        if before.floor and found.resets != before.resets:
            log.warning("policy baseline reset", mode=self._mode, revision=found.floor)
        if not self._rewrites.seconds_left:
            self._conflict.clear()
        was_behind = self._store.is_behind
        self.restore_in_seconds = await self._store.restore()
        if was_behind:
            await self._store.read()  # A later write must name the new version.


async def reset(record: ConfigMapStore, commit: str) -> bool:
    """Name a new floor, even in a damaged record. False if there was no record."""
    stored = await record.read()
    try:
        state = _state_in(record, stored)
    except DamagedError:
        state = NOTHING_YET
    await record.write(state.reset_to(commit).to_json(), stored)
    return stored is not None


def _state_in(record: ConfigMapStore, stored: Versioned | None) -> State:
    with about(record):
        return State.from_json(stored.text if stored else "")
