"""Whether the accounts of enrolled hosts still have the permissions that a host needs."""

from collections.abc import Iterable
from functools import partial

import attrs

from signet.agent.requester import AGENT_PERMISSIONS
from signet.host.operator.account import TRUST_PERMISSIONS, missing
from signet.host.operator.tokens import HostToken, enrolled
from signet.kube.client import Api, ApiError
from signet.kube.rbac import Permission
from signet.kube.resources import CONFIG_MAPS
from signet.pki.bundle import BUNDLE_NAME
from signet.pki.names import Account
from signet.runtime.tasks import map_concurrently


@attrs.frozen
class MissingAccess:
    """What the hosts of one account cannot do, and the command that mends it."""

    account: Account
    consequence: str
    is_failing: bool  # False: it will fail only after a new cluster CA, or a restore.

    @property
    def remedy(self) -> str:
        return f"signet host grant {self.account}"


async def missing_access(
    api: Api, hosts: Iterable[HostToken], issuer_namespace: str
) -> dict[Account, MissingAccess]:
    accounts = sorted({host.account for host in hosts if host.account})
    found = await map_concurrently(partial(_check, api, issuer_namespace), accounts)
    return {account: lack for account in accounts if (lack := found[account])}


async def hosts_with_problems(
    api: Api, issuer_namespace: str
) -> list[tuple[HostToken, str | None]]:
    """Every enrolled host, and what its account cannot do, with the remedy."""
    hosts = await enrolled(api)
    try:
        found = await missing_access(api, hosts, issuer_namespace)
    except ApiError as error:
        return [(host, f"not checked: {error}") for host in hosts]
    problems: dict[Account | None, str] = {
        account: f"{lack.consequence}; run `{lack.remedy}`" for account, lack in found.items()
    }
    return [(host, problems.get(host.account)) for host in hosts]


async def _check(api: Api, issuer_namespace: str, account: Account) -> MissingAccess | None:
    if await missing(api, account, AGENT_PERMISSIONS):
        return MissingAccess(account, "cannot request certificates", is_failing=True)
    if not await missing(api, account, TRUST_PERMISSIONS):
        return None
    bundle = Permission("get", CONFIG_MAPS.within(issuer_namespace), BUNDLE_NAME)
    if await missing(api, account, [bundle]):
        consequence = f"cannot read the trust bundle in {issuer_namespace}"
        return MissingAccess(account, consequence, is_failing=True)
    consequence = f"may not outlast a new cluster CA, or a restore of {issuer_namespace}"
    return MissingAccess(account, consequence, is_failing=False)
