"""The issuer as a whole: its duties, under one nursery."""

from collections.abc import Callable, Iterable
from functools import partial

import attrs
import trio
from prometheus_client.core import Metric

from signet import __version__
from signet.ca.keyring import CaFiles
from signet.issuer.ca_source import CaSource
from signet.issuer.csr import SigningRequests
from signet.issuer.desk import Desk
from signet.issuer.distribution import Distribution
from signet.issuer.duty import AllowlistSource, Duty
from signet.issuer.pods import PodRequests
from signet.issuer.review import Rules
from signet.issuer.rights import Remit, RightsCheck
from signet.issuer.roots import Roots, roots_record
from signet.issuer.signer import Signer
from signet.issuer.when_served import WhenServed
from signet.kube.api import Api
from signet.kube.cluster import Cluster
from signet.kube.pod_request import POD_REQUESTS
from signet.runtime import clock as wall
from signet.runtime import log
from signet.runtime.address import Address
from signet.runtime.metrics import api_errors, gauge, serve_metrics
from signet.runtime.probes import serve_probes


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
    def __init__(self, settings: Settings, clock: wall.Clock = wall.now) -> None:
        self._settings = settings
        self._api = api = Api(settings.cluster)
        rules = settings.rules
        ca = CaSource(settings.read_ca, clock)
        allowlist = settings.allowlist_source(api)
        remit = Remit(
            signer_name=rules.signer_name,
            state_namespace=settings.state_namespace,
            policy_record=allowlist.record,
            publish_bundle=settings.publish_bundle,
            pod_certificates=settings.pod_certificates,
        )
        rights = RightsCheck(api, remit)
        self._duties: list[Duty] = [ca, allowlist, rights]

        authority, self._refusals = ca.first, [ca.refusal]
        if remit.publishes:
            home, overlap = settings.state_namespace, settings.rotation_overlap_seconds
            roots = Roots(
                roots_record(api, home), ca.keyring, overlap, rules.max_ttl_seconds, clock
            )
            distribution = Distribution(api, roots, home)
            if settings.publish_bundle:
                distribution.add_config_maps(settings.publish_bundle, allowlist.current)
            if settings.pod_certificates:
                distribution.add_trust_bundle(rules.signer_name, rights.doubt)
            self._duties += distribution.duties
            authority = roots.signing
            self._refusals.append(roots.refusal)

        signer = Signer(authority, clock)
        desk = Desk(api, rules, allowlist.current, signer, clock, rights.doubt)
        self._duties += [signer, desk, SigningRequests(desk)]
        if settings.pod_certificates:
            self._duties.append(
                WhenServed(api, POD_REQUESTS, partial(PodRequests, desk), rights.doubt)
            )

    async def run(self, task_status: trio.TaskStatus[Address] = trio.TASK_STATUS_IGNORED) -> None:
        """Reports the address of the probes once they are served."""
        settings = self._settings
        async with self._api, trio.open_nursery() as nursery:
            log.info("starting", version=__version__, **attrs.asdict(settings.rules))
            probes = await nursery.start(serve_probes, settings.health_address, self.problems)
            if settings.metrics_address:
                await nursery.start(serve_metrics, settings.metrics_address, self.metrics)
            for duty in self._duties:
                nursery.start_soon(duty.run)
            task_status.started(probes)

    def problems(self) -> list[str]:
        return [problem for duty in self._duties if (problem := duty.problem())]

    def metrics(self) -> Iterable[Metric]:
        yield gauge("ready", "1 if this issuer can sign", not self.problems())
        is_refusing = any(refusal.cause for refusal in self._refusals)
        yield gauge("ca_update_refused", "1 if a restart would find no usable CA", is_refusing)
        yield api_errors(self._api.errors)
        for duty in self._duties:
            yield from duty.metrics()
