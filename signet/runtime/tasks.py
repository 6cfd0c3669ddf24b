"""Several tasks at once, failing as a single one would."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import trio

from signet.errors import SignetError

T = TypeVar("T")
R = TypeVar("R")

AT_ONCE = 16


async def map_concurrently(action: Callable[[T], Awaitable[R]], items: Iterable[T]) -> dict[T, R]:
    """Each item's result. The first failure ends them all."""
    waiting, results = iter(items), dict[T, R]()

    async def work() -> None:
        for item in waiting:
            results[item] = await action(item)

    with first_failure():
        async with trio.open_nursery() as nursery:
            for _ in range(AT_ONCE):
                nursery.start_soon(work)
    return results


@contextmanager
def first_failure() -> Iterator[None]:
    """Of a nursery's failures the first stands for all, but a bug keeps its whole traceback."""
    try:
        yield
    except BaseExceptionGroup as group:
        if group.split((SignetError, KeyboardInterrupt))[1]:
            raise
        first: BaseException = group
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        raise first from None
