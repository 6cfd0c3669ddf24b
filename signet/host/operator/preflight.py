"""Learning whether a host would get a certificate, before it is claimed.

That takes a route from the operator's machine on which the host's token counts. A gateway in front
of the API server may refuse service accounts, or put the operator's identity on every call.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import TypeVar

import attrs

from signet.agent.requester import Requester, csr_manifest
from signet.agent.settings import CsrSpec
from signet.errors import SignetError, printable
from signet.host import bundle
from signet.host.protocol import Claim
from signet.kube.client import KUBECTL_RETRIES, Api, ApiError
from signet.kube.cluster import Cluster, Credentials
from signet.kube.resources import CONFIG_MAPS, SIGNING_REQUESTS
from signet.pki import keys
from signet.pki.bundle import BUNDLE_NAME, Bundle
from signet.runtime import clock
from signet.runtime.retry import Backoff, retry_within

T = TypeVar("T")

# How long a new token or role may take to reach the API server's caches.
SETTLE_SECONDS = 3.5


class RouteError(SignetError):
    """Calls by this route do not reach the API server as the host's account."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


async def check(
    cluster: Cluster, claim: Claim, timeout_seconds: float, *, has_own_route: bool
) -> None:
    """Get a certificate with the host's token and a throwaway key, to find a denial early.

    It asks for the default profile, which every issuer signs: only the host knows its --profile.
    `has_own_route`: host.toml names a server, which is tried if the operator's route fails.
    """

    async def credentials() -> Credentials:
        return Credentials((await cluster.credentials()).authorities, claim.token)

    try:
        await _check_route(attrs.evolve(cluster, credentials=credentials), claim, timeout_seconds)
    except RouteError as error:
        # If only the host can reach its server, the host's own check of the token must suffice.
        if has_own_route:
            with suppress(RouteError):
                await _check_route(claim.cluster(), claim, timeout_seconds)
        # A 401 may come from a gateway that only operators reach under this name.
        elif error.status != 401:
            raise SignetError(
                f"{cluster.server} {error}; if that is a gateway, set server in host.toml to an"
                " address of the API server itself"
            ) from error


async def _check_route(cluster: Cluster, claim: Claim, timeout_seconds: float) -> None:
    host = claim.assignment
    spec = CsrSpec(
        identity=host.identity,
        signer_name=str(host.signer_name),
        lifetime=timedelta(seconds=host.expiration_seconds or 0),
        timeout_seconds=timeout_seconds,
    )
    async with Api(cluster, KUBECTL_RETRIES) as api:
        try:
            path = CONFIG_MAPS.within(claim.issuer_namespace).path(BUNDLE_NAME)
            await _once_settled(partial(api.get, path))
        except ApiError as error:
            answer = f"answered {error.status}" if error.status else "gave no usable answer"
            raise RouteError(f"{answer} to the host's token", error.status) from error
        username = await _once_settled(partial(_requesting_user, api, spec))
        if username != host.account.username:
            raise RouteError(f"takes the host's token for the user {printable(username, 80)}")
        roots = Bundle.parse(
            await _once_settled(partial(bundle.published, api, claim.issuer_namespace))
        )
        svid, _ = await _once_settled(Requester(api, spec).obtain)
        svid.check(spec.identity, spec.lifetime, roots, clock.now())


async def _requesting_user(api: Api, spec: CsrSpec) -> str:
    """The username on a dry-run CSR. SelfSubjectReview would need Kubernetes 1.28."""
    manifest = csr_manifest({"generateName": "signet-"}, spec, keys.generate(spec.profile))
    reply = await api.create(f"{SIGNING_REQUESTS.path()}?dryRun=All", manifest)
    with api.reading():
        return str(reply["spec"]["username"])


async def _once_settled(attempt: Callable[[], Awaitable[T]]) -> T:
    """Retry any API error for a short while, since the token and its roles are new."""
    backoff = Backoff(first=0.02, cap=0.5)
    return await retry_within(SETTLE_SECONDS, attempt, lambda e: isinstance(e, ApiError), backoff)
