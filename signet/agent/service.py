"""The agent as a whole: renewal, repair, the bundle and reloads. None waits for another."""

from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import trio

from signet.agent.directory import CERTIFICATE
from signet.agent.reload import Reloader
from signet.agent.requester import GoneError, PendingError
from signet.agent.rotator import SvidRotator
from signet.agent.settings import Settings
from signet.errors import SignetError
from signet.http.probes import serve_probes
from signet.kube.client import Api, ApiError
from signet.kube.cluster import Cluster
from signet.pki.bundle import UntrustedError
from signet.runtime import clock as wall
from signet.runtime import log
from signet.runtime.changes import Wakeup
from signet.runtime.error_log import ThrottledErrorLog
from signet.runtime.retry import Backoff

if TYPE_CHECKING:
    from prometheus_client.core import Metric

# How often the bundle's file, the identity directory and the wall clock are looked at.
LOOK_SECONDS = 3
# The old files stay this long, for a reader that has just followed the old link.
LINGER_SECONDS = 1
NEW_REQUEST_SECONDS = 1


class Agent:
    """The daemon behind `signet agent`: its tasks, its readiness and its metrics."""

    def __init__(self, settings: Settings, cluster: Cluster, clock: wall.Clock = wall.now) -> None:
        self._settings = settings
        self._api = Api(cluster)
        self.rotator = SvidRotator(settings, self._api, clock)
        self._output = output = self.rotator.output
        self._reloader = Reloader(settings, output.directory.last_reloaded(), output.note_reloaded)
        self._renewals = Counter(success=0, failure=0)
        self.renewal_errors = ThrottledErrorLog("renewal failed")
        self._due = Wakeup()
        self._bundle_changed = Wakeup()
        self._output_changed = Wakeup()
        self.rotator.trust.bundle.follow(self._on_new_bundle)

    async def run_once(self) -> None:
        """Return with a valid credential in place, or fail. Passing faults are waited out."""
        async with self._resumed():
            rotator, backoff, error_log = (
                self.rotator,
                Backoff(),
                ThrottledErrorLog("renewal failed"),
            )
            is_first = not (self._settings.output_dir / CERTIFICATE).exists()
            give_up = trio.current_time() + self._settings.timeout_seconds
            while rotator.seconds_until_due() <= 0:
                try:
                    await rotator.renew()
                except ApiError as error:
                    delay = backoff.next(error.retry_after)
                    if not error.is_transient or trio.current_time() + delay > give_up:
                        raise
                    error_log.report(error)
                    await trio.sleep(delay)
            self._output.sweep()
            if is_first:  # No proxy can have loaded anything older, so the sidecar owes nothing.
                self._output.note_reloaded(rotator.digest())

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        settings = self._settings
        async with self._resumed(), trio.open_nursery() as nursery:
            log.info("starting", identity=str(settings.identity), signer_name=settings.signer_name)
            if settings.health_address:
                await nursery.start(serve_probes, settings.health_address, self.problems)
            if settings.metrics_address:
                from signet.http.metrics import serve_metrics  # Most agents never load it.

                await nursery.start(serve_metrics, settings.metrics_address, self.metrics)
            self._want_reload()
            nursery.start_soon(self._renew)
            nursery.start_soon(self._restore)
            nursery.start_soon(self._reloader.run)
            nursery.start_soon(self._look)
            task_status.started()

    def problems(self) -> list[str]:
        self._check_output()
        return [problem] if (problem := self.rotator.problem()) else []

    def metrics(self) -> "Iterable[Metric]":
        from signet.http.metrics import api_errors, counters, gauge

        credential = self.rotator.credential
        expiry = credential.leaf.not_valid_after_utc.timestamp() if credential else 0
        overdue = self.rotator.seconds_overdue()
        owed = self._reloader.seconds_owed
        yield gauge("leaf_expiry_timestamp_seconds", "When the leaf expires (0: none)", expiry)
        yield gauge("renewal_overdue_seconds", "How long a renewal has been due", overdue)
        yield gauge("reload_owed_seconds", "How long a reload has been owed", owed)
        yield counters("renewals", "Attempts to renew", "result", self._renewals)
        yield api_errors(self._api.errors)

    @asynccontextmanager
    async def _resumed(self) -> AsyncIterator[None]:
        with self._output.held():
            async with self._api:
                self.rotator.resume()
                yield

    async def _renew(self) -> None:
        retries: _Retries | None = None
        error_log = self.renewal_errors
        while True:
            while (seconds := self.rotator.seconds_until_due()) > 0:
                await self._due.wait(seconds)
            try:
                await self.rotator.renew()
            except SignetError as error:
                self._renewals["failure"] += 1
                error_log.report(error)
                retries = retries or _Retries()
                await self._bundle_changed.wait(retries.delay_after(error))
                continue
            self._renewals["success"] += 1
            self._want_reload()
            retries = None
            error_log.clear()
            await self._api.close_idle()  # The next call is hours away.
            await self._sweep()

    async def _restore(self) -> None:
        error_log = ThrottledErrorLog("restore failed")
        while True:
            await self._output_changed.wait()  # After a failure, the next look rings again.
            try:
                if (cause := self._output.problem) and await self.rotator.restore():
                    log.warning("files restored", cause=cause)
                    self._reloader.invalidate()  # The proxy may have loaded what was there.
                    self._want_reload()
                    await self._sweep()
                error_log.clear()
            except SignetError as error:
                error_log.report(error)

    async def _sweep(self) -> None:
        await trio.sleep(LINGER_SECONDS)
        self._output.sweep()

    def _check_output(self) -> None:
        self._output.check()
        if self._output.problem:
            self._output_changed.wake()

    async def _look(self) -> None:
        while True:
            await trio.sleep(LOOK_SECONDS)
            self.rotator.trust.look()
            self._check_output()
            if self.rotator.seconds_until_due() <= LOOK_SECONDS:
                self._due.wake()

    def _on_new_bundle(self) -> None:
        log.info("bundle changed", roots=len(self.rotator.trust.bundle.value.roots))
        self._want_reload()
        self._due.wake()
        self._bundle_changed.wake()

    def _want_reload(self) -> None:
        if not self.rotator.problem():  # The proxy would refuse a leaf that does not chain.
            self._reloader.want(self.rotator.digest())


class _Retries:
    """An attempt that makes a new CSR waits longer than one that takes up the same."""

    def __init__(self) -> None:
        self._outage = Backoff()
        self._wrong_root = Backoff(NEW_REQUEST_SECONDS, cap=8)
        self._began = trio.current_time()
        self._refused = Backoff(NEW_REQUEST_SECONDS, cap=60)

    def delay_after(self, error: SignetError) -> float:
        if isinstance(error, ApiError):
            return self._outage.next(error.retry_after)
        if isinstance(error, PendingError | GoneError) or isinstance(error.__cause__, OSError):
            return self._outage.next()
        # After a change of root, the issuer or the bundle catches up within minutes.
        if isinstance(error, UntrustedError) and trio.current_time() - self._began < 600:
            return self._wrong_root.next()
        return self._refused.next()
