"""Getting a certificate, with one CSR outstanding at a time and only `create` and `get`."""

import base64
import secrets

import attrs
import trio

from signet.agent.schedule import poll_gap
from signet.agent.settings import CsrSpec
from signet.errors import SignetError, about
from signet.kube.client import Api, tolerating
from signet.kube.csr import SigningRequest
from signet.kube.rbac import Permission
from signet.kube.resources import MANAGED_BY, SIGNING_REQUESTS, Json
from signet.pki import keys, pem
from signet.pki.leaf import USAGES, Svid, request_for

# A request that has had no answer for this long is abandoned, and a new one is made.
STALE_SECONDS = 3600
AGENT_PERMISSIONS = (Permission("create", SIGNING_REQUESTS), Permission("get", SIGNING_REQUESTS))


class PendingError(SignetError):
    """No answer yet. The same request is still outstanding."""


class GoneError(SignetError):
    """Someone deleted the request."""


@attrs.define
class _Outstanding:
    """A request that has no answer yet, with its key."""

    key: keys.PrivateKey = attrs.field(repr=False)
    # Named here, not by the server, so that a create whose reply was lost can be repeated.
    name: str = attrs.field(factory=lambda: f"signet-{secrets.token_hex(8)}")
    since: float = attrs.field(factory=trio.current_time)
    is_created: bool = False

    @property
    def age(self) -> float:
        return trio.current_time() - self.since


class Requester:
    """Creates a CSR for a new key, and polls it until it is issued or refused."""

    def __init__(self, api: Api, spec: CsrSpec) -> None:
        self._api = api
        self._spec = spec
        self._outstanding: _Outstanding | None = None

    async def obtain(self) -> tuple[Svid, float]:
        """An SVID that is not yet validated, and how many seconds ago it was asked for."""
        # Before our deadline starts: a credential plugin may take longer, and has its own.
        await self._api.authenticate()
        if not self._outstanding or self._outstanding.age > STALE_SECONDS:
            self._outstanding = _Outstanding(keys.generate(self._spec.profile))
        request, spec = self._outstanding, self._spec
        with trio.move_on_after(spec.timeout_seconds):
            csr = await self._answer(request)
            self._outstanding = None
            with about(f"request {request.name}"):
                return _svid(request.key, csr), request.age
        raise PendingError(
            f"request {request.name} has had no answer for {request.age:.0f} s; check that"
            f" an issuer for {spec.signer_name} is running and ready (`signet doctor`)"
        )

    async def _answer(self, request: _Outstanding) -> SigningRequest | None:
        """The CSR once it is issued or refused. None if it has been deleted."""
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
        spec = self._spec
        await trio.sleep(poll_gap(request.age, spec.poll_seconds, spec.timeout_seconds))

    def _manifest(self, request: _Outstanding) -> Json:
        metadata = {
            "name": request.name,
            "labels": {MANAGED_BY: "signet-agent"} | self._spec.labels,
        }
        return csr_manifest(metadata, self._spec, request.key)


def csr_manifest(metadata: Json, spec: CsrSpec, key: keys.PrivateKey) -> Json:
    return {
        "metadata": metadata,
        "spec": {
            "request": base64.b64encode(request_for(spec.identity, key)).decode(),
            "signerName": spec.signer_name,
            "usages": USAGES,
            "expirationSeconds": int(spec.lifetime.total_seconds()),
        },
    }


def _svid(key: keys.PrivateKey, csr: SigningRequest | None) -> Svid:
    if csr is None:
        raise GoneError("it was deleted before it had an answer")
    if verdict := csr.why_refused():
        raise SignetError(verdict)
    leaf, *others = pem.certificates(csr.certificate)
    if others:
        raise SignetError("the answer must be the leaf alone; check who signs for this signer")
    return Svid(key, leaf)
