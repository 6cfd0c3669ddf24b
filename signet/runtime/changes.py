"""How one task tells another that something has changed."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import trio

T = TypeVar("T")


class Wakeup:
    """Wakes one task. Calls to `wake` while it is busy are remembered, and count as one."""

    def __init__(self) -> None:
        self._woken = trio.Event()

    def wake(self) -> None:
        self._woken.set()

    async def wait(self, at_most: float = math.inf) -> None:
        with trio.move_on_after(max(at_most, 0)):
            await self._woken.wait()
            self._woken = trio.Event()


class Observable(Generic[T]):
    """A value that calls its followers back each time that it changes."""

    def __init__(self, value: T) -> None:
        self.value = value
        self._followers: list[Callable[[], None]] = []

    def follow(self, on_change: Callable[[], None]) -> None:
        self._followers.append(on_change)

    @contextmanager
    def following(self, on_change: Callable[[], None]) -> Iterator[None]:
        self.follow(on_change)
        try:
            yield
        finally:
            self._followers.remove(on_change)

    def set(self, value: T) -> None:
        if value != self.value:
            self.value = value
            for on_change in self._followers:
                on_change()
