"""Which commit descends from which. Pure, and blind to dates, which anyone can choose."""

from typing import Self

import attrs


@attrs.frozen
class CommitGraph:
    """All that is reachable from the tip of a branch. A commit comes before its parents."""

    parents: dict[str, tuple[str, ...]]

    @classmethod
    def parse(cls, listing: str) -> Self:
        """From `git rev-list --topo-order --parents`."""
        rows = (line.split() for line in listing.splitlines())
        return cls({commit: tuple(parents) for commit, *parents in rows})

    @property
    def tip(self) -> str:
        return next(iter(self.parents))

    def up_to(self, commit: str) -> set[str]:
        """A commit and its ancestors."""
        found = {commit}
        for each, parents in self.parents.items():
            if each in found:
                found.update(parents)
        return found

    def onward_from(self, commit: str) -> set[str]:
        """A commit and its descendants."""
        found = {commit}
        for each, parents in reversed(self.parents.items()):
            if not found.isdisjoint(parents):
                found.add(each)
        return found
