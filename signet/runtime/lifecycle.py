"""Runs a job or a daemon under trio, and stops it on a signal."""

import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from signet.errors import SignetError
from signet.runtime import log

T = TypeVar("T")


def run(job: Callable[[], Awaitable[T]]) -> T:
    """Run a job that has an end. Being stopped before that is a failure."""
    # SIGINT stays an exception, so that it also interrupts a question to the user.
    if results := _supervise(job, signal.SIGTERM):
        return results[0]
    raise KeyboardInterrupt


def run_until_stopped(daemon: Callable[[], Awaitable[object]]) -> None:
    """SIGTERM or SIGINT cancels the daemon, which is a success."""
    if not _supervise(daemon, signal.SIGTERM, signal.SIGINT):
        log.info("stopped")


def _supervise(main: Callable[[], Awaitable[T]], *stops: int) -> list[T]:
    """What `main` returned; nothing if one of the signals cancelled it."""
    results: list[T] = []

    async def work(scope: trio.CancelScope) -> None:
        results.append(await main())
        scope.cancel()

    async def race() -> None:
        with trio.open_signal_receiver(*stops) as signals:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(work, nursery.cancel_scope)
                await anext(signals)
                nursery.cancel_scope.cancel()

    try:
        trio.run(race)
    except BaseExceptionGroup as group:
        if group.split((SignetError, KeyboardInterrupt))[1]:
            raise  # A bug keeps its whole traceback.
        raise _first_of(group) from None
    return results


def _first_of(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
