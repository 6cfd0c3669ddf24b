"""Writing signet-policy-state, which only moves forward.

There may be several writers, as during an upgrade, and they can disagree for a long time: one
cannot reach Git, or has other settings, or is another version. So a sync writes at once only what
is new to it. To repeat what another writer has undone, it backs off.
"""

import math

import attrs
import trio

from signet.errors import DamagedError, about
from signet.kube.forward_only import ForwardOnlyStore
from signet.kube.store import ConfigMapStore
from signet.policy.revision import Mode
from signet.policy.state import NOTHING_YET, Heartbeat, State
from signet.runtime import clock, log
from signet.runtime.error_log import ThrottledErrorLog
from signet.runtime.retry import LASTING_CONFLICT_SECONDS, Backoff, RewriteBackoff, retry_within

FIRST_REWRITE_SECONDS = 60
HEARTBEAT_SECONDS = 20  # However short the interval, a write for the heartbeat alone waits so long.


class PolicyStore:
    """Holds the newest state that this process has seen, and keeps the ConfigMap at it."""

    def __init__(self, config_map: ConfigMapStore, mode: Mode) -> None:
        self.config_map = config_map
        self.restore_in_seconds = math.inf  # When to `refresh` again, if a restore was put off.
        self._store = ForwardOnlyStore(
            config_map,
            NOTHING_YET,
            "policy record",
            lambda state: {"mode": mode, "revision": state.baseline},
        )
        self._mode = mode
        self._lock = trio.Lock()
        self._written: dict[str, object] = {}  # Each finding, as this process last changed it.
        self._rewrites = RewriteBackoff(FIRST_REWRITE_SECONDS)
        self._heartbeat_due = -math.inf
        self._conflict = ThrottledErrorLog("policy record contested", mode=mode)

    @property
    def state(self) -> State:
        return self._store.value

    async def refresh(self) -> None:
        """Read the ConfigMap. If it is gone, damaged or older than what we know, write it again."""
        async with self._lock:
            await self._refresh()

    async def advance(
        self, before: State, after: State, heartbeat: Heartbeat | None = None
    ) -> bool:
        """False if the ConfigMap has moved on from `before`, on which `after` was decided."""
        is_heartbeat_due = heartbeat and trio.current_time() >= self._heartbeat_due
        if after == before and not is_heartbeat_due:
            return True
        changes = dict(_findings(after).items() - _findings(before).items())
        async with self._lock:
            await self._refresh()
            if self.state != before:
                return False
            is_rewrite = changes.items() <= self._written.items()
            if after != before and not (is_rewrite and self._rewrites.seconds_left):
                await self._write(after, heartbeat)
                self._written |= changes
                self._rewrites.note_write(is_rewrite=is_rewrite)
                return True
            if changes:
                self._conflict.report(
                    f"another writer of {self.config_map} disagrees on:"
                    f" {', '.join(sorted(changes))}; unless a rollout is under way, run one"
                    " `signet policy sync` only"
                )
            if is_heartbeat_due:
                await self._write(before, heartbeat)
            return True

    async def _write(self, state: State, heartbeat: Heartbeat | None) -> None:
        state = attrs.evolve(state, heartbeat=heartbeat or self.state.heartbeat)
        await self._store.write(state)
        self._store.value = state
        if heartbeat:
            self._heartbeat_due = trio.current_time() + HEARTBEAT_SECONDS

    async def _refresh(self) -> None:
        before = self.state
        found = await self._store.read()
        if before.baseline and found.resets != before.resets:
            log.warning("policy baseline reset", mode=self._mode, revision=found.baseline)
        if not self._rewrites.seconds_left:
            self._conflict.clear()
        was_behind = self._store.is_behind
        self.restore_in_seconds = await self._store.restore()
        if was_behind:
            await self._store.read()  # A later write must name the new version.


def _findings(state: State) -> dict[str, object]:
    """What writers can disagree on, without the details that vary from one try to the next."""
    accepted = state.accepted and (state.accepted.revision, state.accepted.path)
    return {
        "revision": (state.resets, state.depth, state.baseline, accepted),
        "mode": state.mode,
        "revocation": state.is_revoked,
        "refusal": state.standing_refusal,
        "failure": state.failure and state.failure.message.partition(": ")[0],
        "ignored tags": frozenset(state.ignored_tags.items()),
    }


async def reset(config_map: ConfigMapStore, commit: str) -> bool:
    """Name a new baseline, even in a damaged ConfigMap. False if there was no ConfigMap."""

    async def attempt() -> bool:
        stored = await config_map.read()
        try:
            with about(config_map):
                state = State.from_json(stored.text if stored else "")
        except DamagedError:
            state = NOTHING_YET
        # Numbered by the time, so that it also outranks resets that only an issuer remembers.
        number = int(clock.preferring(config_map.api.clock)().timestamp())
        await config_map.write(state.reset_to(commit, number).to_json(), stored)
        return stored is not None

    # After a conflict: the sync wrote first, a heartbeat perhaps.
    return await retry_within(LASTING_CONFLICT_SECONDS, attempt, lambda e: e.is_conflict, Backoff())
