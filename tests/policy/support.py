"""A Git source, followed one pass at a time or by a whole issuer."""

import tempfile
from pathlib import Path

import attrs
from hypothesis import strategies as st

from signet.pki.names import Account
from signet.policy.follower import Follower
from signet.policy.source import Source, Url
from signet.policy.state import NOTHING_YET
from signet.policy.workshop import Limits, Workshop

ISSUER = Account("signet-system", "signet")


def texts(*pieces, **size):
    """Unlike `st.text`, this needs no Unicode tables, which take seconds to build."""
    return st.lists(st.sampled_from(pieces), **size).map("".join)


def source_of(url, **settings):
    return Source(url=Url.parse(url), **settings)


class Reader:
    """Passes over a repository, with the record held in memory."""

    def __init__(self, parent, state=NOTHING_YET, limits=None, **settings):
        self.workshop = Workshop(Path(tempfile.mkdtemp(dir=parent)), limits or Limits())
        self.follower = Follower(source_of(**settings), self.workshop, ISSUER, "records")
        self.state = state

    async def look(self):
        """Returns the entries that the record then holds."""
        await self.follower.signers.refresh()
        await self.follower.clone.fetch()
        self.state = await self.follower.next_state(self.state)
        return self.state.accepted and self.state.accepted.allowlist().entries

    async def refusal(self):
        """Looks, checks that the record gained nothing but a refusal, and returns that."""
        before = self.state
        await self.look()
        notes = {name: getattr(before, name) for name in ("mode", "refused", "is_barred")}
        assert attrs.evolve(self.state, **notes) == before
        assert self.state.refused.stands
        return self.state.refused.message

    async def passed_over(self):
        """Looks, checks that the record is as it was, and returns the tags that were ignored."""
        before = self.state
        await self.look()
        assert self.state == before
        return self.follower.selector.ignored
