"""How long to wait before trying again."""

import random

import attrs

# Short enough that work resumes within five seconds of an outage's end.
OUTAGE_CAP_SECONDS = 3.0


@attrs.define
class Backoff:
    first: float = 0.1
    cap: float = OUTAGE_CAP_SECONDS
    factor: float = 2
    _last: float = attrs.field(default=0.0, init=False)

    def next(self, at_least: float = 0.0) -> float:
        """Grows up to the cap, spread at random so that a crowd does not return as one."""
        self._last = min(max(self.first, self.factor * self._last), self.cap)
        return at_least + self._last * random.uniform(0.5, 1)

    def reset(self) -> None:
        self._last = 0.0
