"""What a replica's rotator and its publishers share."""

from signet.ca.journal import RootJournal
from signet.errors import SignetError
from signet.issuer.trust.content import KnownRoots, Summarizer
from signet.kube.api import Api
from signet.kube.record import Record
from signet.runtime.changes import Bell, Cell
from signet.runtime.trouble import Trouble


def journal_record(api: Api, namespace: str) -> Record:
    return Record(api, namespace, "signet-roots", "roots.json")


class SharedJournal:
    """The rotator sets what is to be published, and the publishers wake it with their news."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.to_publish = Cell(RootJournal())
        self.summarizer: Cell[Summarizer | None] = Cell(None)  # None until the journal is read.
        self.news = Bell()
        self._trouble = Trouble("cannot publish")

    def learn(self, roots: KnownRoots) -> Summarizer:
        """Each new root makes the publishers read the copies again, to see which hold it."""
        old = self.summarizer.value
        if old and all(
            name in old.known and (old.known[name] or not roots[name]) for name in roots
        ):
            return old
        known = old.known if old else {}
        new = Summarizer({name: roots.get(name) or known.get(name) for name in {*known, *roots}})
        self.summarizer.set(new)
        return new

    async def is_stored(self, journal: RootJournal) -> bool:
        """Asks the API server, since our watch may lag."""
        try:
            stored = await self.record.read()
            recorded = stored and RootJournal.from_json(stored.text)
        except SignetError as error:
            self._trouble.report(f"{self.record}: {error}")
            return False
        self._trouble.clear()
        return recorded == journal
