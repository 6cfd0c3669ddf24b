"""The agent's task for the Workload API: it follows the SVID, and keeps the socket in place."""

import math
from functools import lru_cache, partial
from pathlib import Path

import trio

from signet.agent.rotator import SvidRotator
from signet.agent.settings import Settings
from signet.agent.workload_api import messages, socket_file
from signet.agent.workload_api.server import Server
from signet.errors import SignetError
from signet.pki.leaf import Svid
from signet.runtime import log
from signet.runtime.changes import Wakeup
from signet.runtime.clock import Clock
from signet.runtime.error_log import ThrottledErrorLog

# A certificate is still valid at the very instant of its notAfter.
_PAST_EXPIRY_SECONDS = 0.01


class WorkloadApi:
    """Serves the rotator's SVID and bundle. The agent wakes `look` at each change and each poll."""

    def __init__(
        self, settings: Settings, rotator: SvidRotator, clock: Clock, look: Wakeup
    ) -> None:
        self._key_mode = settings.key_mode
        self._rotator = rotator
        self._clock = clock
        self._look = look
        self._encode = lru_cache(maxsize=1)(partial(messages.responses, settings.identity))
        self._server = Server(self._responses)
        self._errors = ThrottledErrorLog("workload API socket lost")
        self._notified: messages.Responses = {}

    async def serve(
        self, path: Path, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED
    ) -> None:
        """Fails if it cannot listen at first. A socket that is removed later is made again."""
        async with trio.open_nursery() as clients:
            await self._listen(path, clients, task_status)
            while True:
                try:
                    await self._listen(path, clients, trio.TASK_STATUS_IGNORED)
                except SignetError as error:
                    self._errors.report(error)
                    await self._follow()

    async def _listen(
        self, path: Path, clients: trio.Nursery, task_status: trio.TaskStatus[None]
    ) -> None:
        """Returns once the path no longer leads to our socket. Open connections outlive that."""
        with socket_file.listening(path, self._key_mode) as file:
            listener = trio.SocketListener(trio.socket.from_stdlib_socket(file.listener))
            accept = partial(trio.serve_listeners, handler_nursery=clients)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(accept, self._server.serve, [listener])
                log.info("listening", purpose="workload API", address=str(path))
                self._errors.clear()
                task_status.started()
                while file.is_in_place():
                    if file.mend_mode():
                        log.warning("files restored", cause=f"the mode of {path} was changed")
                        self._server.disconnect_all()  # Anyone may have connected meanwhile.
                    await self._follow()
                nursery.cancel_scope.cancel()
        self._errors.report(f"{path} was removed or replaced; making it again")

    async def _follow(self) -> None:
        """Tell the clients of any change, then wait until there may be another."""
        seconds = math.inf
        if svid := self._valid_svid():
            seconds = (svid.leaf.not_valid_after_utc - self._clock()).total_seconds()
        if (responses := self._responses()) is not self._notified:
            self._notified = responses
            self._server.notify()
        await self._look.wait(seconds + _PAST_EXPIRY_SECONDS)

    def _responses(self) -> messages.Responses:
        """Asked before every write, so an SVID that has expired is never begun."""
        return self._encode(self._valid_svid(), self._rotator.trust.bundle.value)

    def _valid_svid(self) -> Svid | None:
        # Damage to the files is no reason to withdraw the SVID that is in memory.
        is_valid = self._rotator.not_ready_reason() in (None, self._rotator.output.problem)
        return self._rotator.svid if is_valid else None
