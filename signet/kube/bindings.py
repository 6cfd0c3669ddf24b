"""RBAC roles and bindings as typed values, for finding who holds a permission.

`kube.rbac` asks the API server about one permission of one account. It cannot list them, so
`doctor` and `enroll` read the bindings. The daemons never load this module.
"""

from collections.abc import Collection
from itertools import product
from typing import NamedTuple, Self

import attrs

from signet.kube.client import Api
from signet.kube.listing import list_all
from signet.kube.rbac import Permission, groups_of
from signet.kube.resources import RBAC, Json, Resource


def rbac_resource(kind: str, namespace: str | None = None) -> Resource:
    return Resource(f"{kind.lower()}s", RBAC, namespace=namespace)


@attrs.frozen
class Rule:
    """One rule of a role. It grants every combination of its verbs, groups and resources."""

    verbs: tuple[str, ...]
    groups: tuple[str, ...]
    resources: tuple[str, ...]
    names: tuple[str, ...]
    non_resource_urls: tuple[str, ...]

    @classmethod
    def from_json(cls, rule: Json) -> Self:
        keys = ("verbs", "apiGroups", "resources", "resourceNames", "nonResourceURLs")
        return cls(*(tuple(rule.get(key) or ()) for key in keys))

    def allows(self, verb: str, resource: Resource) -> bool:
        """For at least one object of that resource."""
        wanted = (
            (verb, self.verbs),
            (resource.group, self.groups),
            (resource.plural, self.resources),
        )
        return all(value in listed or "*" in listed for value, listed in wanted)

    def is_within(self, permissions: Collection[Permission]) -> bool:
        """Whether it grants nothing but these."""
        combinations = product(self.verbs, self.groups, self.resources, self.names or [""])
        return not self.non_resource_urls and all(
            Permission(verb, Resource(plural, group), name) in permissions
            for verb, group, plural, name in combinations
        )


class RoleRef(NamedTuple):
    """Names a Role, or a ClusterRole, which has no namespace."""

    kind: str
    name: str
    namespace: str | None


class Subject(NamedTuple):
    """A User, Group or ServiceAccount in a binding. The last is named `namespace:name`."""

    kind: str
    name: str


@attrs.frozen
class Binding:
    """A RoleBinding, or a ClusterRoleBinding, which has no namespace."""

    name: str
    namespace: str | None
    role: RoleRef
    subjects: tuple[Subject, ...]
    is_built_in: bool  # Kubernetes made it.

    @classmethod
    def from_json(cls, item: Json) -> Self:
        metadata, role = item["metadata"], item["roleRef"]
        namespace = metadata.get("namespace")
        return cls(
            metadata["name"],
            namespace,
            RoleRef(role["kind"], role["name"], namespace if role["kind"] == "Role" else None),
            tuple(_subject(subject, namespace) for subject in item.get("subjects") or ()),
            is_built_in="kubernetes.io/bootstrapping" in metadata.get("labels", {}),
        )

    def names(self, service_account: str) -> bool:
        """Whether a subject is the account with this username."""
        account = Subject("ServiceAccount", service_account.split(":", 2)[2])
        return account in self.subjects or Subject("User", service_account) in self.subjects

    def names_a_group_of(self, service_account: str) -> bool:
        return any(Subject("Group", group) in self.subjects for group in groups_of(service_account))


async def list_bindings(api: Api) -> list[Binding]:
    """Of both kinds, in every namespace."""
    found: list[Binding] = []
    for kind in ("ClusterRoleBinding", "RoleBinding"):
        items = await list_all(api, rbac_resource(kind))
        with api.reading():
            found += map(Binding.from_json, items)
    return found


async def list_roles(api: Api) -> dict[RoleRef, list[Rule]]:
    """Of both kinds, in every namespace."""
    found = {}
    for kind in ("ClusterRole", "Role"):
        for item in await list_all(api, rbac_resource(kind)):
            with api.reading():
                metadata = item["metadata"]
                found[RoleRef(kind, metadata["name"], metadata.get("namespace"))] = _rules(item)
    return found


async def rules_of(api: Api, role: RoleRef) -> list[Rule]:
    """For a caller that may get roles, and not list them. A missing role has no rules."""
    item = await api.find(rbac_resource(role.kind, role.namespace).path(role.name))
    with api.reading():
        return _rules(item or {})


def _rules(role: Json) -> list[Rule]:
    return [Rule.from_json(rule) for rule in role.get("rules") or ()]


def _subject(subject: Json, binding_namespace: str | None) -> Subject:
    if subject["kind"] != "ServiceAccount":
        return Subject(subject["kind"], subject["name"])
    namespace = subject.get("namespace") or binding_namespace
    return Subject(subject["kind"], f"{namespace}:{subject['name']}")
