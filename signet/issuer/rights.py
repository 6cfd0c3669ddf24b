"""The rights that the issuer needs. It checks them, so that a wrong role shows at once."""

import attrs
import trio

from signet.errors import SignetError
from signet.issuer.duty import Duty
from signet.issuer.trust import kinds
from signet.issuer.trust.shared import journal_record
from signet.kube.access import Right, is_granted
from signet.kube.api import Api
from signet.kube.discovery import first_served
from signet.kube.pod_request import POD_REQUESTS
from signet.kube.record import Record
from signet.kube.resources import NAMESPACES, SIGNERS, SIGNING_REQUESTS, Resource
from signet.runtime.backoff import Backoff
from signet.runtime.changes import Bell
from signet.runtime.trouble import Trouble

RECHECK_SECONDS = 300


@attrs.frozen(kw_only=True)
class Remit:
    """What an issuer is set to do, as far as that takes rights."""

    signer_name: str
    state_namespace: str
    policy_record: Record | None  # Kept only for a policy from Git.
    publish_bundle: str | None
    pod_certificates: bool

    @property
    def publishes(self) -> bool:
        return bool(self.publish_bundle or self.pod_certificates)

    async def missing_rights(self, api: Api, account: str | None = None) -> list[Right]:
        """Our own, or those of the service account that has this username."""
        needed = dict.fromkeys(await self._needed(api))
        return [right for right in needed if not await is_granted(api, right, account)]

    async def _needed(self, api: Api) -> list[Right]:
        signer, home = self.signer_name, self.state_namespace
        rights = _to_follow(SIGNING_REQUESTS, "approval", "status")
        rights += [Right("approve", SIGNERS, signer), Right("sign", SIGNERS, signer)]
        if self.policy_record:
            rights += self.policy_record.rights
        if self.publishes:
            rights += journal_record(api, home).rights
        if self.publish_bundle:
            rights += _to_follow(NAMESPACES) + kinds.config_maps(self.publish_bundle, home).rights
        if self.pod_certificates and (requests := await first_served(api, POD_REQUESTS)):
            rights += _to_follow(requests, "status")
        if self.pod_certificates and (bundles := await first_served(api, kinds.TRUST_BUNDLES)):
            rights += kinds.trust_bundle(bundles, signer, home).rights
        return rights


def _to_follow(resource: Resource, *subresources: str) -> list[Right]:
    """To list and watch, and to write the given subresources."""
    writes = (Right("update", resource, subresource=name) for name in subresources)
    return [Right("list", resource), Right("watch", resource), *writes]


class RightsCheck(Duty):
    def __init__(self, api: Api, remit: Remit) -> None:
        self._api = api
        self._remit = remit
        self._problem: str | None = "rights not yet checked"
        self._doubt = Bell()

    def doubt(self) -> None:
        """A write was refused, or the cluster serves another API: check again."""
        self._doubt.ring()

    def problem(self) -> str | None:
        return self._problem

    async def run(self) -> None:
        backoff, trouble = Backoff(), Trouble("rights check failed")
        while True:
            await trouble.outlast(self._check)
            await trio.sleep(backoff.next())  # A write that is always refused must not spin us.
            await self._doubt.wait(RECHECK_SECONDS)

    async def _check(self) -> None:
        if missing := ", ".join(map(str, await self._remit.missing_rights(self._api))):
            self._problem = f"the issuer lacks {missing}; add that to its role (docs/deploy.md)"
            raise SignetError(self._problem)
        self._problem = None
