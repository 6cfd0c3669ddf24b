"""Trying again: how long to wait, and the loops that every task shares.

Work that has many keys, each with a backoff of its own, runs on `kube.controller` instead.
"""

import math
import random
from collections.abc import Awaitable, Callable
from typing import NoReturn, Protocol, TypeVar

import attrs
import trio

from signet.errors import SignetError
from signet.runtime.changes import Wakeup
from signet.runtime.error_log import ThrottledErrorLog

T = TypeVar("T")

# Short enough that work resumes within five seconds of an outage's end.
OUTAGE_CAP_SECONDS = 3.0
LONGEST_BACKOFF_SECONDS = 300
# A conflict with another writer is normal. One that lasts is a refusal, by a webhook perhaps.
LASTING_CONFLICT_SECONDS = 10


class RetryPolicy(Protocol):
    """Decides the wait after each failure in a row."""

    def delay_after(self, error: SignetError) -> float: ...
    def reset(self) -> None: ...


@attrs.define
class Backoff:
    """Waits that grow up to a cap, spread at random so that a crowd does not return as one."""

    first: float = 0.1
    cap: float = OUTAGE_CAP_SECONDS
    factor: float = 2
    _last: float = attrs.field(default=0.0, init=False)

    def next(self, at_least: float = 0.0) -> float:
        self._last = min(max(self.first, self.factor * self._last), self.cap)
        return at_least + self._last * random.uniform(0.5, 1)

    def delay_after(self, error: SignetError) -> float:
        return self.next()

    def reset(self) -> None:
        self._last = 0.0


class RewriteBackoff:
    """Spaces out a write that another writer keeps undoing. A quiet spell resets it."""

    def __init__(self, first: float) -> None:
        self._backoff = Backoff(first, LONGEST_BACKOFF_SECONDS)
        self._due = -math.inf

    @property
    def seconds_left(self) -> float:
        return max(0, self._due - trio.current_time())

    def note_write(self, *, is_rewrite: bool = True) -> None:
        now = trio.current_time()
        if not is_rewrite or now - self._due > LONGEST_BACKOFF_SECONDS:
            self._backoff.reset()
        self._due = now + self._backoff.next()


async def retry_forever(
    attempt: Callable[[], Awaitable[T]],
    errors: ThrottledErrorLog,
    policy: RetryPolicy | None = None,
    wakeup: Wakeup | None = None,
) -> T:
    """Try, report, back off and wait, until it succeeds. `wakeup` cuts a backoff short."""
    policy, wakeup = policy or Backoff(), wakeup or Wakeup()
    failing_since = math.inf
    while True:
        try:
            result = await attempt()
        except SignetError as error:
            failing_since = min(failing_since, now := trio.current_time())
            if not error.is_conflict or now - failing_since >= LASTING_CONFLICT_SECONDS:
                errors.report(error)
            await trio.sleep(error.retry_after)
            await wakeup.wait(policy.delay_after(error))
        else:
            errors.clear()
            policy.reset()
            return result


async def retry_within(
    seconds: float,
    attempt: Callable[[], Awaitable[T]],
    is_retryable: Callable[[SignetError], bool],
    backoff: Backoff,
    errors: ThrottledErrorLog | None = None,
) -> T:
    """For a command, which must end: raises the last error if the next try would be too late."""
    deadline = trio.current_time() + seconds
    while True:
        try:
            return await attempt()
        except SignetError as error:
            delay = backoff.next(error.retry_after)
            if not is_retryable(error) or trio.current_time() + delay > deadline:
                raise
            if errors:
                errors.report(error)
            await trio.sleep(delay)


async def reconcile_forever(
    reconcile: Callable[[], Awaitable[float]],
    errors: ThrottledErrorLog,
    wakeup: Wakeup | None = None,
    policy: RetryPolicy | None = None,
) -> NoReturn:
    """Run `reconcile` again after the seconds that it returns, or when woken."""
    wakeup = wakeup or Wakeup()
    while True:
        await wakeup.wait(await retry_forever(reconcile, errors, policy, wakeup))


async def poll_until(
    look: Callable[[], Awaitable[T | None]], seconds: float, backoff: Backoff
) -> T | None:
    """The first result that is not None, or None once the time is up. No look is cut short."""
    deadline = trio.current_time() + seconds
    while (result := await look()) is None and (left := deadline - trio.current_time()) > 0:
        await trio.sleep(min(backoff.next(), left))
    return result
