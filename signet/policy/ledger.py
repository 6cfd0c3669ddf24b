"""One replica's hold on the shared record, which only ever moves forward."""

import trio

from signet.errors import SignetError
from signet.kube.record import Record, Stored
from signet.policy.source import Mode
from signet.policy.state import NOTHING_YET, State
from signet.runtime import log


class Ledger:
    def __init__(self, record: Record, mode: Mode) -> None:
        self.record = record
        self.state = NOTHING_YET
        self._mode = mode
        self._turn = trio.Lock()

    async def sync(self) -> None:
        """Follow the record. If it is gone, damaged or older than what we know, write it again."""
        async with self._turn:
            await self._sync()

    async def advance(self, before: State, after: State) -> bool:
        """False if the record has moved on from `before`, on which `after` was decided."""
        if after == before:
            return True
        async with self._turn:
            stored = await self._sync()
            if is_current := self.state == before:
                await self.record.write(after.dump(), stored)
                self.state = after
            return is_current

    async def _sync(self) -> Stored | None:
        while True:
            stored = await self.record.read()
            found = self._parse(stored)
            if not found.is_behind(self.state):
                self.state = found
                return stored
            await self.record.write(self.state.dump(), stored)
            log.warning("policy record restored", mode=self._mode, revision=self.state.floor)

    def _parse(self, stored: Stored | None) -> State:
        try:
            return State.parse(stored.text) if stored else NOTHING_YET
        except SignetError as error:
            if self.state.floor:
                return NOTHING_YET
            # To start afresh would be to accept any old revision.
            raise SignetError(f"{self.record}: {error}") from None


async def reset(record: Record, commit: str) -> bool:
    """Name a new floor, whatever the record holds. False if there was no record."""
    stored = await record.read()
    try:
        state = State.parse(stored.text if stored else "")
    except SignetError:
        state = NOTHING_YET
    await record.write(state.reset_to(commit).dump(), stored)
    return stored is not None
