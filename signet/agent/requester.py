"""Getting a certificate, with one CSR outstanding at a time and only `create` and `get`."""

import base64
import secrets

import attrs
import trio
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from signet.agent.schedule import poll_gap
from signet.agent.settings import CsrSpec
from signet.errors import SignetError, about
from signet.kube.client import Api, tolerating
from signet.kube.csr import SigningRequest
from signet.kube.rbac import Permission
from signet.kube.resources import MANAGED_BY, SIGNING_REQUESTS, Json
from signet.pki import pem
from signet.pki.leaf import USAGES, Svid, request_for

# A request that a running issuer has passed over for this long is made afresh.
STALE_SECONDS = 3600
AGENT_PERMISSIONS = (Permission("create", SIGNING_REQUESTS), Permission("get", SIGNING_REQUESTS))


class PendingError(SignetError):
    """No answer yet. The same request is still outstanding."""


class GoneError(SignetError):
    """Someone deleted the request."""


@attrs.define
class _Outstanding:
    """A request that has no answer yet, with its key."""

    key: Ed25519PrivateKey = attrs.field(factory=Ed25519PrivateKey.generate, repr=False)
    # Named here, not by the server, so that a create whose reply was lost can be repeated.
    name: str = attrs.field(factory=lambda: f"signet-{secrets.token_hex(8)}")
    since: float = attrs.field(factory=trio.current_time)
    is_created: bool = False

    @property
    def age(self) -> float:
        return trio.current_time() - self.since


class Requester:
    """Creates a CSR for a new key, and polls it until it is issued or refused."""

    def __init__(self, api: Api, order: CsrSpec) -> None:
        self._api = api
        self._order = order
        self._outstanding: _Outstanding | None = None

    async def obtain(self) -> tuple[Svid, float]:
        """An unchecked credential, and how many seconds ago it was asked for."""
        # Before our deadline starts: a credential plugin may take longer, and has its own.
        await self._api.authenticate()
        if not self._outstanding or self._outstanding.age > STALE_SECONDS:
            self._outstanding = _Outstanding()
        request, order = self._outstanding, self._order
        with trio.move_on_after(order.timeout_seconds):
            csr = await self._answer(request)
            self._outstanding = None
            with about(f"request {request.name}"):
                return _credential(request.key, csr), request.age
        raise PendingError(
            f"request {request.name} has had no answer for {request.age:.0f} s; check that"
            f" an issuer for {order.signer_name} is running and ready (`signet doctor`)"
        )

    async def _answer(self, request: _Outstanding) -> SigningRequest | None:
        """None if the request has gone."""
        if not request.is_created:
            with tolerating(409):
                await self._api.create(SIGNING_REQUESTS.path(), self._manifest(request))
            request.is_created = True
            await self._pause(request)
        while (item := await self._api.find(SIGNING_REQUESTS.path(request.name))) is not None:
            with self._api.reading():
                csr = SigningRequest.from_json(item)
            if csr.certificate or csr.refusal:
                return csr
            await self._pause(request)
        return None

    async def _pause(self, request: _Outstanding) -> None:
        order = self._order
        await trio.sleep(poll_gap(request.age, order.poll_seconds, order.timeout_seconds))

    def _manifest(self, request: _Outstanding) -> Json:
        order = self._order
        labels = {MANAGED_BY: "signet-agent"} | order.labels
        return {
            "metadata": {"name": request.name, "labels": labels},
            "spec": {
                "request": base64.b64encode(request_for(order.identity, request.key)).decode(),
                "signerName": order.signer_name,
                "usages": USAGES,
                "expirationSeconds": int(order.lifetime.total_seconds()),
            },
        }


def _credential(key: Ed25519PrivateKey, csr: SigningRequest | None) -> Svid:
    if csr is None:
        raise GoneError("it was deleted before it had an answer")
    if verdict := csr.why_refused():
        raise SignetError(verdict)
    leaf, *others = pem.certificates(csr.certificate)
    if others:
        raise SignetError("the answer must be the leaf alone; check who signs for this signer")
    return Svid(key, leaf)
