"""What every kind of request shares: rules, allowlist, signer, and the account of decisions."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

import attrs
import trio
from cryptography import x509
from prometheus_client import Histogram
from prometheus_client.core import Metric

from signet.errors import printable
from signet.http.metrics import counters, gauges
from signet.issuer.clock_check import ClockCheck
from signet.issuer.runnable import Runnable
from signet.issuer.signing.backlog import Backlog, Decide, R
from signet.issuer.signing.quota import MemoryQuota
from signet.issuer.signing.review import Approved, Rules
from signet.issuer.signing.signer import Signer
from signet.kube.client import Api, ApiError
from signet.kube.controller import Requeue
from signet.kube.resources import Json, Resource
from signet.pki.authority import serial
from signet.pki.refusal import Reason, Refusal
from signet.policy.allowlist import Allowlist
from signet.runtime import log
from signet.runtime.changes import Observable
from signet.runtime.clock import Clock, timestamp
from signet.runtime.error_log import ThrottledErrorLog

APPROVED_REASON = "SignetPolicyApproved"
ISSUED = "Issued"
POSTPONE_SECONDS = 30


@attrs.define
class IssuanceContext(Runnable):
    api: Api
    rules: Rules
    allowlist: Observable[Allowlist | None]
    signer: Signer
    clock: Clock
    clocks: ClockCheck
    recheck_permissions: Callable[[], None]
    why_wait: Callable[[Approved, datetime], str | None] | None
    quota: MemoryQuota = attrs.field(factory=MemoryQuota)
    postponed: ThrottledErrorLog = attrs.field(
        factory=lambda: ThrottledErrorLog("request left pending")
    )
    backlogs: dict[str, Backlog[Any]] = attrs.field(factory=dict)
    # Present from the start, so that the first of each reason shows as an increase.
    decisions: Counter[str] = attrs.field(
        factory=lambda: Counter(dict.fromkeys([ISSUED, *Reason], 0))
    )
    time_to_issue: Histogram = attrs.field(
        factory=lambda: Histogram(
            "signet_time_to_issue_seconds",
            "From first seeing a request to its certificate being stored",
            registry=None,
            buckets=(0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120),
        )
    )

    def __attrs_post_init__(self) -> None:
        self.allowlist.follow(self._reconsider)
        self.signer.authority.follow(self._reconsider)
        self.signer.hsm_fault.follow(self._reconsider)
        self.clocks.agrees.follow(self._reconsider)

    def open(
        self, resource: Resource, unanswered: Callable[[Json], R | None], decide: Decide[R]
    ) -> Backlog[R]:
        signer_name = self.rules.signer_name
        backlog = Backlog(
            self.api,
            resource,
            signer_name,
            unanswered,
            decide,
            self.recheck_permissions,
            self.quota,
        )
        self.backlogs[resource.plural] = backlog
        return backlog

    def postpone(
        self, who: dict[str, str], approved: Approved, backdate: timedelta
    ) -> Requeue | None:
        """None if a good request can be signed now."""
        if self.signer.problem() or not self.clocks.now():
            return Requeue()
        if self.why_wait and (cause := self.why_wait(approved, self.clock() - backdate)):
            self.postponed.report(cause, request=who["request"])
            return Requeue(POSTPONE_SECONDS)
        return None

    def condition(self, kind: str, reason: str, message: str) -> Json:
        return {
            "type": kind,
            "status": "True",
            "reason": reason,
            "message": message,
            "lastTransitionTime": timestamp(self.clock()),
        }

    @contextmanager
    def issuing(
        self, who: dict[str, str], approved: Approved, leaf: x509.Certificate, first_seen: float
    ) -> Iterator[None]:
        """Wraps the write that stores a certificate. One that loses a race is never logged."""
        what = {
            "identity": str(approved.identity),
            "serial": serial(leaf),
            "expires": timestamp(leaf.not_valid_after_utc),
        }
        try:
            yield
        except (ApiError, trio.Cancelled) as error:
            if isinstance(error, trio.Cancelled) or (error.is_transient and error.status != 429):
                # The write may have landed, and an audit must be able to find this serial.
                log.warning("outcome unknown", **who, **what)
            raise
        log.info("issued", **who, **what)
        self.decisions[ISSUED] += 1
        self.time_to_issue.observe(trio.current_time() - first_seen)

    def refused(self, who: dict[str, str], kind: str, refusal: Refusal) -> None:
        log.warning(kind.lower(), **who, reason=refusal.reason, message=str(refusal))
        self.decisions[refusal.reason] += 1

    def metrics(self) -> Iterable[Metric]:
        watches = {kind: backlog.informer for kind, backlog in self.backlogs.items()}
        depths = {kind: len(watch.items) for kind, watch in watches.items()}
        restarts = {kind: watch.restarts for kind, watch in watches.items()}
        yield counters("decisions", "Requests answered, by reason", "reason", self.decisions)
        yield gauges("queue_depth", "Requests waiting for an answer", "resource", depths)
        yield counters("watch_restarts", "Watches that failed", "resource", restarts)
        yield from self.time_to_issue.collect()

    def _reconsider(self) -> None:
        for backlog in self.backlogs.values():
            backlog.reconsider()


def describe(request: str, username: str, pod: str | None, allowlist: Allowlist) -> dict[str, str]:
    """The fields that begin each decision's log line."""
    fields = {"request": printable(request), "username": printable(username)}
    return fields | ({"pod": printable(pod)} if pod else {}) | allowlist.provenance
