"""The rights that the issuer needs. It checks them, so that a wrong role shows at once."""

import attrs
import trio

from signet.errors import SignetError
from signet.issuer.runnable import Runnable
from signet.issuer.trust import kinds
from signet.issuer.trust.shared import journal_record
from signet.kube.client import Api
from signet.kube.discovery import first_served
from signet.kube.pod_request import POD_REQUESTS
from signet.kube.rbac import Permission, is_granted
from signet.kube.resources import NAMESPACES, SIGNERS, SIGNING_REQUESTS, Resource
from signet.kube.store import ConfigMapStore
from signet.runtime.changes import Wakeup
from signet.runtime.error_log import ThrottledErrorLog
from signet.runtime.retry import Backoff

RECHECK_SECONDS = 300


@attrs.frozen(kw_only=True)
class RequiredPermissions:
    """What an issuer is set to do, as far as that takes rights."""

    signer_name: str
    state_namespace: str
    policy_record: ConfigMapStore | None  # Kept only for a policy from Git.
    publish_bundle: str | None
    pod_certificates: bool

    @property
    def publishes(self) -> bool:
        return bool(self.publish_bundle or self.pod_certificates)

    async def missing(self, api: Api, account: str | None = None) -> list[Permission]:
        """Our own, or those of the service account that has this username."""
        needed = dict.fromkeys(await self._needed(api))
        return [right for right in needed if not await is_granted(api, right, account)]

    async def _needed(self, api: Api) -> list[Permission]:
        signer, home = self.signer_name, self.state_namespace
        rights = _to_follow(SIGNING_REQUESTS, "approval", "status")
        rights += [Permission("approve", SIGNERS, signer), Permission("sign", SIGNERS, signer)]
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


def _to_follow(resource: Resource, *subresources: str) -> list[Permission]:
    """To list and watch, and to write the given subresources."""
    writes = (Permission("update", resource, subresource=name) for name in subresources)
    return [Permission("list", resource), Permission("watch", resource), *writes]


class PermissionCheck(Runnable):
    def __init__(self, api: Api, remit: RequiredPermissions) -> None:
        self._api = api
        self._remit = remit
        self._problem: str | None = "rights not yet checked"
        self._doubt = Wakeup()

    def invalidate(self) -> None:
        """A write was refused, or the cluster serves another API: check again."""
        self._doubt.wake()

    def problem(self) -> str | None:
        return self._problem

    async def run(self) -> None:
        backoff, error_log = Backoff(), ThrottledErrorLog("rights check failed")
        while True:
            await error_log.outlast(self._check)
            await trio.sleep(backoff.next())  # A write that is always refused must not spin us.
            await self._doubt.wait(RECHECK_SECONDS)

    async def _check(self) -> None:
        if missing := ", ".join(map(str, await self._remit.missing(self._api))):
            self._problem = f"the issuer lacks {missing}; add that to its role (docs/deploy.md)"
            raise SignetError(self._problem)
        self._problem = None
