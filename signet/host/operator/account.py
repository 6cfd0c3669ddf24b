"""The service account that a host acts as: its permissions, needed and extra."""

from collections.abc import Iterable

from signet.agent.requester import AGENT_PERMISSIONS
from signet.errors import SignetError, printable
from signet.host.protocol import ROOT_CA_NAME
from signet.kube.bindings import list_bindings, rbac_resource, rules_of
from signet.kube.client import Api, tolerating
from signet.kube.rbac import Permission, is_granted
from signet.kube.resources import CONFIG_MAPS, MANAGED_BY, NAMESPACES, RBAC, Json, Resource
from signet.pki.bundle import BUNDLE_NAME
from signet.pki.names import Account

_ACCOUNTS = Resource("serviceaccounts")
_LABELS = {MANAGED_BY: "signet"}
# Cluster-wide, since a Role would be lost with the issuer's namespace. Both hold only public roots.
TRUST_PERMISSIONS = (
    Permission("get", CONFIG_MAPS, BUNDLE_NAME),
    Permission("get", CONFIG_MAPS, ROOT_CA_NAME),
)
_NEEDED = (*AGENT_PERMISSIONS, *TRUST_PERMISSIONS)


async def prepare(api: Api, account: Account) -> None:
    """Create whatever is missing of the account and its permissions."""
    if not await api.find(NAMESPACES.path(account.namespace)):
        raise SignetError(
            f"there is no namespace {account.namespace}; correct it in host.toml,"
            f" or run `kubectl create namespace {account.namespace}`"
        )
    with tolerating(409):
        metadata = {"name": account.name, "labels": _LABELS}
        await api.create(_ACCOUNTS.within(account.namespace).path(), {"metadata": metadata})
    await grant_missing(api, account)


async def grant_missing(api: Api, account: Account) -> list[str]:
    """Returns the name of each ClusterRole that had to be bound."""
    roles = {
        f"signet-host:{account}": AGENT_PERMISSIONS,
        f"signet-host:{account}:trust": TRUST_PERMISSIONS,
    }
    granted = []
    for name, permissions in roles.items():
        if await missing(api, account, permissions):
            await _grant(api, account, name, permissions)
            granted.append(name)
    return granted


async def missing(
    api: Api, account: Account, permissions: Iterable[Permission]
) -> list[Permission]:
    return [each for each in permissions if not await is_granted(api, each, account.username)]


async def _grant(
    api: Api, account: Account, name: str, permissions: tuple[Permission, ...]
) -> None:
    """Create and bind a role on one resource. Fails if another role has that name already."""
    resource, names = permissions[0].resource, [each.name for each in permissions if each.name]
    rule = {
        "apiGroups": [resource.group],
        "resources": [resource.plural],
        "verbs": sorted({permission.verb for permission in permissions}),
    } | ({"resourceNames": names} if names else {})
    binding: Json = {
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
        "subjects": [
            {"kind": "ServiceAccount", "namespace": account.namespace, "name": account.name}
        ],
    }
    for kind, content in (("ClusterRole", {"rules": [rule]}), ("ClusterRoleBinding", binding)):
        place = rbac_resource(kind)
        head = {"apiVersion": place.api_version, "kind": kind}
        metadata = {"name": name, "labels": _LABELS}
        await api.create_named(place.path(name), head | {"metadata": metadata} | content)


async def extra_roles(api: Api, account: Account) -> list[str]:
    """Each RBAC role, in any namespace, that gives the account more than a host needs."""
    found = set()
    for binding in await list_bindings(api):
        # Kubernetes gives every account a few roles, such as discovery. Those do not count.
        by_group = binding.names_a_group_of(account.username) and not binding.is_built_in
        if not (by_group or binding.names(account.username)):
            continue
        if not all(rule.is_within(_NEEDED) for rule in await rules_of(api, binding.role)):
            where = f"in {binding.namespace}" if binding.namespace else "cluster-wide"
            found.add(printable(f"{binding.role.kind} {binding.role.name} {where}"))
    return sorted(found)
