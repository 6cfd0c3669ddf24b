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
    """Each item's result.

    A worker that fails leaves its item to the others, so that their number falls to what the
    server allows. Only if none is left to take it is a failure raised: the one that asks for the
    longest wait.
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
