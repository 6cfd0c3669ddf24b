"""A controller's queues: of the keys that are due now, and of those that are due later."""

import heapq
import math
import random
from collections.abc import Callable

import attrs
import trio

from signet.runtime.changes import Wakeup


@attrs.define
class _Lane:
    """One tenant's keys. Each batch is served whole before later arrivals."""

    name: str
    batch: list[str] = attrs.field(factory=list)
    arrivals: list[str] = attrs.field(factory=list)

    def take(self) -> str:
        if not self.batch:
            self.batch, self.arrivals = self.arrivals, []
            random.shuffle(self.batch)  # Replicas that take different orders seldom collide.
        return self.batch.pop()


class FairQueue:
    """A work queue that serves its lanes round-robin, and holds each key at most once."""

    def __init__(self) -> None:
        self._queued: set[str] = set()
        self._lanes: dict[str, _Lane] = {}
        self._waiting, self._turns = trio.open_memory_channel[_Lane](math.inf)

    def put(self, lane: str, key: str) -> None:
        if key not in self._queued:
            self._queued.add(key)
            if lane not in self._lanes:
                self._lanes[lane] = _Lane(lane)
                self._waiting.send_nowait(self._lanes[lane])
            self._lanes[lane].arrivals.append(key)

    async def get(self) -> str:
        lane = await self._turns.receive()
        key = lane.take()
        self._queued.remove(key)
        if lane.batch or lane.arrivals:
            self._waiting.send_nowait(lane)
        else:
            del self._lanes[lane.name]
        return key


class DelayQueue:
    """Calls back with each key at its time. One task serves any number of them."""

    def __init__(self, on_due: Callable[[str], None]) -> None:
        self._on_due = on_due
        self._due: list[tuple[float, str]] = []
        self._sooner = Wakeup()

    def add(self, key: str, seconds: float) -> None:
        heapq.heappush(self._due, (trio.current_time() + seconds, key))
        if self._due[0][1] == key:
            self._sooner.wake()

    async def run(self) -> None:
        while True:
            while self._due and self._due[0][0] <= trio.current_time():
                self._on_due(heapq.heappop(self._due)[1])
            await self._sooner.wait(
                self._due[0][0] - trio.current_time() if self._due else math.inf
            )
