"""A Git source, followed one pass at a time or by a whole issuer."""

import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import strategies as st

from signet.errors import SignetError
from signet.kube.resources import CONFIG_MAPS
from signet.pki.names import Account
from signet.policy.state import NOTHING_YET, State
from signet.policy_sync.command_runner import CommandRunner, Limits
from signet.policy_sync.source import Source, Url
from signet.policy_sync.syncer import PolicySyncer
from tests.support import until

ISSUER = Account("signet-system", "signet")
NEVER = 3600  # As an interval: after its first pass, this issuer only follows the record.
DENIED = [("Denied", "ServiceAccount")]


def texts(*pieces, **size):
    """Unlike `st.text`, this needs no Unicode tables, which take seconds to build."""
    return st.lists(st.sampled_from(pieces), **size).map("".join)


def source_of(url, **settings):
    return Source(url=Url.parse(url), **settings)


class Reader:
    """Passes over a repository, with the record held in memory."""

    def __init__(self, parent, state=NOTHING_YET, limits=None, **settings):
        self.runner = CommandRunner(Path(tempfile.mkdtemp(dir=parent)), limits or Limits())
        self.follower = PolicySyncer(source_of(**settings), self.runner, ISSUER, "records")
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
        assert _accepted(self.state) == _accepted(before)
        assert self.state.refused.stands
        return self.state.refused.message

    async def passed_over(self):
        """Looks, checks that nothing was accepted or refused, and returns the ignored tags."""
        before = self.state
        await self.look()
        assert (_accepted(self.state), self.state.refused) == (_accepted(before), before.refused)
        return self.follower.selector.ignored


def _accepted(state):
    return (state.floor, state.depth, state.resets, state.accepted)


async def failure(issuer):
    with pytest.raises(SignetError) as caught:
        await issuer.look()
    return str(caught.value)


def record_path(site):
    return CONFIG_MAPS.within(site.home).path("signet-policy-state")


def recorded(site):
    found = site.plane.admin.get(record_path(site))
    return State.from_json(found.json()["data"]["state.json"]) if found.is_success else None


def metric(issuer, name):
    [sample] = (s for family in issuer.metrics() for s in family.samples if s.name == name)
    return sample


async def in_force(issuer, commit):
    await until(lambda: metric(issuer, "signet_policy_info").labels["revision"] == commit)


async def problem(issuer, words):
    await until(lambda: any(words in each for each in issuer.problems()))


def skip_unless_it_runs(*command):
    """For what not every machine has, such as user namespaces."""
    if subprocess.run(["env", *command], capture_output=True).returncode:
        pytest.skip(f"needs {command[0]}")


def writes_to_the_record(proxy):
    return [c for c in proxy.calls if c.method == "PATCH" and "policy-state" in c.target]


async def passes(https, count):
    """Wait until issuers have begun this many more fetches."""

    def begun():
        return sum("info/refs" in request for request in https.requests)

    wanted = begun() + count
    await until(lambda: begun() >= wanted)
