"""What a host answers on its port: one set of requests before it is claimed, another after."""

import hashlib
import math
from collections.abc import Callable
from functools import partial

import trio
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from signet.agent.directory import IdentityDirectory
from signet.errors import SignetError, about, printable
from signet.host import bundle, documents
from signet.host.code import PairingCode
from signet.host.daemon import status
from signet.host.daemon.settings import HostSettings
from signet.host.daemon.state import Claimed, StateDirectory
from signet.host.protocol import CLAIM, HELLO, RESET, STATUS, Claim, Envelope, Offer, Status
from signet.host.spec import HostSpec
from signet.http.server import Request, Response
from signet.kube.client import Api, tolerating
from signet.pki import pem
from signet.runtime import clock, log
from signet.runtime.error_log import ThrottledErrorLog
from signet.runtime.retry import Backoff, poll_until

# A wrong code delays only its own reply. Guesses are not counted, so they cannot lock anyone out.
WRONG_GUESS_SECONDS = 1.0
# For trying a claim's token. It leaves time to answer within the server's deadline.
TRIAL_SECONDS = 3.0
BUSY_SECONDS = 1.0  # The longest wait after a 429: the API server's first Retry-After.
_CLAIMED = "this host is claimed; only `signet host reset` makes it enrollable again"


class ClaimHandler:
    """Answers on an unclaimed host's port. It has its own key and code, and accepts one claim."""

    def __init__(self, settings: HostSettings, on_claimed: Callable[[], None]) -> None:
        self.key = Ed25519PrivateKey.generate()
        self.code = PairingCode.new(self.key.public_key())
        self.is_open = settings.mode == "open"
        self._settings = settings
        self._on_claimed = on_claimed
        self._guesses = ThrottledErrorLog("claim refused")  # At most one line a minute.

    async def answer(self, request: Request) -> Response:
        if request.method != "POST" or request.path not in (HELLO, CLAIM):
            return _refusal(404, "this host is not claimed; enrol it with `signet enroll`")
        try:
            with about("the request"):
                envelope = documents.structure(documents.json_object(request.body), Envelope)
        except SignetError as error:
            return _refusal(400, error)
        if not (self.is_open or self.code.admits(envelope.secret)):
            del envelope  # Parsed JSON can take many times the memory that it was sent in.
            self._guesses.report("wrong pairing code")
            await trio.sleep(WRONG_GUESS_SECONDS)
            return _refusal(403, "wrong pairing code; `signet host status` there shows the code")
        try:
            self._check_claimable()
            if request.path == HELLO:
                return self._offer(documents.structure(envelope.content, HostSpec))
            return await self._accept(documents.structure(envelope.content, Claim))
        except SignetError as error:
            log.warning("claim refused", error=str(error))
            return _refusal(409, error)

    def _offer(self, asked: HostSpec) -> Response:
        spec = self._settings.accept(asked)
        fingerprints = self._settings.state.remember(self.code.fingerprint)
        assert spec.signer_name
        assert spec.expiration_seconds
        return _reply(Offer(spec.signer_name, spec.expiration_seconds, fingerprints))

    async def _accept(self, claim: Claim) -> Response:
        self._settings.accept(claim.assignment)
        await _try_token(claim)
        claimed = Claimed(
            claim=claim,
            at=clock.timestamp(clock.now()),
            openly=self.is_open,
            listener_key=pem.of_key(self.key).decode(),
            output_dir=str(self._settings.output_dir.absolute()),
        )
        # Nothing is awaited between this check and the write, so of two claims one wins.
        self._check_claimable()
        self._settings.state.store(claimed)
        log.info("claimed", name=claim.assignment.name, id=claim.id, openly=self.is_open)
        return _reply({}, then=self._on_claimed)

    def _check_claimable(self) -> None:
        if self._settings.state.is_claimed():
            raise SignetError(_CLAIMED)
        if IdentityDirectory(self._settings.output_dir).holds_credential():
            raise SignetError(status.why_not_enrollable(self._settings.output_dir))


async def _try_token(claim: Claim) -> None:
    """Refuse a claim that cannot work before it is stored, so that the code stays valid."""

    async def read_bundle(api: Api) -> bytes | None:
        with tolerating(429):
            return await bundle.published(api, claim.issuer_namespace)
        return None

    with about("the host cannot use the API server (host.toml's server says where it is)"):
        with trio.move_on_after(TRIAL_SECONDS):
            async with Api(claim.cluster()) as api:
                backoff = Backoff(BUSY_SECONDS, BUSY_SECONDS)
                await poll_until(partial(read_bundle, api), math.inf, backoff)
                return
        raise SignetError(
            f"nothing came from {claim.assignment.server} in time; check the network, and try again"
        )


class OperatorHandler:
    """Answers `status` and `reset` on a claimed host. TLS has already checked the operator."""

    def __init__(
        self, state: StateDirectory, describe: Callable[[], Status], on_reset: Callable[[], None]
    ) -> None:
        self._state = state
        self._describe = describe
        self._on_reset = on_reset

    async def answer(self, request: Request) -> Response:
        if (request.method, request.path) == ("GET", STATUS):
            return _reply(self._describe())
        if (request.method, request.path) != ("POST", RESET):
            return _refusal(409, _CLAIMED)
        try:
            self._state.ask_for_reset()
        except SignetError as error:
            return _refusal(500, error)
        # Not parsed: OpenSSL admits certificates that cryptography refuses to read.
        operator = hashlib.sha256(request.client_certificate or b"").hexdigest()
        log.info("reset asked for", certificate_sha256=operator)
        return _reply({}, then=self._on_reset)


def _reply(content: object, then: Callable[[], None] = lambda: None) -> Response:
    return Response(200, documents.to_json(content), "application/json", then)


def _refusal(code: int, cause: object) -> Response:
    return Response(code, f"{printable(str(cause))}\n".encode())
