"""One replica's hold on the shared record, which only ever moves forward.

Replicas can disagree for a long time: one cannot reach Git, or has other settings, or is another
version. So a replica writes at once only what is new to it. To repeat what another writer has
undone, it backs off.
"""

import math

import trio

from signet.errors import about
from signet.kube.store import ConfigMapStore, Versioned
from signet.policy.state import NOTHING_YET, DamagedError, State
from signet.policy_sync.rewrites import RewriteBackoff
from signet.policy_sync.source import Mode
from signet.runtime import log
from signet.runtime.error_log import ThrottledErrorLog

# A record that is behind is unsafe at the next restart. One with a peer's findings is not.
FIRST_RESTORE_SECONDS = 1
FIRST_REWRITE_SECONDS = 60


class PolicyStore:
    """Holds the newest state that this replica has seen, and keeps the ConfigMap at it."""

    def __init__(self, record: ConfigMapStore, mode: Mode) -> None:
        self.record = record
        self.state = NOTHING_YET
        self.restore_in_seconds = math.inf  # When to `sync` again, if a restore was put off.
        self._mode = mode
        self._turn = trio.Lock()
        self._written: dict[str, object] = {}  # Each finding, as this replica last changed it.
        self._restores = RewriteBackoff(FIRST_RESTORE_SECONDS)
        self._rewrites = RewriteBackoff(FIRST_REWRITE_SECONDS)
        self._conflict = ThrottledErrorLog("policy record contested", mode=mode)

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
            stored = await self._sync()
            if self.state != before:
                return False
            is_rewrite = changes.items() <= self._written.items()
            if not (is_rewrite and self._rewrites.seconds_left):
                await self.record.write(after.dump(), stored)
                self.state = after
                self._written |= changes
                self._rewrites.note_write(is_rewrite=is_rewrite)
            elif changes:
                self._conflict.report(
                    f"another replica disagrees on: {', '.join(sorted(changes))};"
                    " unless a rollout is under way, compare the replicas' logs"
                )
            return True

    async def _sync(self) -> Versioned | None:
        self.restore_in_seconds = math.inf
        while True:
            stored = await self.record.read()
            found = self._parse(stored)
            if not found.is_behind(self.state):
                if self.state.floor and found.resets != self.state.resets:
                    log.warning("policy baseline reset", mode=self._mode, revision=found.floor)
                if not (self._restores.seconds_left or self._rewrites.seconds_left):
                    self._conflict.clear()
                self.state = found
                return stored
            if seconds := self._restores.seconds_left:
                self.restore_in_seconds = seconds
                self._conflict.report(
                    f"something keeps deleting or rewinding {self.record};"
                    " exclude it from the tools that sync or restore that namespace"
                )
                return stored
            await self.record.write(self.state.dump(), stored)
            self._restores.note_write()
            log.warning("policy record restored", mode=self._mode, revision=self.state.floor)

    def _parse(self, stored: Versioned | None) -> State:
        try:
            return _state_in(self.record, stored)
        except DamagedError:
            if self.state.floor:
                return NOTHING_YET
            raise  # To start afresh would be to accept any old revision.


async def reset(record: ConfigMapStore, commit: str) -> bool:
    """Name a new floor, even in a damaged record. False if there was no record."""
    stored = await record.read()
    try:
        state = _state_in(record, stored)
    except DamagedError:
        state = NOTHING_YET
    await record.write(state.reset_to(commit).dump(), stored)
    return stored is not None


def _state_in(record: ConfigMapStore, stored: Versioned | None) -> State:
    with about(record):
        return State.parse(stored.text if stored else "")
