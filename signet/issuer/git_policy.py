"""Keeps the allowlist at the newest signed revision. Git feeds the record; the record feeds us."""

import base64
import json
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import attrs
import trio
from prometheus_client.core import InfoMetricFamily, Metric

from signet.errors import SignetError
from signet.issuer.duty import AllowlistSource
from signet.kube.api import Api, ApiError
from signet.pki.names import Account
from signet.policy import remote
from signet.policy.follower import Follower
from signet.policy.ledger import Ledger
from signet.policy.source import Source
from signet.policy.state import Accepted, State, record_in
from signet.policy.workshop import Workshop, require
from signet.runtime import files, log
from signet.runtime.backoff import Backoff
from signet.runtime.changes import Bell
from signet.runtime.metrics import gauge
from signet.runtime.trouble import Trouble

MAX_IGNORED_TAGS_LOGGED = 10


class GitPolicy(AllowlistSource):
    def __init__(self, api: Api, source: Source, state_namespace: str) -> None:
        super().__init__(None, record := record_in(api, state_namespace))
        self._api = api
        self._source = source
        self._ledger = Ledger(record, source.require)
        self._record_changed, self._pass_due = Bell(), Bell()
        self._adopting = trio.Lock()
        self._in_force: Accepted | None = None
        self._fetched_at = time.monotonic()
        self._ignored: dict[str, str] = {}
        self._failure = Trouble("policy check failed", mode=source.require)
        self._refusal = Trouble("policy refused", mode=source.require)
        self._objection = Trouble("stored policy not used", mode=source.require)

    async def run(self) -> None:
        """Fails at once if a program or a local file is unusable."""
        with files.explained("write to", Path("TMPDIR"), "the clone needs a writable directory"):
            scratch = tempfile.TemporaryDirectory(prefix="signet-", ignore_cleanup_errors=True)
        with scratch as directory:
            workshop, home = Workshop(Path(directory)), self._ledger.record.namespace
            issuer = account_of((await self._api.cluster.credentials()).token, home)
            follower = Follower(self._source, workshop, issuer, home)
            require("git")
            remote.prepare(self._source, workshop)
            await follower.signers.refresh()
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._ledger.record.watch(self._record_changed.ring).run)
                nursery.start_soon(self._follow_record, follower)
                nursery.start_soon(self._follow_git, follower)

    def problem(self) -> str | None:
        if self.current.value:
            return None
        causes = (self._objection.cause, self._failure.cause or self._refusal.cause)
        return f"no policy: {'; '.join(filter(None, causes)) or 'still fetching'}"

    def metrics(self) -> Iterable[Metric]:
        revision = self._in_force.revision.commit if self._in_force else ""
        labels = {"revision": revision, "mode": self._source.require.value}
        yield InfoMetricFamily(
            "signet_policy", "The revision in force, and what is required", labels
        )
        age = time.monotonic() - self._fetched_at
        yield gauge("policy_fetch_age_seconds", "Since the last good fetch, or the start", age)
        is_refusing = self._refusal.cause is not None
        yield gauge("policy_refused", "1 while what Git offers is refused", is_refusing)

    async def _follow_record(self, follower: Follower) -> None:
        """Apart from Git, so that a fetch that hangs delays neither a restart nor a peer's news."""
        trouble = Trouble("policy record failed", mode=self._source.require)

        async def follow() -> None:
            await self._ledger.sync()
            await self._adopt(follower)

        while True:
            resets = self._ledger.state.resets
            await trouble.outlast(follow)
            if self._ledger.state.resets != resets:
                self._pass_due.ring()
            await self._record_changed.wait(self._source.interval_seconds)

    async def _follow_git(self, follower: Follower) -> None:
        interval = self._source.interval_seconds
        backoff = Backoff(cap=interval)
        while True:
            try:
                is_done = await self._pass(follower)
                self._failure.clear()
            except SignetError as error:
                is_done = False
                if not (isinstance(error, ApiError) and error.is_lost_race):
                    self._failure.report(error)
            if is_done:
                backoff.reset()
            await self._pass_due.wait(interval if is_done else backoff.next())

    async def _pass(self, follower: Follower) -> bool:
        """False if a peer moved the record meanwhile."""
        try:
            await follower.signers.refresh()
        finally:
            await self._adopt(follower)  # A revocation waits for neither Git nor the other file.
        # The record first: a fetch older than a peer's record would look like a rewound branch.
        await self._ledger.sync()
        stored = self._ledger.state
        await self._ledger.advance(stored, await follower.reappraised(stored))
        before = self._ledger.state
        await follower.clone.fetch()
        self._fetched_at = time.monotonic()
        after = await follower.next_state(before)
        if not await self._ledger.advance(before, after):
            return False
        self._report(before, after, follower.selector.ignored)
        await self._adopt(follower)
        return True

    async def _adopt(self, follower: Follower) -> None:
        async with self._adopting:
            accepted = self._ledger.state.accepted
            if accepted and (objection := await follower.objection_to(accepted)):
                self._objection.report(f"{accepted.revision} is not used: {objection}")
                self._in_force = None
                self.current.set(None)
            elif accepted and accepted != self._in_force:
                revision = accepted.revision
                provenance = {"revision": revision.commit, "mode": self._source.require.value}
                self._in_force = accepted
                self.current.set(attrs.evolve(accepted.allowlist(), provenance=provenance))
                self._objection.clear()
                signer = revision.signer and str(revision.signer)
                log.info("policy in force", **provenance, tag=revision.tag, signer=signer)

    def _report(self, before: State, after: State, ignored: dict[str, str]) -> None:
        mode = self._source.require
        if after.floor and not (before.floor or self._source.baseline):
            log.warning(
                "policy baseline taken on trust",
                mode=mode,
                revision=after.floor,
                message="there was no record; set --policy-baseline to rule out older revisions",
            )
        news = [tag for tag in ignored if ignored[tag] != self._ignored.get(tag)]
        for tag in news[:MAX_IGNORED_TAGS_LOGGED]:
            log.info("policy tag ignored", mode=mode, tag=tag, message=f"it {ignored[tag]}")
        self._ignored = ignored
        if after.refused and after.refused.stands:
            self._refusal.report(after.refused.message)
        else:
            self._refusal.clear()


def account_of(token: str | None, state_namespace: str) -> Account:
    """Whose token we hold. With any other credential, the account that the manifests ship."""
    with suppress(ValueError, LookupError, TypeError):
        claims = json.loads(base64.urlsafe_b64decode((token or "").split(".")[1] + "=="))
        if account := Account.from_username(str(claims["sub"])):
            return account
    return Account(state_namespace, "signet")
