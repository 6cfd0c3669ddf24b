"""Watch, queue and workers: the loop that serves every kind of request."""

import math
from collections.abc import Awaitable, Callable
from typing import Generic, Protocol, TypeVar

import attrs
import trio

from signet.errors import SignetError, printable
from signet.issuer.queue import FairQueue, Reminders
from signet.kube.api import Api, ApiError
from signet.kube.resources import Json, Resource
from signet.kube.watch import Watch
from signet.runtime import log
from signet.runtime.backoff import Backoff
from signet.runtime.trouble import Trouble

WORKERS = 32
SHUTDOWN_GRACE_SECONDS = 2
# In an outage every write fails. This pause keeps a backlog from hammering the API server.
PAUSE_AFTER_FAULT_SECONDS = 0.5


class Request(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def username(self) -> str: ...


R = TypeVar("R", bound=Request)


@attrs.frozen
class Later:
    """Look again after this long, or sooner if the request, the allowlist or the CA changes."""

    seconds: float = math.inf


@attrs.define
class Seen:
    """When the watch first showed a request, and its present version, on trio's clock."""

    first: float
    last: float


Decide = Callable[[R, Seen], Awaitable[Later | None]]  # None: it has its answer.


@attrs.define
class _Progress:
    seen: Seen
    is_taken: bool = False  # By a worker; once answered, until the watch shows that.
    is_answered: bool = False
    is_disturbed: bool = False  # It changed while taken.
    reminder_at: float = math.inf
    backoff: Backoff | None = None


class Controller(Generic[R]):
    def __init__(
        self,
        api: Api,
        resource: Resource,
        signer_name: str,
        unanswered: Callable[[Json], R | None],
        decide: Decide[R],
        on_forbidden: Callable[[], None],
    ) -> None:
        selector = f"spec.signerName={signer_name}"
        self.watch = Watch(api, resource, selector, unanswered, self._changed, self._after_listing)
        self._decide = decide
        self._on_forbidden = on_forbidden
        self._progress: dict[str, _Progress] = {}
        self._queue = FairQueue()
        self._reminders = Reminders(self._remind)
        self._writes: set[trio.CancelScope] = set()
        self._trouble = Trouble("request left pending", resource=resource.plural)

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._reminders.run)
            for _ in range(WORKERS):
                nursery.start_soon(self._work)
            try:
                await self.watch.run()
            finally:
                for write in self._writes:
                    write.relative_deadline = SHUTDOWN_GRACE_SECONDS

    def reconsider(self) -> None:
        for uid in self.watch.items:
            self._notice(uid)

    def _after_listing(self) -> None:
        """What we answered and is still open has lost its answer: etcd was restored, say."""
        for uid in [uid for uid, progress in self._progress.items() if progress.is_answered]:
            del self._progress[uid]
            self._changed(uid)

    def _changed(self, uid: str) -> None:
        if uid not in self.watch.items:
            del self._progress[uid]
            return
        now = trio.current_time()
        self._progress.setdefault(uid, _Progress(Seen(now, now))).seen.last = now
        self._notice(uid)

    def _notice(self, uid: str) -> None:
        if self._progress[uid].is_taken:
            self._progress[uid].is_disturbed = True
        else:
            self._queue.put(self.watch.items[uid].username, uid)

    def _remind(self, uid: str) -> None:
        progress = self._progress.get(uid)
        if progress and progress.reminder_at <= trio.current_time():  # Or it has been superseded.
            progress.reminder_at = math.inf
            self._notice(uid)

    async def _work(self) -> None:
        while True:
            uid = await self._queue.get()
            if progress := self._progress.get(uid):
                await self._attempt(uid, progress)

    async def _attempt(self, uid: str, progress: _Progress) -> None:
        request = self.watch.items[uid]
        progress.is_taken, progress.is_disturbed = True, False
        pause = 0.0
        try:
            later = await self._shielded(request, progress.seen)
        except SignetError as error:
            later, pause = self._after_fault(error, request, progress)
        progress.is_answered = not later
        if later:
            progress.is_taken = False
            if progress.is_disturbed and not pause and uid in self._progress:
                self._notice(uid)
            elif (due := trio.current_time() + later.seconds) < progress.reminder_at:
                progress.reminder_at = due
                self._reminders.add(uid, later.seconds)
        if pause:
            await trio.sleep(pause)

    async def _shielded(self, request: R, seen: Seen) -> Later | None:
        """A shutdown lets a decision that is under way finish, within its grace."""
        with trio.CancelScope(shield=True) as write:
            self._writes.add(write)
            try:
                return await self._decide(request, seen)
            finally:
                self._writes.remove(write)
        return Later()

    def _after_fault(
        self, error: SignetError, request: R, progress: _Progress
    ) -> tuple[Later, float]:
        """When to try this request again, and how long its worker should rest."""
        status = None
        progress.backoff = progress.backoff or Backoff()
        if isinstance(error, ApiError):
            if error.is_lost_race:
                # The watch will bring the newer version, unless it has gone silent.
                return Later(progress.backoff.next(at_least=1)), 0
            if error.is_too_large:
                log.warning(
                    "request cannot be answered",
                    request=printable(request.name),
                    error=f"{error}; delete it",
                )
                return Later(), 0
            if error.status in (403, 422):  # Pod requests answer a missing right with 422.
                self._on_forbidden()
            status = error.status
        self._trouble.report(error, kind=status, request=printable(request.name))
        pause = max(error.retry_after, PAUSE_AFTER_FAULT_SECONDS)
        return Later(progress.backoff.next(error.retry_after)), pause
