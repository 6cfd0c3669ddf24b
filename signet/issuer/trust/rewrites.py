"""Notices that our writes to one copy do not stay as written, and spaces them out."""

import math

import attrs

from signet.runtime.retry import LONGEST_BACKOFF_SECONDS, Backoff

FREE_WRITES = 6  # An edit by hand, or a few, is undone at once.
QUIET_SECONDS = 2 * LONGEST_BACKOFF_SECONDS  # After this long with no write, we start afresh.
SETTLE_SECONDS = 5


def write_backoff() -> Backoff:
    return Backoff(first=0.5, factor=4, cap=LONGEST_BACKOFF_SECONDS)


@attrs.define
class Rewrites:
    """Our recent successful writes to one copy. Times are on trio's clock."""

    free_writes: int = FREE_WRITES
    not_before: float = -math.inf
    _count: int = 0
    _written_at: float = -math.inf
    _survived: float = 0.0  # How long our last write lasted.
    _is_undone: bool = True
    _backoff: Backoff | None = None

    def note_write(self, now: float, is_repeat: bool) -> None:
        """A write is no repeat if the bundle has changed since the last."""
        if now - self._written_at > QUIET_SECONDS:
            self._count, self._backoff = 0, None
        self._count += is_repeat or not self._count
        self._written_at, self._is_undone = now, False
        if self._count >= self.free_writes:
            self._backoff = self._backoff or write_backoff()
            self.not_before = now + self._backoff.next()

    def note_undone(self, now: float) -> None:
        if not self._is_undone:
            self._survived, self._is_undone = now - self._written_at, True

    def contested_for(self, now: float) -> float:
        """How much longer the copy must stay current to show that the rival has stopped."""
        if self._count < self.free_writes:
            return 0
        needed = math.inf if self._is_undone else 2 * self._survived + SETTLE_SECONDS
        return max(0, self._written_at + min(needed, QUIET_SECONDS) - now)
