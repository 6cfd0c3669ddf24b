"""A Git source, followed one pass at a time or by a whole sync."""

import os
import pwd
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

from lab.git_servers import SSHD
from signet.errors import SignetError
from signet.pki.names import Account
from signet.policy.state import NOTHING_YET
from signet.policy_sync.command_runner import CommandRunner, Limits
from signet.policy_sync.evaluator import PolicyEvaluator
from signet.policy_sync.source import Source, Url
from tests.support import until

ISSUER = Account("signet-system", "signet")
NEVER = 3600  # As an interval: after its first pass, this sync only watches the ConfigMap.


def source_of(url, **settings):
    return Source(url=Url.parse(url), **settings)


class Installation(NamedTuple):
    """A sync and an issuer that share the ConfigMap. Its readiness is the issuer's."""

    sync: object
    issuer: object

    def problems(self):
        return self.issuer.problems()

    def metrics(self):
        return [*self.sync.metrics(), *self.issuer.metrics()]


class Reader:
    """Passes over a repository, with the state held in memory."""

    def __init__(self, parent, state=NOTHING_YET, limits=None, **settings):
        self.runner = CommandRunner(Path(tempfile.mkdtemp(dir=parent)), limits or Limits())
        self.evaluator = PolicyEvaluator(source_of(**settings), self.runner, ISSUER)
        self.state = state

    async def look(self):
        """Returns the entries that the state then holds."""
        await self.evaluator.signers.refresh()
        await self.evaluator.clone.fetch()
        self.state = await self.evaluator.next_state(self.state)
        return self.state.accepted and self.state.accepted.allowlist().entries

    async def refusal(self):
        """Looks, checks that the state gained nothing but a refusal, and returns that."""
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
        return self.evaluator.selector.ignored


def _accepted(state):
    return (state.baseline, state.depth, state.resets, state.accepted)


async def failure(sync):
    with pytest.raises(SignetError) as caught:
        await sync.look()
    return str(caught.value)


def skip_unless_it_runs(*command):
    """For what not every machine has, such as user namespaces."""
    if subprocess.run(["env", *command], capture_output=True).returncode:
        pytest.skip(f"needs {command[0]}")


def skip_unless_sshd_works():
    if not SSHD:
        pytest.skip("needs sshd")
    if pwd.getpwuid(os.getuid()).pw_shell.endswith(("nologin", "false")):
        pytest.skip("needs a user with a login shell, for sshd")


def state_writes(proxy):
    return [c for c in proxy.calls if c.method == "PATCH" and "policy-state" in c.target]


async def passes(https, count):
    """Wait until the syncs have begun this many more fetches."""

    def begun():
        return sum("info/refs" in request for request in https.requests)

    wanted = begun() + count
    await until(lambda: begun() >= wanted)
