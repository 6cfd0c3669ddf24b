"""How often to repeat a write that another writer keeps undoing."""

import math

import trio

from signet.runtime.backoff import Backoff

MAX_SECONDS = 300


class RewriteBackoff:
    """Doubles the time between writes, and starts again from `first` after a quiet spell."""

    def __init__(self, first: float) -> None:
        self._backoff = Backoff(first, MAX_SECONDS)
        self._due = -math.inf

    @property
    def seconds_left(self) -> float:
        return max(0, self._due - trio.current_time())

    def note_write(self, *, is_rewrite: bool = True) -> None:
        now = trio.current_time()
        if not is_rewrite or now - self._due > MAX_SECONDS:
            self._backoff.reset()
        self._due = now + self._backoff.next()
