"""Checks with the API server that the journal a publisher is about to copy is the stored one."""

import trio

from signet.ca.journal import RootJournal
from signet.issuer.trust.channel import PublishChannel
from signet.runtime.retry import Backoff

FIRST_RETRY_SECONDS = 0.5


class JournalFreshness:
    """Numbers the events of copies, so that one read serves every copy that was seen before it."""

    def __init__(self, channel: PublishChannel) -> None:
        self.last_event = 0
        self._channel = channel
        self._reading = trio.Lock()
        self._confirmed: tuple[RootJournal | None, int] = (None, 0)
        self._doubted: RootJournal | None = None
        self._retry_at = 0.0
        self._backoff = Backoff(FIRST_RETRY_SECONDS)

    def note_event(self) -> int:
        self.last_event += 1
        return self.last_event

    async def is_stored(self, journal: RootJournal, since: int) -> bool:
        """Whether a read that began after event number `since` found this journal."""

        def is_confirmed() -> bool:
            return self._confirmed[0] is journal and self._confirmed[1] >= since

        if not is_confirmed():
            async with self._reading:
                if not is_confirmed() and not self.seconds_until_read(journal):
                    await self._read(journal)
        return is_confirmed()

    def seconds_until_read(self, journal: RootJournal) -> float:
        """A read that failed counts for all, or each of thousands of copies would ask again."""
        return max(0, self._retry_at - trio.current_time()) if journal is self._doubted else 0

    async def _read(self, journal: RootJournal) -> None:
        event = self.last_event
        if await self._channel.is_stored(journal):
            self._confirmed = (journal, event)
            self._backoff.reset()
        else:
            self._doubted, self._retry_at = journal, trio.current_time() + self._backoff.next()
