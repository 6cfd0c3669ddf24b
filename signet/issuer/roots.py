"""The record that replicas share: which roots are published, and which one signs."""

from collections.abc import Callable

import attrs
import trio

from signet.ca.history import History, NewerFormatError
from signet.ca.keyring import Keyring
from signet.errors import SignetError, about
from signet.issuer import ca_source
from signet.issuer.duty import Duty
from signet.kube.api import Api, ApiError
from signet.kube.record import Record, Stored
from signet.pki.authority import Authority
from signet.runtime import log
from signet.runtime.backoff import Backoff
from signet.runtime.changes import Bell, Cell
from signet.runtime.clock import Clock
from signet.runtime.trouble import Trouble


def roots_record(api: Api, namespace: str) -> Record:
    return Record(api, namespace, "signet-roots", "roots.json")


class Roots(Duty):
    """Proposes changes from this replica's files, and acts only on what the record says."""

    def __init__(
        self,
        record: Record,
        files: Cell[Keyring | None],
        overlap_seconds: int,
        max_ttl_seconds: int,
        clock: Clock,
    ) -> None:
        self.history: Cell[History | None] = Cell(None)
        self.signing: Cell[Authority | None] = Cell(None)
        # Tells whether every copy holds a history's bundle. Set by whoever publishes.
        self.is_published: Callable[[History], bool] = lambda _: False
        self.changed = Bell()
        self._record = record
        self._watch = record.watch(self.changed.ring)
        self._files = files
        self._accepted: Keyring | None = None
        self._overlap_seconds = overlap_seconds
        self._max_ttl_seconds = max_ttl_seconds
        self._clock = clock
        self._has_stated_overlap = False
        self.refusal = Trouble("CA update refused")
        self._trouble = Trouble("cannot keep the record of roots")
        files.follow(self.changed.ring)

    def problem(self) -> str | None:
        if self.signing.value:
            return None
        return self._watch.problem() or self.refusal.cause or self._trouble.cause

    async def is_current(self, history: History) -> bool:
        """Asks the API server, since our watch may lag."""
        stored = await self._record.read()
        return stored is not None and self._parse(stored) == history

    async def run(self) -> None:
        backoff = Backoff()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._watch.run)
            while True:
                wait: float = ca_source.LOOK_SECONDS
                try:
                    await self._reconcile()
                    self._trouble.clear()
                    backoff.reset()
                except ApiError as error:
                    wait = backoff.next(error.retry_after)
                    if error.status != 409:
                        self._trouble.report(f"{self._record}: {error}")
                except SignetError as error:
                    self.signing.set(None)
                    self._trouble.report(error)
                await self.changed.wait(wait)

    async def _reconcile(self) -> None:
        if self._watch.problem():
            self.signing.set(None)  # We might miss that our root was dropped.
            return
        stored = next(iter(self._watch.items.values()), None)
        recorded, known = self._parse(stored), self.history.value or History()
        # A record that was deleted, damaged or put back is written again from memory.
        current = recorded.remembering(known) if recorded else known
        files = self._files.value
        if recorded and not (files and current.trusts_any(files.replaces)):
            self._log_changes(current)
            self.history.set(current)
        proposed = self._propose(current)
        signer, keyring = current.signer, self._accepted
        self.signing.set(
            keyring.authorities.get(signer.fingerprint) if signer and keyring else None
        )
        if not proposed.roots:
            return

        # Replicas may differ in their overlap for a while. Each states its own once.
        is_news = not recorded or proposed.roots != recorded.roots
        if is_news or (proposed != recorded and not self._has_stated_overlap):
            await self._record.write(proposed.to_json(), replacing=stored)
            if known.roots and current != recorded:
                log.warning("record of roots restored")
        self._has_stated_overlap = True

    def _parse(self, stored: Stored | None) -> History | None:
        try:
            with about(self._record):
                return History.from_json(stored.text) if stored and stored.text else None
        except SignetError as error:
            if isinstance(error, NewerFormatError) or not self.history.value:
                raise
            return None

    def _propose(self, current: History) -> History:
        now = self._clock().replace(microsecond=0)
        history = attrs.evolve(current, overlap_seconds=self._overlap_seconds)
        if self.is_published(current):
            history = history.mark_published(now)
        try:
            if files := self._files.value:
                history, self._accepted = history.admit(files, now), files
            self.refusal.clear()
        except SignetError as error:
            self.refusal.report(error)
        held = self._accepted.authorities if self._accepted else {}
        return history.advance(held, now, self._max_ttl_seconds)

    def _log_changes(self, new: History) -> None:
        old = {root.fingerprint: root for root in (self.history.value or new).roots}
        for root in new.roots:
            before = old.get(root.fingerprint)
            if root.dropped and before and not before.dropped:
                log.info("root dropped", root=root.name)
            elif root.published and not (before and before.published):
                log.info("root published", root=root.name)
