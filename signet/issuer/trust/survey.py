"""What the copies of the bundle, of both kinds, tell the rotation."""

from collections.abc import Mapping, Sequence

import attrs

from signet.ca.journal import Holdings
from signet.issuer.trust.content import Summarizer
from signet.issuer.trust.targets import Fact, TargetIndex


@attrs.frozen
class Survey:
    """Tells the rotation which copies hold, lack or revoke a root, from the publishers' indexes."""

    indexes: Sequence[TargetIndex]
    summarizer: Summarizer

    def count(self, fact: Fact, root: str = "") -> int:
        return sum(len(index.places(fact, root)) for index in self.indexes)

    def lacking(self, root: str) -> list[str]:
        return [p or "the cluster" for i in self.indexes for p in i.places(Fact.LACKS, root)]

    def holdings(self) -> Holdings:
        counts = {root: self.count(Fact.HOLDS, root) for root in self.summarizer.known}
        return Holdings(counts, self.summarizer.certificates)

    def revocations(self) -> Mapping[str, str]:
        """Each root that is known to be compromised, and the proof if there is one."""
        found: dict[str, str] = {}
        for root in self.summarizer.known:
            for index in self.indexes:
                place = next(iter(index.places(Fact.REVOKES, root)), None)
                if place is not None and (copy := index.targets[place].copy):
                    found[root] = copy.summary.proofs.get(root) or found.get(root, "")
        return found
