"""Where objects live in the API."""

from typing import Any
from urllib.parse import quote

import attrs

Json = dict[str, Any]
CERTIFICATES = "certificates.k8s.io"
RBAC = "rbac.authorization.k8s.io"
MANAGED_BY = "app.kubernetes.io/managed-by"


@attrs.frozen
class Resource:
    """A kind of object in one API version, from which URL paths are built."""

    plural: str
    group: str = ""
    version: str = "v1"
    namespace: str | None = None  # None: cluster-scoped, or in all namespaces.

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    def within(self, namespace: str | None) -> "Resource":
        return Resource(self.plural, self.group, self.version, namespace)

    def path(self, name: str | None = None, subresource: str | None = None) -> str:
        scope = ("namespaces", self.namespace) if self.namespace else ()
        # A CSR's name may hold nearly anything, `?` and newlines included.
        parts = (quote(part, safe="") for part in (*scope, self.plural, name, subresource) if part)
        return "/".join(("/apis" if self.group else "/api", self.api_version, *parts))


CONFIG_MAPS = Resource("configmaps")
NAMESPACES = Resource("namespaces")
SIGNING_REQUESTS = Resource("certificatesigningrequests", CERTIFICATES)
SIGNERS = Resource("signers", CERTIFICATES)  # Exists only in RBAC rules.
