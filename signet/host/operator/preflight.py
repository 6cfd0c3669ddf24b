"""Learning whether a host would get a certificate, before it is claimed.

That takes a route from the operator's machine on which the host's token counts. A gateway in front
of the API server may refuse service accounts, or put the operator's identity on every call.
"""

import base64
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import TypeVar

import attrs
import trio
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from signet.agent.requester import Requester
from signet.agent.settings import CsrSpec
from signet.errors import SignetError, printable
from signet.host import bundle
from signet.host.protocol import Claim
from signet.kube.client import KUBECTL_RETRIES, Api, ApiError
from signet.kube.cluster import Cluster, Credentials
from signet.kube.resources import CONFIG_MAPS, SIGNING_REQUESTS
from signet.pki.bundle import BUNDLE_NAME, Bundle
from signet.pki.leaf import USAGES, request_for
from signet.runtime import clock
from signet.runtime.retry import Backoff

T = TypeVar("T")

# How long a new token or role may take to reach the API server's caches.
SETTLE_SECONDS = 3.0


class RouteError(SignetError):
    """Calls by this route do not reach the API server as the host's account."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


async def rehearse(cluster: Cluster, claim: Claim, patience: float, *, has_own_route: bool) -> None:
    """Ask as the host will, with a key that is thrown away, so that a denial costs no claim."""

    async def credentials() -> Credentials:
        return Credentials((await cluster.credentials()).authorities, claim.token)

    try:
        await _rehearse_by(attrs.evolve(cluster, credentials=credentials), claim, patience)
    except RouteError as error:
        # Where only the host gets through, its own trial of the token has to do.
        if has_own_route:
            with suppress(RouteError):
                await _rehearse_by(claim.cluster(), claim, patience)
        elif error.status != 401:  # Under one name, people and hosts may reach different servers.
            raise SignetError(
                f"{cluster.server} {error}; if that is a gateway, set server in host.toml to an"
                " address of the API server itself"
            ) from error


async def _rehearse_by(cluster: Cluster, claim: Claim, patience: float) -> None:
    assignment = claim.assignment
    order = CsrSpec(
        identity=assignment.identity,
        signer_name=str(assignment.signer_name),
        lifetime=timedelta(seconds=assignment.expiration_seconds or 0),
        timeout_seconds=patience,
    )
    async with Api(cluster, KUBECTL_RETRIES) as api:
        try:
            path = CONFIG_MAPS.within(claim.issuer_namespace).path(BUNDLE_NAME)
            await _once_settled(partial(api.get, path))
        except ApiError as error:
            answer = f"answered {error.status}" if error.status else "gave no usable answer"
            raise RouteError(f"{answer} to the host's token", error.status) from error
        username = await _once_settled(partial(_requesting_user, api, order))
        if username != assignment.account.username:
            raise RouteError(f"takes the host's token for the user {printable(username, 80)}")
        roots = Bundle.parse(
            await _once_settled(partial(bundle.published, api, claim.issuer_namespace))
        )
        credential, _ = await _once_settled(Requester(api, order).obtain)
        credential.check(order.identity, order.lifetime, roots, clock.now())


async def _requesting_user(api: Api, order: CsrSpec) -> str:
    """Whom the API server would record on a CSR. SelfSubjectReview needs Kubernetes 1.28."""
    spec = {
        "request": base64.b64encode(
            request_for(order.identity, Ed25519PrivateKey.generate())
        ).decode(),
        "signerName": order.signer_name,
        "usages": USAGES,
        "expirationSeconds": int(order.lifetime.total_seconds()),
    }
    manifest = {"metadata": {"generateName": "signet-"}, "spec": spec}
    reply = await api.create(f"{SIGNING_REQUESTS.path()}?dryRun=All", manifest)
    with api.reading():
        return str(reply["spec"]["username"])


async def _once_settled(attempt: Callable[[], Awaitable[T]]) -> T:
    backoff, give_up = Backoff(first=0.02, cap=0.5), trio.current_time() + SETTLE_SECONDS
    while True:
        try:
            return await attempt()
        except ApiError as error:
            if trio.current_time() >= give_up:
                raise
            await trio.sleep(backoff.next(error.retry_after))
