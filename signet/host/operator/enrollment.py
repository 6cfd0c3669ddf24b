"""`signet enroll`: a token stays in the cluster only if the host may have stored it."""

from collections.abc import Callable

import attrs
from cryptography import x509

from signet.errors import SettingError, SignetError, about
from signet.host import bundle, documents
from signet.host.code import PairingCode
from signet.host.operator import account, outcome
from signet.host.operator.client import HostClient, ReplyLostError
from signet.host.operator.preflight import rehearse
from signet.host.operator.tokens import HostToken, enrolled, revoke_command
from signet.host.protocol import CLAIM, HELLO, Claim, Envelope, Offer
from signet.host.spec import HostSpec
from signet.kube.client import Api, ApiError
from signet.pki import pem


@attrs.frozen
class Enrolled:
    token: HostToken
    leaf: x509.Certificate
    replaced: list[HostToken]


@attrs.frozen(kw_only=True)
class Enrollment:
    api: Api
    host: HostClient
    code: PairingCode | None  # None: the host is open.
    assignment: HostSpec
    issuer_namespace: str
    operator_ca: str | None
    patience: float
    confirm: Callable[[str], None]

    async def run(self) -> Enrolled:
        offer = await self._greet()
        roots = await bundle.published(self.api, self.issuer_namespace)
        await self._check_name(offer)
        await self._prepare_account()
        token = HostToken.new(self.assignment, self.host.fingerprint, openly=not self.code)
        is_confirmed = await self._hand_over(token, offer, roots)
        try:
            csr = await outcome.first_request(self.api, token, self.patience, is_confirmed)
            # Only now is it sure that the host uses no other token: a rival might have won.
            others = [t for t in await enrolled(self.api) if t.id != token.id]
            replaced = [other for other in others if self._is_for(other, offer)]
            for stray in replaced:
                await stray.revoke(self.api)
        except ApiError as error:
            raise SignetError(
                f"{token.name} has been sent its claim, but {error}; run this again for the outcome"
            ) from error
        return Enrolled(token, outcome.leaf_of(csr, token.name), replaced)

    async def _greet(self) -> Offer:
        try:
            return await self.host.ask("POST", HELLO, self._sealed(self.assignment), Offer)
        except SignetError as error:
            if self.host.fingerprint and not isinstance(error, ReplyLostError):
                raise  # The host itself has said why.
            for token in filter(self._is_from_this_command, await enrolled(self.api)):
                raise SignetError(await outcome.of_earlier_attempt(self.api, token)) from error
            raise

    def _is_from_this_command(self, token: HostToken) -> bool:
        if self.code:
            return token.fingerprint == self.code.fingerprint
        return token.claimed_openly and token.name == self.assignment.name

    def _is_for(self, token: HostToken, offer: Offer) -> bool:
        """The host has proved its present key. For earlier ones, we take its word in its name."""
        return token.fingerprint == self.host.fingerprint or (
            token.name == self.assignment.name and token.fingerprint in offer.fingerprints
        )

    async def _check_name(self, offer: Offer) -> None:
        for token in await enrolled(self.api):
            if token.name == self.assignment.name and not self._is_for(token, offer):
                raise SignetError(
                    f"another machine is enrolled as {token.name}; choose another name, or"
                    f" if it is gone run `{revoke_command(token.name, token.id)}`"
                )

    async def _prepare_account(self) -> None:
        name = self.assignment.account
        if others := await account.other_rights(self.api, name):
            listed = "".join(f"\n  {role}" for role in others)
            self.confirm(f"The host would gain these other rights of {name}:{listed}")
        await account.prepare(self.api, name)

    async def _hand_over(self, token: HostToken, offer: Offer, roots: bytes) -> bool:
        """Whether the host said that it has stored the claim."""
        self.host.is_in_doubt = was_sent = False
        try:
            data = await token.create(self.api, self.patience)
            await self._check_name(offer)  # Another machine may be enrolling at this moment.
            claim = await self._claim(token, offer, data, roots)
            with about("the host is not claimed, since it would get no certificate"):
                has_own_route = bool(self.assignment.server)
                await rehearse(self.api.cluster, claim, self.patience, has_own_route=has_own_route)
            was_sent = True
            await self.host.call("POST", CLAIM, self._sealed(claim))
        except ReplyLostError:
            return False
        finally:
            if not self.host.is_in_doubt:
                await token.withdraw(self.api, was_sent=was_sent)
        return True

    async def _claim(
        self, token: HostToken, offer: Offer, data: dict[str, bytes], roots: bytes
    ) -> Claim:
        cluster, own_way = self.api.cluster, self.assignment.server
        authorities = (await cluster.credentials()).authorities or b""
        if own_way:  # The operator's way may lead through a gateway with another CA.
            authorities += b"\n" + data.get("ca.crt", b"")
        self._check_operator_ca(roots + authorities + data.get("ca.crt", b""))
        return Claim(
            id=token.id,
            assignment=attrs.evolve(
                self.assignment,
                signer_name=offer.signer_name,
                expiration_seconds=offer.expiration_seconds,
                server=own_way or str(cluster.server),
            ),
            token=data["token"].decode(),
            server_ca=authorities.decode("ascii", "ignore").strip() or None,
            tls_server_name=None if own_way else cluster.tls_server_name,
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

    def _sealed(self, content: object) -> Envelope:
        return Envelope(self.code.secret if self.code else "", documents.plain(content))
