"""Keeps every copy of one kind equal to what the root journal says, one namespace at a time."""

import math
from typing import Any

import attrs
import trio

from signet.errors import SignetError
from signet.issuer.runnable import Runnable
from signet.issuer.trust.channel import PublishChannel
from signet.issuer.trust.content import Summarizer
from signet.issuer.trust.freshness import JournalFreshness
from signet.issuer.trust.kinds import TargetKind
from signet.issuer.trust.rewrites import Rewrites, write_backoff
from signet.issuer.trust.targets import (
    CURRENT,
    BundleTarget,
    Copy,
    Fact,
    Namespace,
    State,
    TargetIndex,
)
from signet.kube.client import NO_ANSWER, Api, ApiError
from signet.kube.controller import Controller, Reconciler, Requeue
from signet.kube.informer import Informer
from signet.kube.resources import NAMESPACES, Json
from signet.policy.allowlist import Allowlist
from signet.runtime import log
from signet.runtime.changes import Observable
from signet.runtime.error_log import ThrottledErrorLog
from signet.runtime.retry import Backoff

NOT_PUBLISHED = "bundle not published"
REMINDER_SECONDS = 300  # Thousands of copies may lag, so they are logged less often than others.
ECHO_SECONDS = 10  # A write that a webhook undoes changes nothing, so no event follows it.
RIVAL = "our writes do not stay: another controller or a webhook changes it; stop that"


@attrs.define
class _Writes:
    """What the publisher remembers of its work on one target. Times are on trio's clock."""

    rewrites: Rewrites = attrs.field(factory=Rewrites)
    # Of the instance label alone, which a replica of the last release puts back.
    relabels: Rewrites = attrs.field(factory=lambda: Rewrites(free_writes=1))
    event: int = 0  # The number of the event that last showed this copy.
    written: bytes = b""  # The digest of our last write that succeeded.
    echo_due: float = 0.0  # Until then, the watch may still show that write.
    conflicts_since: float | None = None  # Of the conflicts that no event has yet explained.
    met_outage: bool = False
    logged: State | None = None
    error_log: ThrottledErrorLog | None = None

    def is_unsettled(self) -> bool:
        return bool(self.error_log or self.rewrites.contested_for(trio.current_time()))


