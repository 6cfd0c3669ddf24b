"""A local view of some objects, kept current by list and watch."""

import json
import random
from collections.abc import Callable
from typing import Generic, TypeVar

import trio

from signet.kube.api import NO_ANSWER, Api, ApiError
from signet.kube.listing import list_each
from signet.kube.resources import Json, Resource
from signet.kube.streams import Lines
from signet.runtime.backoff import Backoff
from signet.runtime.trouble import Trouble

T = TypeVar("T")

# Bookmarks are no heartbeat. So the server is asked to end each watch before a load balancer
# would, and one that outlasts that by the margin has gone silent.
WATCH_SECONDS = (40, 55)
SILENCE_MARGIN_SECONDS = 5
# A watch that lasted this long worked; one that has been down this long is a problem.
STEADY_SECONDS = 5
GRACE_SECONDS = 5


class Watch(Generic[T]):
    """`items` maps UIDs to what `parse` made of each object; None from it means "forget this"."""

    def __init__(
        self,
        api: Api,
        resource: Resource,
        selector: str,
        parse: Callable[[Json], T | None],
        on_change: Callable[[str], None],
        on_synced: Callable[[], None] = lambda: None,
    ) -> None:
        self.resource = resource
        self.items: dict[str, T] = {}
        self.has_synced = False  # Listed, and then watched, at least once.
        self.restarts = 0
        self._api = api
        self._selector = selector
        self._parse = parse
        self._on_change = on_change
        self._on_synced = on_synced
        self._up_since: float | None = None
        self._down_since: float | None = None
        self._trouble = Trouble("watch failed", resource=resource.plural)

    def problem(self) -> str | None:
        if self._up_since is not None or not _has_lasted(self._down_since, GRACE_SECONDS):
            return None
        return f"not watching {self.resource.plural}: {self._trouble.cause or 'still listing'}"

    async def run(self) -> None:
        backoff, version = Backoff(), None
        while True:
            try:
                version = version or await self._list()
                version = await self._watch(version)
            except ApiError as error:
                # Unless we were only told to wait, list again: the position may have expired
                # (410), or be ahead of an etcd that was restored, which would answer with silence.
                version = version if error.status == 429 else None
                if self._note_fall():
                    backoff.reset()
                self._trouble.report(error)
                await trio.sleep(backoff.next(error.retry_after))

    def _note_fall(self) -> bool:
        """Whether this is a new outage. A watch that opens only to fail does not end one."""
        up_since, self._up_since = self._up_since, None
        self.restarts += 1
        is_first = self._down_since is None
        if is_new := up_since is not None and (is_first or _has_lasted(up_since, STEADY_SECONDS)):
            self._down_since = trio.current_time()
        return is_new

    async def _list(self) -> str:
        gone = set(self.items)

        def take(item: Json) -> None:
            gone.discard(uid := item["metadata"]["uid"])
            self._store(uid, self._parse(item))

        version = await list_each(self._api, self.resource, take, fieldSelector=self._selector)
        for uid in gone:
            self._store(uid, None)
        return version

    async def _watch(self, version: str) -> str:
        """Follow events until the server ends the watch. Returns the position reached."""
        seconds, began = random.randint(*WATCH_SECONDS), trio.current_time()
        with trio.move_on_after(seconds + SILENCE_MARGIN_SECONDS) as silence:
            async with self._api.stream(
                self.resource.path(),
                watch="true",
                allowWatchBookmarks="true",
                fieldSelector=self._selector,
                resourceVersion=version,
                timeoutSeconds=seconds,
            ) as chunks:
                if self._up_since is None:
                    self._up_since, self.has_synced = trio.current_time(), True
                    self._trouble.clear()
                    self._on_synced()
                lines = Lines()
                async for chunk in chunks:
                    with self._api.reading():
                        for line in lines.feed(chunk):
                            version = self._apply(json.loads(line))
        if silence.cancelled_caught:
            raise self._api.failure(NO_ANSWER, "the watch went silent")
        if not _has_lasted(began, seconds / 2):
            raise self._api.failure(NO_ANSWER, "the watch was ended early")
        return version

    def _apply(self, event: Json) -> str:
        kind, item = event["type"], event["object"]
        if kind == "ERROR":
            raise self._api.failure(int(item["code"]), str(item.get("message")))
        if kind != "BOOKMARK":
            self._store(item["metadata"]["uid"], None if kind == "DELETED" else self._parse(item))
        return str(item["metadata"]["resourceVersion"])

    def _store(self, uid: str, item: T | None) -> None:
        if item is not None:
            self.items[uid] = item
        elif self.items.pop(uid, None) is None:
            return
        self._on_change(uid)


def _has_lasted(since: float | None, seconds: float) -> bool:
    """None stands for "always"."""
    return since is None or trio.current_time() - since >= seconds
