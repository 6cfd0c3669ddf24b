"""The reconcile loop: workers take keys from a queue, and each key has its own backoff."""

import math
from abc import ABC, abstractmethod

import attrs
import trio

from signet.errors import SignetError
from signet.kube.client import ApiError
from signet.kube.workqueue import DelayQueue, FairQueue
from signet.runtime.retry import Backoff

WORKERS = 32
SHUTDOWN_GRACE_SECONDS = 2
# In an outage every write fails. This pause keeps a backlog from hammering the API server.
PAUSE_AFTER_FAULT_SECONDS = 0.5


@attrs.frozen
class Requeue:
    """Reconcile the key again after this long, or sooner if it is enqueued."""

    seconds: float = math.inf


class Reconciler(ABC):
    """What a controller does with each key."""

    slow_workers = 1
    pauses_after_fault = True

    @abstractmethod
    async def reconcile(self, key: str) -> Requeue | None:
        """None if there is nothing more to do. After a `SignetError` it is retried."""

    @abstractmethod
    def report(self, key: str, error: SignetError) -> None:
        """Told of each failure, except a conflict with another writer."""

    @abstractmethod
    def is_slow(self, key: str) -> bool:
        """Slow keys have workers of their own, so that they never hold up the rest."""

    def lane(self, key: str) -> str:
        """Lanes take turns, so that a flood in one delays no other."""
        return ""

    def new_backoff(self) -> Backoff:
        return Backoff()


@attrs.define(eq=False)
class _Progress:
    """What the controller keeps for a key that is queued, running or waiting for its timer."""

    is_running: bool = False
    is_dirty: bool = False  # It was enqueued while it ran.
    due: float = math.inf
    backoff: Backoff | None = None


class Controller:
    """Runs a reconciler for each key that is enqueued, on one worker at a time."""

    def __init__(self, reconciler: Reconciler) -> None:
        self._reconciler = reconciler
        self._progress: dict[str, _Progress] = {}
        self._queue, self._slow_queue = FairQueue(), FairQueue()
        self._delayed = DelayQueue(self._enqueue_if_due)
        self._attempts: set[trio.CancelScope] = set()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for _ in range(WORKERS):
                nursery.start_soon(self._work, self._queue)
            for _ in range(self._reconciler.slow_workers):
                nursery.start_soon(self._work, self._slow_queue)
            try:
                await self._delayed.run()
            finally:
                for attempt in self._attempts:
                    attempt.relative_deadline = SHUTDOWN_GRACE_SECONDS

    def enqueue(self, key: str) -> None:
        progress = self._progress.get(key) or self._progress.setdefault(key, _Progress())
        if progress.is_running:
            progress.is_dirty = True
        else:
            queue = self._slow_queue if self._reconciler.is_slow(key) else self._queue
            queue.put(self._reconciler.lane(key), key)

    def forget(self, key: str) -> None:
        """Drop a key, with its backoff and its timer."""
        self._progress.pop(key, None)

    def reset_backoff(self, key: str) -> None:
        if progress := self._progress.get(key):
            progress.backoff = None

    def _enqueue_if_due(self, key: str) -> None:
        progress = self._progress.get(key)
        if progress and progress.due <= trio.current_time():  # Or this timer was superseded.
            progress.due = math.inf
            self.enqueue(key)

    async def _work(self, queue: FairQueue) -> None:
        while True:
            key = await queue.get()
            if not (progress := self._progress.get(key)):
                continue
            if progress.is_running or (queue is self._queue and self._reconciler.is_slow(key)):
                self.enqueue(key)  # It changed from one queue to the other while it waited.
            elif pause := await self._attempt(key, progress):
                await trio.sleep(pause)

    async def _attempt(self, key: str, progress: _Progress) -> float:
        """Returns how long the worker should pause."""
        progress.is_running, progress.is_dirty, pause = True, False, 0.0
        try:
            requeue = await self._shielded(key)
        except SignetError as error:
            requeue, pause = self._after_fault(key, progress, error)
        progress.is_running = False
        if self._progress.get(key) is not progress:
            return pause
        if progress.is_dirty and not pause:
            self.enqueue(key)
        elif not requeue:
            self.forget(key)
        elif (due := trio.current_time() + requeue.seconds) < progress.due:
            progress.due = due
            self._delayed.add(key, requeue.seconds)
        return pause

    async def _shielded(self, key: str) -> Requeue | None:
        """A shutdown lets an attempt that is under way finish, within its grace."""
        with trio.CancelScope(shield=True) as attempt:
            self._attempts.add(attempt)
            try:
                return await self._reconciler.reconcile(key)
            finally:
                self._attempts.remove(attempt)
        return Requeue()

    def _after_fault(
        self, key: str, progress: _Progress, error: SignetError
    ) -> tuple[Requeue, float]:
        backoff = progress.backoff = progress.backoff or self._reconciler.new_backoff()
        if isinstance(error, ApiError) and error.is_stale:
            # The watch will bring the newer version, unless it has gone silent.
            return Requeue(backoff.next(at_least=1)), 0
        self._reconciler.report(key, error)
        pause = max(error.retry_after, PAUSE_AFTER_FAULT_SECONDS)
        if isinstance(error, ApiError) and error.status == 429:
            return Requeue(pause), pause  # No fault of this key, so its backoff does not grow.
        delay = backoff.next(error.retry_after)
        return Requeue(delay), pause if self._reconciler.pauses_after_fault else 0