class Publisher(Runnable, Reconciler):
    """A controller whose keys are namespaces."""

    slow_workers = 4
    pauses_after_fault = False  # A refusal in one namespace says nothing about the next.

    def __init__(
        self,
        api: Api,
        channel: PublishChannel,
        kind: TargetKind,
        allowlist: Observable[Allowlist | None],
    ) -> None:
        self.index = TargetIndex(kind)
        self._api = api
        self._channel = channel
        self._kind = kind
        self._allowlist = allowlist
        self._controller = Controller(self)
        selector = f"metadata.name={kind.name}"
        self._copies = Informer(
            api, kind.resource, selector, self._parse, self._copy_changed, self._synced, "namespace"
        )
        self._namespaces = Informer(
            api, NAMESPACES, "", Namespace.from_json, self._namespace_changed, self._synced, "name"
        )
        self._informers: list[Informer[Any]] = [self._copies]
        if kind.is_namespaced:
            self._informers.append(self._namespaces)
        self._summarizer = Summarizer({})
        self._writes: dict[str, _Writes] = {}
        self._has_listed = False
        self._freshness = JournalFreshness(channel)
        self._told: object = None
        self._home_status: object = None

    @property
    def is_listed(self) -> bool:
        return all(informer.has_synced for informer in self._informers)

    def why_not_listed(self) -> str | None:
        return next(
            filter(None, (informer.not_ready_reason() for informer in self._informers)), None
        )

    async def run(self) -> None:
        summarizer, has_roots = self._channel.summarizer, trio.Event()
        with (
            summarizer.following(has_roots.set),
            summarizer.following(self._roots_changed),
            self._channel.to_publish.following(self._journal_changed),
            self._allowlist.following(self._allowlist_changed),
        ):
            if not summarizer.value:
                await has_roots.wait()
            self._roots_changed()
            self._journal_changed()
            self._allowlist_changed()
            async with trio.open_nursery() as nursery:
                for informer in self._informers:
                    nursery.start_soon(informer.run)
                await self._controller.run()

    def is_slow(self, key: str) -> bool:
        """A webhook that hangs would otherwise take every worker."""
        return bool((target := self.index.targets.get(key)) and target.fault)

    def new_backoff(self) -> Backoff:
        return write_backoff()

    async def reconcile(self, key: str) -> Requeue | None:
        target, writes = self.index.targets.get(key), self._writes.get(key)
        return await self._reconcile(key, target, writes) if target and writes else None

    async def _reconcile(self, key: str, target: BundleTarget, writes: _Writes) -> Requeue | None:
        now, status = trio.current_time(), target.status
        is_repeat = writes.written == self.index.content.digest
        is_relabel = target.is_up_to_date(self.index.content)
        if status and status.needs_write and not is_relabel and now >= writes.echo_due:
            writes.rewrites.note_undone(now)
        contested = writes.rewrites.contested_for(now)
        if bool(contested) != bool(target.rival):
            target.rival = RIVAL if contested else None
            self._refresh(key)
        self._log(key, target, writes)

        if target.status and target.status.needs_write:
            recent = writes.relabels if is_relabel else writes.rewrites
            if is_repeat and (wait := max(recent.not_before, writes.echo_due) - now) > 0:
                return Requeue(wait)
            return await self._write(key, target, writes, recent)
        return (
            Requeue(min(contested or math.inf, REMINDER_SECONDS))
            if writes.error_log or contested
            else None
        )

    def report(self, key: str, error: SignetError) -> None:
        status = error.status if isinstance(error, ApiError) else None
        if (target := self.index.targets.get(key)) and (writes := self._writes.get(key)):
            target.fault = None if status == 429 else str(error)
            writes.met_outage = status in (NO_ANSWER, 401, 502, 503, 504)
            self._refresh(key)
            self._log(key, target, writes)

    async def _write(
        self, place: str, target: BundleTarget, writes: _Writes, recent: Rewrites
    ) -> Requeue | None:
        kind, copy, event = self._kind, target.copy, writes.event
        journal, content = self.index.journal, self.index.content
        # The copy is read first, then the journal, and the write is conditional on that copy.
        # In this order a replica that lags can never put an older bundle back.
        is_stored = await self._freshness.is_stored(journal, since=event)
        if not is_stored or self.index.journal is not journal:
            return Requeue(self._freshness.seconds_until_read(journal))
        path = kind.resource.within(place).path(kind.name)
        try:
            if copy:
                await self._api.patch(path, copy.marks.version, kind.patch(content, copy.marks))
            else:
                await self._api.create_named(path, kind.manifest(content))
        except ApiError as error:
            target.tried = content.digest
            if error.is_stale and writes.event == event:
                self._note_conflict(place, writes, error)
            raise
        target.tried = content.digest
        log.info("bundle published", kind=kind.kind, name=kind.name, namespace=place or None)
        now = trio.current_time()
        recent.note_write(now, is_repeat=writes.written == content.digest)
        writes.written, writes.met_outage, target.fault = content.digest, False, None
        self._controller.reset_backoff(place)
        if writes.event != event:
            self._controller.enqueue(place)  # The watch was quicker than the reply.
            return None
        writes.echo_due = now + ECHO_SECONDS
        return Requeue(ECHO_SECONDS)

    def _note_conflict(self, place: str, writes: _Writes, error: ApiError) -> None:
        """A conflict that no event follows is a refusal: a webhook may answer with any status."""
        now = trio.current_time()
        if writes.conflicts_since is None:
            writes.conflicts_since = now
        elif now - writes.conflicts_since >= ECHO_SECONDS:
            self.report(place, error)

    def _log(self, place: str, target: BundleTarget, writes: _Writes) -> None:
        status, where = target.status, {"name": self._kind.name, "namespace": place or None}
        state = status.state if status else None
        if status and status.cause and state is not State.WAIVED:
            writes.error_log = writes.error_log or ThrottledErrorLog(NOT_PUBLISHED, **where)
            writes.error_log.report(status.cause, state=state)
        elif writes.error_log and state is not State.LAGGING:
            writes.error_log.clear()
            writes.error_log = None
        if state is State.WAIVED and writes.logged is not state:
            log.info("bundle waived", **where)
        writes.logged = state

    def _parse(self, item: Json) -> Copy:
        return Copy.from_json(item, self._kind, self._summarizer)

    def _copy_changed(self, place: str) -> None:
        event = self._freshness.note_event()
        self.index.set_copy(place, self._copies.items.get(place))
        if writes := self._writes.get(place):
            writes.event, writes.echo_due, writes.conflicts_since = event, 0, None
        self._notice_with_home(place)

    def _namespace_changed(self, name: str) -> None:
        self.index.set_namespace(name, self._namespaces.items.get(name))
        self._notice_with_home(name)

    def _allowlist_changed(self) -> None:
        allowlist = self._allowlist.value
        self.index.set_allowed(allowlist.namespaces if allowlist else None)
        self._notice_all()

    def _journal_changed(self) -> None:
        before = self.index.content
        self.index.set_journal(self._channel.to_publish.value)
        if self.index.content != before:
            for place in self._writes:
                self._controller.reset_backoff(place)
        self._notice_all()

    def _roots_changed(self) -> None:
        self._summarizer = self._channel.summarizer.value or self._summarizer
        self._copies.relist()

    def _synced(self) -> None:
        if self.is_listed and not self._has_listed:
            self._has_listed = True
            self._notice_all()
        for place, writes in self._writes.items():
            if writes.met_outage:
                self._controller.reset_backoff(place)
                self._controller.enqueue(place)
        self._channel.news.wake()

    def _refresh(self, place: str) -> None:
        self.index.refresh(place)
        self._tell_rotator()

    def _notice_all(self) -> None:
        for place in {*self.index.targets, *self._writes}:
            self._notice(place)

    def _notice(self, place: str) -> None:
        """Enqueue a target, unless it is current and we have nothing to finish there."""
        self._tell_rotator()
        if not self._has_listed:
            return
        target, writes = self.index.targets.get(place), self._writes.get(place)
        if not target:
            if writes and writes.error_log:
                writes.error_log.clear()
            self._writes.pop(place, None)
            self._controller.forget(place)
        elif (target.status and target.status != CURRENT) or (writes and writes.is_unsettled()):
            if not writes:
                self._writes[place] = _Writes(event=self._freshness.last_event)
            self._controller.enqueue(place)

    def _notice_with_home(self, place: str) -> None:
        """Whether a missing home copy is made depends on the other copies."""
        self._notice(place)
        home = self.index.targets.get(self.index.home)
        if (status := home and home.status) != self._home_status:
            self._home_status = status
            self._notice(self.index.home)

    def _tell_rotator(self) -> None:
        """Only of what can change its mind, so that other events cost it nothing."""
        index = self.index
        roots = [root.fingerprint for root in index.journal.live]
        is_busy = bool(index.places(Fact.UNTRIED))
        news = (
            [bool(index.places(Fact.REVOKES, root)) for root in roots],
            is_busy or [len(index.places(Fact.LACKS, root)) for root in roots],
        )
        if news != self._told:
            self._told = news
            self._channel.news.wake()
