"""The service account that a host acts as: the rights that it needs, and any others that it has."""

from collections.abc import AsyncIterator, Iterable

from signet.agent.requester import AGENT_PERMISSIONS
from signet.errors import SignetError, printable
from signet.host.protocol import ROOT_CA_NAME
from signet.kube.client import Api, tolerating
from signet.kube.listing import list_all
from signet.kube.rbac import Permission, groups_of, is_granted
from signet.kube.resources import (
    CONFIG_MAPS,
    MANAGED_BY,
    NAMESPACES,
    RBAC,
    Json,
    Resource,
)
from signet.pki.bundle import BUNDLE_NAME
from signet.pki.names import Account

_ACCOUNTS = Resource("serviceaccounts")
_LABELS = {MANAGED_BY: "signet"}
# Cluster-wide, since a Role would be lost with the issuer's namespace. Both hold only public roots.
TRUST_RIGHTS = (
    Permission("get", CONFIG_MAPS, BUNDLE_NAME),
    Permission("get", CONFIG_MAPS, ROOT_CA_NAME),
)
_NEEDED = (*AGENT_PERMISSIONS, *TRUST_RIGHTS)


async def prepare(api: Api, account: Account) -> None:
    """Create whatever is missing of the account and its rights."""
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
        f"signet-host:{account}:trust": TRUST_RIGHTS,
    }
    granted = []
    for name, rights in roles.items():
        if await missing(api, account, rights):
            await _grant(api, account, name, rights)
            granted.append(name)
    return granted


async def missing(api: Api, account: Account, rights: Iterable[Permission]) -> list[Permission]:
    return [right for right in rights if not await is_granted(api, right, account.username)]


async def _grant(api: Api, account: Account, name: str, rights: tuple[Permission, ...]) -> None:
    """Rights on one resource. Someone else's role of the same name is a conflict, never bound."""
    resource, names = rights[0].resource, [right.name for right in rights if right.name]
    rule = {
        "apiGroups": [resource.group],
        "resources": [resource.plural],
        "verbs": sorted({right.verb for right in rights}),
    } | ({"resourceNames": names} if names else {})
    binding: Json = {
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
        "subjects": [
            {"kind": "ServiceAccount", "namespace": account.namespace, "name": account.name}
        ],
    }
    for kind, content in (("ClusterRole", {"rules": [rule]}), ("ClusterRoleBinding", binding)):
        place = _rbac(kind, None)
        head = {"apiVersion": place.api_version, "kind": kind}
        metadata = {"name": name, "labels": _LABELS}
        await api.create_named(place.path(name), head | {"metadata": metadata} | content)


async def other_rights(api: Api, account: Account) -> list[str]:
    """Each RBAC role, in any namespace, that gives the account more than a host needs."""
    found = []
    async for binding in _bindings_of(api, account):
        kind, name = binding["roleRef"]["kind"], binding["roleRef"]["name"]
        namespace = binding["metadata"].get("namespace")
        role = await api.find(_rbac(kind, namespace if kind == "Role" else None).path(name))
        if role and not all(map(_is_needed, role.get("rules") or ())):
            where = f"in {namespace}" if namespace else "cluster-wide"
            found.append(printable(f"{kind} {name} {where}"))
    return sorted(set(found))


async def _bindings_of(api: Api, account: Account) -> AsyncIterator[Json]:
    for kind in ("ClusterRoleBinding", "RoleBinding"):
        for binding in await list_all(api, _rbac(kind, None)):
            metadata = binding["metadata"]
            ours = {("User", account.username), ("ServiceAccount", str(account))}
            # What Kubernetes itself gives to every account, such as discovery, is no news.
            if "kubernetes.io/bootstrapping" not in metadata.get("labels", {}):
                ours |= {("Group", group) for group in groups_of(account.username)}
            if any(_subject(s, metadata) in ours for s in binding.get("subjects") or ()):
                yield binding


def _subject(subject: Json, binding: Json) -> tuple[str, str]:
    if subject["kind"] != "ServiceAccount":
        return subject["kind"], subject["name"]
    namespace = subject.get("namespace") or binding.get("namespace")
    return subject["kind"], f"{namespace}:{subject['name']}"


def _is_needed(rule: Json) -> bool:
    return "nonResourceURLs" not in rule and all(
        Permission(verb, Resource(plural, group), name) in _NEEDED
        for verb in rule["verbs"]
        for group in rule["apiGroups"]
        for plural in rule["resources"]
        for name in rule.get("resourceNames") or [""]
    )


def _rbac(kind: str, namespace: str | None) -> Resource:
    return Resource(f"{kind.lower()}s", RBAC, namespace=namespace)
