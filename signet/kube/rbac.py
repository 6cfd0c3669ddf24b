"""Asking the API server who may do what."""

import attrs

from signet.kube.client import Api
from signet.kube.resources import SIGNERS, Resource

_OWN = Resource("selfsubjectaccessreviews", "authorization.k8s.io")
_OTHERS = Resource("subjectaccessreviews", "authorization.k8s.io")


@attrs.frozen
class Permission:
    """One verb on one resource, perhaps only on the object of one name."""

    verb: str
    resource: Resource
    name: str = ""
    subresource: str = ""

    def __str__(self) -> str:
        what = "/".join(filter(None, (self.resource.plural, self.subresource)))
        which = f" named {self.name}" if self.name else ""
        where = f" in {self.resource.namespace}" if self.resource.namespace else ""
        return f"{self.verb} on {what}{which}{where}"


async def is_granted(api: Api, permission: Permission, account: str | None = None) -> bool:
    """Whether we have a permission; or, given its username, whether a service account does."""
    names = [permission.name]
    if permission.resource == SIGNERS:
        names.append(f"{permission.name.partition('/')[0]}/*")  # Admission honours this form too.
    subject = {"user": account, "groups": groups_of(account)} if account else {}
    for name in names:
        attributes = {
            "verb": permission.verb,
            "group": permission.resource.group,
            "resource": permission.resource.plural,
            "subresource": permission.subresource,
            "namespace": permission.resource.namespace,
            "name": name,
        }
        question = {"resourceAttributes": attributes} | subject
        answer = await api.create((_OTHERS if account else _OWN).path(), {"spec": question})
        with api.reading():
            if answer["status"]["allowed"]:
                return True
    return False


def groups_of(service_account: str) -> list[str]:
    """The groups that come with a service account's username."""
    namespace = service_account.split(":")[2]
    return ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}"]
