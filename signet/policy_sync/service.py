"""Keeps the allowlist at the newest signed revision.

Verified revisions are written to a ConfigMap; the allowlist is read only from there.
"""

import base64
import json
import tempfile
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

import attrs
import trio
from prometheus_client.core import InfoMetricFamily, Metric

from signet.errors import SignetError
from signet.http.metrics import gauge
from signet.issuer.runnable import AllowlistSource
from signet.kube.client import Api, ApiError
from signet.pki.names import Account
from signet.policy.state import Accepted, State, record_in
from signet.policy_sync import remote
from signet.policy_sync.command_runner import CommandRunner, require
from signet.policy_sync.source import Source
from signet.policy_sync.store import PolicyStore
from signet.policy_sync.syncer import PolicySyncer
from signet.runtime import clock, files, log
from signet.runtime.changes import Wakeup
from signet.runtime.error_log import ThrottledErrorLog
from signet.runtime.retry import Backoff, retry_forever

# The record may come from a backup. So at start it is used only once Git has answered, or has
# failed this many times, or has been silent for this long.
FIRST_FETCH_ATTEMPTS = 3
FIRST_FETCH_SECONDS = 20


class GitPolicy(AllowlistSource):
    """The allowlist source for --policy-url. Keys' validity is judged by `now`."""

    def __init__(
        self, api: Api, source: Source, state_namespace: str, now: clock.Clock = clock.now
    ) -> None:
        super().__init__(None)
        record = record_in(api, state_namespace)
        self._api = api
        self._now = now
        self._source = source
        self._ledger = PolicyStore(record, source.require)
        self._record_changed, self._pass_due = Wakeup(), Wakeup()
        self._adopting = trio.Lock()
        self._git_was_asked = trio.Event()
        self._failed_passes = 0
        self._in_force: Accepted | None = None
        self._fetched_at = time.monotonic()
        self._ignored: dict[str, str] = {}
        self._failure = ThrottledErrorLog("policy check failed", mode=source.require)
        self._refusal = ThrottledErrorLog("policy refused", mode=source.require)
        self._objection = ThrottledErrorLog("stored policy not used", mode=source.require)

    async def run(self) -> None:
        """Fails at once if a program or a local file is unusable."""
        with files.explained("write to", Path("TMPDIR"), "the clone needs a writable directory"):
            temporary = Path(tempfile.gettempdir())
        with closing(CommandRunner(temporary)) as runner:
            home = self._ledger.record.namespace
            issuer = account_of((await self._api.cluster.credentials()).token, home)
            follower = PolicySyncer(self._source, runner, issuer, home, self._now)
            require("git")
            remote.prepare(self._source, runner)
            await follower.signers.refresh()
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._ledger.record.informer(self._record_changed.wake).run)
                nursery.start_soon(self._follow_record, follower)
                nursery.start_soon(self._follow_git, follower)

    def not_ready_reason(self) -> str | None:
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
        is_refusing = bool(self._refusal.cause or self._ignored)
        yield gauge("policy_refused", "1 while what Git offers is refused or ignored", is_refusing)

    async def _follow_record(self, follower: PolicySyncer) -> None:
        """Apart from Git, so that a fetch that hangs does not delay a peer's news."""
        error_log = ThrottledErrorLog("policy record failed", mode=self._source.require)

        async def follow() -> None:
            await self._ledger.sync()
            await self._adopt(follower)

        await retry_forever(self._ledger.sync, error_log)
        with trio.move_on_after(FIRST_FETCH_SECONDS):
            await self._git_was_asked.wait()
        self._git_was_asked.set()
        while True:
            resets = self._ledger.state.resets
            await retry_forever(follow, error_log)
            if self._ledger.state.resets != resets:
                self._pass_due.wake()
            seconds = min(self._source.interval_seconds, self._ledger.restore_in_seconds)
            await self._record_changed.wait(seconds)

    async def _follow_git(self, follower: PolicySyncer) -> None:
        interval = self._source.interval_seconds
        backoff = Backoff(cap=interval)
        while True:
            try:
                is_done = await self._pass(follower)
                self._failure.clear()
            except ApiError as error:
                is_done = False
                if not error.is_stale:
                    self._failure.report(error)
            except SignetError as error:
                is_done = False
                await self._report_failure(follower, error)
            if is_done:
                backoff.reset()
            await self._pass_due.wait(interval if is_done else backoff.next())

    async def _pass(self, follower: PolicySyncer) -> bool:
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
        self._report(before, after)
        self._git_was_asked.set()
        await self._adopt(follower)
        return True

    async def _report_failure(self, follower: PolicySyncer, error: SignetError) -> None:
        """In the record too, where `doctor` and `policy status` look."""
        self._failure.report(error)
        with suppress(SignetError):  # A fault of the record has its own report.
            await self._ledger.sync()
            self._failed_passes += 1
            if self._failed_passes == FIRST_FETCH_ATTEMPTS:
                self._git_was_asked.set()
            await self._ledger.advance(state := self._ledger.state, follower.failed(state, error))

    async def _adopt(self, follower: PolicySyncer) -> None:
        async with self._adopting:
            accepted = self._ledger.state.accepted
            if accepted and (objection := await follower.objection_to(accepted)):
                self._objection.report(
                    f"{accepted.revision} is not used: {objection};"
                    " sign a release with a trusted key"
                )
                self._in_force = None
                self.current.set(None)
            elif accepted and accepted != self._in_force and self._git_was_asked.is_set():
                revision = accepted.revision
                provenance = {"revision": revision.commit, "mode": self._source.require.value}
                self._in_force = accepted
                self.current.set(attrs.evolve(accepted.allowlist(), provenance=provenance))
                self._objection.clear()
                signer = revision.signer and str(revision.signer)
                log.info("policy in force", **provenance, tag=revision.tag, signer=signer)

    def _report(self, before: State, after: State) -> None:
        mode, ignored = self._source.require, after.ignored_tags
        if after.floor and not (before.floor or self._source.baseline):
            log.warning(
                "policy baseline taken on trust",
                mode=mode,
                revision=after.floor,
                message="there was no record; set --policy-baseline to rule out older revisions",
            )
        for tag, why in ignored.items():
            if why != self._ignored.get(tag):
                log.warning("policy tag ignored", mode=mode, tag=tag, message=f"it {why}")
        self._ignored = ignored
        if after.standing_refusal:
            self._refusal.report(after.standing_refusal)
        else:
            self._refusal.clear()


def account_of(token: str | None, state_namespace: str) -> Account:
    """Whose token we hold. With any other credential, the account that the manifests ship."""
    with suppress(ValueError, LookupError, TypeError):
        claims = json.loads(base64.urlsafe_b64decode((token or "").split(".")[1] + "=="))
        if account := Account.from_username(str(claims["sub"])):
            return account
    return Account(state_namespace, "signet")
