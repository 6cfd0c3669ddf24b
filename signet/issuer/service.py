"""The issuer as a whole: its duties, under one nursery."""

from collections.abc import Callable, Iterable
from functools import partial

import attrs
import trio
from prometheus_client.core import Metric

from signet import __version__
from signet.ca.keyring import CaFiles
from signet.http.metrics import api_errors, gauge, serve_metrics
from signet.http.probes import serve_probes
from signet.issuer.clock_check import ClockCheck
from signet.issuer.permissions import PermissionCheck, RequiredPermissions
from signet.issuer.runnable import AllowlistSource, Runnable
from signet.issuer.signing.context import IssuanceContext
from signet.issuer.signing.csr import SigningRequests
from signet.issuer.signing.pod_certificate import PodRequests
from signet.issuer.signing.review import Rules
from signet.issuer.signing.signer import Signer
from signet.issuer.trust.ca_loader import CaLoader
from signet.issuer.trust.distribution import Distribution
from signet.issuer.trust.root_rotator import RootRotator
from signet.issuer.trust.rotation import Rotation
from signet.issuer.trust.shared import SharedJournal, journal_record
from signet.issuer.when_served import WhenServed
from signet.kube.client import Api
from signet.kube.cluster import Cluster
from signet.kube.pod_request import POD_REQUESTS
from signet.runtime import clock as wall
from signet.runtime import log
from signet.runtime.address import Address


@attrs.frozen(kw_only=True)
class Settings:
    cluster: Cluster
    rules: Rules
    read_ca: Callable[[], CaFiles]
    allowlist_source: Callable[[Api], AllowlistSource]
    health_address: Address
    metrics_address: Address | None = None
    state_namespace: str
    publish_bundle: str | None = None
    rotation_overlap_seconds: int = 86400
    pod_certificates: bool = False


class Issuer:
    def __init__(
        self,
        settings: Settings,
        clock: wall.Clock = wall.now,
        server_clock: wall.Clock | None = None,
    ) -> None:
        """By default `server_clock` is read from the API server's replies."""
        self._settings = settings
        self._api = api = Api(settings.cluster)
        rules = settings.rules
        clocks = ClockCheck(api, clock, server_clock or api.clock)
        ca = CaLoader(settings.read_ca, clocks.earliest)
        allowlist = settings.allowlist_source(api)
        remit = RequiredPermissions(
            signer_name=rules.signer_name,
            state_namespace=settings.state_namespace,
            policy_record=allowlist.record,
            publish_bundle=settings.publish_bundle,
            pod_certificates=settings.pod_certificates,
        )
        rights = PermissionCheck(api, remit)
        self._runnables: list[Runnable] = [ca, allowlist, rights, clocks]

        self._refusals = [ca.refusal]
        if remit.publishes:
            rotator = self._add_publishing(ca, allowlist, rights, clocks)
            signer, why_wait = Signer(rotator.signing, clock, rotator.remedy), rotator.why_wait
        else:
            signer, why_wait = Signer(ca.first, clock, ca.remedy), None
        context = IssuanceContext(
            api, rules, allowlist.current, signer, clock, clocks, rights.invalidate, why_wait
        )
        self._runnables += [signer, context, SigningRequests(context)]
        if settings.pod_certificates:
            self._runnables.append(
                WhenServed(api, POD_REQUESTS, partial(PodRequests, context), rights.invalidate)
            )

    def _add_publishing(
        self, ca: CaLoader, allowlist: AllowlistSource, rights: PermissionCheck, clocks: ClockCheck
    ) -> RootRotator:
        settings, rules = self._settings, self._settings.rules
        shared = SharedJournal(journal_record(self._api, settings.state_namespace))
        copies = Distribution(self._api, shared)
        if settings.publish_bundle:
            copies.add_config_maps(settings.publish_bundle, allowlist.current)
        if settings.pod_certificates:
            copies.add_trust_bundle(rules.signer_name, rights.invalidate)
        rotation = Rotation(settings.rotation_overlap_seconds, rules.max_ttl_seconds)
        rotator = RootRotator(shared, copies, ca.keyring, rotation, clocks)
        self._runnables += [rotator, *copies.runnables]
        self._refusals.append(rotator.refusal)
        return rotator

    async def run(self, task_status: trio.TaskStatus[Address] = trio.TASK_STATUS_IGNORED) -> None:
        """Reports the address of the probes once they are served."""
        settings = self._settings
        async with self._api, trio.open_nursery() as nursery:
            log.info("starting", version=__version__, **attrs.asdict(settings.rules))
            probes = await nursery.start(serve_probes, settings.health_address, self.problems)
            if settings.metrics_address:
                await nursery.start(serve_metrics, settings.metrics_address, self.metrics)
            for runnable in self._runnables:
                nursery.start_soon(runnable.run)
            task_status.started(probes)

    def problems(self) -> list[str]:
        return [problem for runnable in self._runnables if (problem := runnable.problem())]

    def metrics(self) -> Iterable[Metric]:
        yield gauge("ready", "1 if this issuer can sign", not self.problems())
        is_refusing = any(refusal.cause for refusal in self._refusals)
        yield gauge("ca_update_refused", "1 if a restart would find no usable CA", is_refusing)
        yield api_errors(self._api.errors)
        for runnable in self._runnables:
            yield from runnable.metrics()
