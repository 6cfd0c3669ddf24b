"""Learning whether a host would get a certificate, before it is claimed."""

from datetime import timedelta

import attrs
import trio

from signet.agent.requester import Requester
from signet.agent.settings import Order
from signet.enroll import bundle
from signet.enroll.protocol import Claim
from signet.kube.api import Api, ApiError
from signet.kube.cluster import Cluster, Credentials
from signet.pki.bundle import Bundle
from signet.runtime import clock
from signet.runtime.backoff import Backoff

# How long a new token or role may take to reach the API server's caches.
SETTLE_SECONDS = 3.0


async def rehearse(cluster: Cluster, claim: Claim, patience: float) -> None:
    """Ask as the host will, with a key that is thrown away, so that a denial costs no claim."""

    async def credentials() -> Credentials:
        return Credentials((await cluster.credentials()).authorities, claim.token)

    assignment = claim.assignment
    lifetime = timedelta(seconds=assignment.expiration_seconds or 0)
    order = Order(
        identity=assignment.identity,
        signer_name=str(assignment.signer_name),
        lifetime=lifetime,
        timeout_seconds=patience,
    )
    backoff, give_up = Backoff(first=0.02, cap=0.5), trio.current_time() + SETTLE_SECONDS
    async with Api(attrs.evolve(cluster, credentials=credentials)) as api:
        requester = Requester(api, order)
        while True:
            try:
                roots = Bundle.parse(await bundle.published(api, claim.issuer_namespace))
                credential, _ = await requester.obtain()
                return credential.check(assignment.identity, lifetime, roots, clock.now())
            except ApiError as error:
                if trio.current_time() < give_up:
                    await trio.sleep(backoff.next(error.retry_after))
                elif error.status == 401:
                    return None  # A gateway that admits only people. The host tests its own way.
                else:
                    raise
