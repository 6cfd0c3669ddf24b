"""Checks with the API server that the journal a publisher is about to copy is the stored one."""

import trio

from signet.ca.journal import RootJournal
from signet.issuer.trust.shared import SharedJournal

JOURNAL_LAG_SECONDS = 1


class JournalFreshness:
    """Numbers the events of copies, so that one read serves every copy that was seen before it."""

    def __init__(self, shared: SharedJournal) -> None:
        self.last_event = 0
        self._shared = shared
        self._reading = trio.Lock()
        self._confirmed: tuple[RootJournal | None, int] = (None, 0)

    def note_event(self) -> int:
        self.last_event += 1
        return self.last_event

    async def is_stored(self, journal: RootJournal, since: int) -> bool:
        """Whether a read that began after event number `since` found this journal."""

        def is_confirmed() -> bool:
            return self._confirmed[0] is journal and self._confirmed[1] >= since

        if not is_confirmed():
            async with self._reading:
                if not is_confirmed() and self._shared.to_publish.value is journal:
                    await self._read(journal)
        return is_confirmed()

    async def _read(self, journal: RootJournal) -> None:
        event, changed = self.last_event, trio.Event()
        with self._shared.to_publish.following(changed.set):
            if await self._shared.is_stored(journal):
                self._confirmed = (journal, event)
                return
            # The lock is kept meanwhile, or each of thousands of copies would ask again.
            with trio.move_on_after(JOURNAL_LAG_SECONDS):
                await changed.wait()
