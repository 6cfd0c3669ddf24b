"""The same call for many items, several at a time."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

import trio

from signet.errors import SignetError

T = TypeVar("T")
R = TypeVar("R")

AT_ONCE = 16


async def map_concurrently(action: Callable[[T], Awaitable[R]], items: Iterable[T]) -> dict[T, R]:
    """Call `action` for each item, and return the results by item.

    A worker that fails puts its item back and stops, so concurrency falls to what the server
    allows. If items are left once all have stopped, the error with the longest Retry-After is
    raised.
    """
    waiting, results, failures = deque(items), dict[T, R](), []

    async def work() -> None:
        while waiting:
            item = waiting.popleft()
            try:
                results[item] = await action(item)
            except SignetError as error:
                waiting.append(item)
                failures.append(error)
                return

    async with trio.open_nursery() as nursery:
        for _ in range(min(AT_ONCE, len(waiting))):
            nursery.start_soon(work)
    if waiting:
        raise max(failures, key=lambda error: error.retry_after)
    return results
