"""Serving clients: one task for each connection, so that none waits for another."""

import math
from collections.abc import Callable
from contextlib import suppress

import trio

from signet.agent.workload_api.connection import Connection
from signet.agent.workload_api.messages import Responses
from signet.runtime.error_log import ThrottledErrorLog

MAX_CONNECTIONS = 64
IDLE_SECONDS = 60  # For a connection with no stream.
WRITE_SECONDS = 10
_READ_BYTES = 4096  # Bounds the work that is done for one client before the next has a turn.


class Server:
    """Sends the present responses to every client that has asked, and again when they change."""

    def __init__(self, responses: Callable[[], Responses]) -> None:
        self._responses = responses
        self._connections: dict[Connection, trio.CancelScope] = {}  # Oldest first.
        self._reads: set[trio.CancelScope] = set()
        self._refusals = ThrottledErrorLog("workload API connection refused")

    def notify(self) -> None:
        """Have each connection look at the responses again."""
        for read in self._reads:
            read.cancel()

    def disconnect_all(self) -> None:
        for scope in self._connections.values():
            scope.cancel()

    async def serve(self, stream: trio.abc.Stream) -> None:
        """The caller closes the stream."""
        if not self._make_room():
            self._refusals.report(f"{MAX_CONNECTIONS} connections have streams open; close some")
            return
        connection = Connection()
        self._connections[connection] = scope = trio.CancelScope()
        try:
            with scope, suppress(trio.BrokenResourceError, trio.TooSlowError):
                await self._exchange(stream, connection)
        finally:
            self._connections.pop(connection, None)

    def _make_room(self) -> bool:
        """Drop the oldest connection with no stream, so that silent ones shut nobody out."""
        if len(self._connections) < MAX_CONNECTIONS:
            return True
        if idle := next((each for each in self._connections if not each.is_streaming), None):
            self._connections.pop(idle).cancel()
        return idle is not None

    async def _exchange(self, stream: trio.abc.Stream, connection: Connection) -> None:
        idle_until = math.inf
        while True:
            # Nothing is read while a write waits, so a client cannot make replies pile up.
            while data := connection.to_send(self._responses()):
                with trio.fail_after(WRITE_SECONDS):
                    await stream.send_all(data)
            if connection.is_closed:
                return
            now = trio.current_time()
            idle_until = (
                math.inf if connection.is_streaming else min(idle_until, now + IDLE_SECONDS)
            )
            if now >= idle_until:
                connection.close()
            elif received := await self._read(stream, idle_until):
                connection.receive(received)
            elif received is not None:
                return

    async def _read(self, stream: trio.abc.Stream, deadline: float) -> bytes | None:
        """None if the deadline or `notify` came first, and empty if the client has gone."""
        with trio.CancelScope(deadline=deadline) as read:
            self._reads.add(read)
            try:
                return bytes(await stream.receive_some(_READ_BYTES))
            finally:
                self._reads.remove(read)
        return None
