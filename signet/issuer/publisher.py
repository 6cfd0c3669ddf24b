"""Keeps every copy of the trust bundle equal to what the record says. Copies are never input."""

import random
from collections.abc import Callable

import trio

from signet.ca.history import History
from signet.errors import SignetError
from signet.issuer.copies import Copy, CopyKind
from signet.issuer.duty import Duty
from signet.issuer.roots import Roots
from signet.kube.api import NO_ANSWER, Api, ApiError
from signet.kube.resources import Json
from signet.kube.watch import Watch
from signet.runtime import log
from signet.runtime.backoff import Backoff
from signet.runtime.changes import Bell
from signet.runtime.tasks import map_concurrently
from signet.runtime.trouble import Trouble

Place = str | None  # A namespace, or the cluster.


class Publisher(Duty):
    def __init__(
        self, api: Api, roots: Roots, kind: CopyKind, wanted: Callable[[], set[Place]]
    ) -> None:
        """`wanted` gives the places that must have a copy."""
        self.changed = Bell()
        self._api = api
        self._roots = roots
        self._kind = kind
        self._wanted = wanted
        selector = f"metadata.name={kind.name}"
        ring = self.changed.ring
        self._watch = Watch(api, kind.resource, selector, self._parse, lambda _: ring(), ring)
        self._owned: set[str] = set()
        self._troubles: dict[Place, Trouble] = {}
        self._delivered: str | None = None
        roots.history.follow(ring)

    @property
    def lagging(self) -> int:
        return len(self._troubles)

    def has_delivered(self, history: History) -> bool:
        """Whether this bundle is in every copy that we are allowed to write."""
        return self._delivered == history.bundle

    async def run(self) -> None:
        backoff, trouble = Backoff(), Trouble("cannot publish", kind=self._kind.kind)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._watch.run)
            while True:
                is_done, retry_after = False, 0.0
                try:
                    is_done = await self._reconcile()
                    trouble.clear()
                except SignetError as error:
                    trouble.report(error)
                    retry_after = error.retry_after
                if is_done:
                    backoff.reset()
                    await self.changed.wait()
                else:
                    await trio.sleep(retry_after)
                    await self.changed.wait(backoff.next())

    def _parse(self, item: Json) -> Copy:
        """A copy stays ours even if whoever tampers with it takes our labels off."""
        copy, uid = self._kind.parse(item), item["metadata"]["uid"]
        if copy.is_ours:
            self._owned.add(uid)
        return copy

    async def _reconcile(self) -> bool:
        """False if something must be tried again."""
        history = self._roots.history.value
        if not history or not self._watch.has_synced:
            return True
        self._owned &= self._watch.items.keys()
        copies = {copy.namespace: copy for copy in self._watch.items.values()}
        owned = {self._watch.items[uid].namespace for uid in self._owned}
        # Where an account has left the allowlist our copy stays, so it must stay right.
        places = self._wanted() | owned
        self._troubles = {p: t for p, t in self._troubles.items() if p in places}

        bundle, outdated, current = history.bundle, [], 0
        for place in places:
            copy = copies.get(place)
            if copy and copy.is_ours and copy.text == bundle:
                current += 1
                self._troubles.pop(place, None)
            elif copy and place not in owned and copy.is_anothers(history):
                self._report(place, "it is not ours and holds other roots; delete it to get ours")
            else:
                outdated.append(place)

        # Copies first, then the record, then writes that are conditional on those copies:
        # in this order a replica that lags can never put an older bundle back.
        if outdated and not await self._roots.is_current(history):
            return False
        random.shuffle(outdated)
        under_way = await map_concurrently(
            lambda place: self._write(place, copies.get(place), bundle), outdated
        )
        if current and not any(under_way.values()) and self._delivered != bundle:
            self._delivered = bundle
            self._roots.changed.ring()
        return not outdated

    async def _write(self, place: Place, copy: Copy | None, bundle: str) -> bool:
        """False if it is refused, by a quota say: that must not hold a rotation up."""
        kind = self._kind
        path, manifest = kind.resource.within(place).path(kind.name), kind.manifest(bundle)
        try:
            if copy:
                await self._api.patch(path, copy.version, manifest | kind.erased)
            else:
                await self._api.create_named(path, manifest)
        except ApiError as error:
            if error.status in (NO_ANSWER, 429):
                raise
            if not error.is_lost_race:
                self._report(place, error)
            return error.is_lost_race or error.is_passing
        log.info("bundle published", kind=kind.kind, name=kind.name, namespace=place)
        return True

    def _report(self, place: Place, cause: object) -> None:
        where = Trouble("bundle not published", name=self._kind.name, namespace=place)
        self._troubles.setdefault(place, where).report(cause)
