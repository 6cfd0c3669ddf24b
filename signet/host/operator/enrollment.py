"""`signet enroll`. After a failure, the token is withdrawn unless the host may have it."""

from collections.abc import Callable

import attrs
from cryptography import x509

from signet.errors import SettingError, SignetError, about
from signet.host import bundle, documents
from signet.host.code import PairingCode
from signet.host.operator import account, outcome, preflight
from signet.host.operator.client import Endpoint, HostClient, ReplyLostError
from signet.host.operator.tokens import HostToken, TokenData, enrolled, revoke_command
from signet.host.protocol import CLAIM, HELLO, Claim, Envelope, Offer, operator_authorities
from signet.host.spec import HostSpec
from signet.kube.client import Api, ApiError
from signet.pki import pem
from signet.pki.authority import dates, is_in_date
from signet.runtime import clock


@attrs.frozen
class Enrolled:
    """The result: the host's token, its first certificate, and old tokens that were revoked."""

    token: HostToken
    leaf: x509.Certificate
    replaced: list[HostToken]


def current_operator_ca(text: bytes) -> str:
    """The CA certificates in the file of --operator-ca. At least one must be valid now."""
    authorities, now = operator_authorities(text), clock.now()
    found = pem.certificates(authorities.encode())
    if not any(is_in_date(authority, now) for authority in found):
        raise SettingError(f"the CA is {dates(found[0], now)}; give a current one")
    return authorities


@attrs.frozen(kw_only=True)
class Enrollment:
    """One run of `signet enroll`. `signet.host` describes its steps."""

    api: Api
    address: Endpoint
    code: PairingCode | None  # None: the host is open.
    spec: HostSpec
    issuer_namespace: str
    operator_ca: str | None
    timeout_seconds: float
    confirm: Callable[[str], None]  # Shows a warning, and raises unless the operator agrees.
    host: HostClient = attrs.field(init=False)

    @host.default
    def _client(self) -> HostClient:
        """The code names the key to expect. An open host's key is trusted on first use."""
        return HostClient(self.address, [self.code.fingerprint] if self.code else None)

    async def run(self) -> Enrolled:
        offer = await self._hello()
        roots = await bundle.published(self.api, self.issuer_namespace)
        await self._check_name(offer)
        await self._prepare_account()
        token = HostToken.new(self.spec, self.host.fingerprint, openly=not self.code)
        is_confirmed = await self._send_claim(token, offer, roots)
        try:
            csr = await outcome.first_request(self.api, token, self.timeout_seconds, is_confirmed)
            # Only now is it sure that the host uses no other token: another claim could have won.
            others = [t for t in await enrolled(self.api) if t.id != token.id]
            replaced = [other for other in others if self._is_for(other, offer)]
            for old in replaced:
                await old.revoke(self.api)
        except ApiError as error:
            raise SignetError(
                f"{token.name} has been sent its claim, but {error}; run this again for the outcome"
            ) from error
        return Enrolled(token, outcome.leaf_of(csr, token.name), replaced)

    async def _hello(self) -> Offer:
        try:
            return await self.host.ask("POST", HELLO, self._envelope(self.spec), Offer)
        except SignetError as error:
            if self.host.fingerprint and not isinstance(error, ReplyLostError):
                raise  # The host itself has said why.
            for token in filter(self._is_from_this_command, await enrolled(self.api)):
                raise SignetError(await outcome.of_earlier_attempt(self.api, token)) from error
            raise

    def _is_from_this_command(self, token: HostToken) -> bool:
        if self.code:
            return token.fingerprint == self.code.fingerprint
        return token.claimed_openly and token.name == self.spec.name

    def _is_for(self, token: HostToken, offer: Offer) -> bool:
        """Whether a token was made for this host.

        TLS has proved its present key. Its list of earlier keys is unproved, so that counts only
        for tokens of the name that is being enrolled.
        """
        return token.fingerprint == self.host.fingerprint or (
            token.name == self.spec.name and token.fingerprint in offer.fingerprints
        )

    async def _check_name(self, offer: Offer) -> None:
        for token in await enrolled(self.api):
            if token.name == self.spec.name and not self._is_for(token, offer):
                raise SignetError(
                    f"another machine is enrolled as {token.name}; choose another name, or"
                    f" if it is gone run `{revoke_command(token.name, token.id)}`"
                )

    async def _prepare_account(self) -> None:
        name = self.spec.account
        if others := await account.extra_roles(self.api, name):
            listed = "".join(f"\n  {role}" for role in others)
            self.confirm(f"The host would gain these other permissions of {name}:{listed}")
        await account.prepare(self.api, name)

    async def _send_claim(self, token: HostToken, offer: Offer, roots: bytes) -> bool:
        """Create the token and send it. False if the host's reply was lost."""
        self.host.is_in_doubt = was_sent = False
        try:
            data = await token.create(self.api, self.timeout_seconds)
            await self._check_name(offer)  # Another machine may be enrolling at this moment.
            claim = await self._claim(token, offer, data, roots)
            with about("the host is not claimed, since it would get no certificate"):
                has_own_route = bool(self.spec.server)
                await preflight.check(
                    self.api.cluster, claim, self.timeout_seconds, has_own_route=has_own_route
                )
            was_sent = True
            await self.host.call("POST", CLAIM, self._envelope(claim))
        except ReplyLostError:
            return False
        finally:
            if not self.host.is_in_doubt:
                await token.withdraw(self.api, was_sent=was_sent)
        return True

    async def _claim(self, token: HostToken, offer: Offer, data: TokenData, roots: bytes) -> Claim:
        cluster, own_server = self.api.cluster, self.spec.server
        authorities = (await cluster.credentials()).authorities or b""
        if own_server:  # The operator's route may lead through a gateway with another CA.
            authorities += b"\n" + data.cluster_ca
        self._check_operator_ca(roots + authorities + data.cluster_ca)
        return Claim(
            id=token.id,
            assignment=attrs.evolve(
                self.spec,
                signer_name=offer.signer_name,
                expiration_seconds=offer.expiration_seconds,
                server=own_server or str(cluster.server),
            ),
            token=data.token,
            server_ca=authorities.decode("ascii", "ignore").strip() or None,
            tls_server_name=None if own_server else cluster.tls_server_name,
            issuer_namespace=self.issuer_namespace,
            bundle=roots.decode(),
            operator_ca=self.operator_ca,
        )

    def _check_operator_ca(self, shared: bytes) -> None:
        keys = [certificate.public_key() for certificate in pem.readable_certificates(shared)]
        given = pem.certificates(self.operator_ca.encode()) if self.operator_ca else []
        if any(certificate.public_key() in keys for certificate in given):
            raise SettingError(
                "the operator CA is Signet's or the cluster's own, so workloads or nodes could"
                " reset the host; use a CA that certifies operators alone"
            )

    def _envelope(self, content: object) -> Envelope:
        return Envelope(self.code.secret if self.code else "", documents.plain(content))
