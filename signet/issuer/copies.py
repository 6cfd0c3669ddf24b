"""The two kinds of object that carry a copy of the trust bundle."""

from collections.abc import Callable

import attrs

from signet.ca.history import History
from signet.errors import SignetError
from signet.kube.access import Right
from signet.kube.resources import CERTIFICATES, CONFIG_MAPS, MANAGED_BY, SIGNERS, Json, Resource
from signet.pki import pem
from signet.pki.authority import fingerprint
from signet.pki.bundle import BUNDLE_KEY

TRUST_BUNDLES = [
    Resource("clustertrustbundles", CERTIFICATES, v) for v in ("v1", "v1beta1", "v1alpha1")
]
_OWNER = "app.kubernetes.io/instance"


@attrs.frozen
class Copy:
    namespace: str | None
    version: str
    text: str
    is_ours: bool

    def is_anothers(self, history: History) -> bool:
        """Someone else's, with roots that were never ours. It is not to be overwritten."""
        if self.is_ours:
            return False
        try:
            found = set(map(fingerprint, pem.certificates(self.text.encode())))
        except SignetError:
            return bool(self.text.strip())
        return not found <= {root.fingerprint for root in history.roots}


@attrs.frozen
class CopyKind:
    resource: Resource
    kind: str
    name: str
    owner: str  # The issuer's state namespace, which tells installations apart.
    text_of: Callable[[Json], str]
    content: Callable[[str], Json]
    erased: Json = attrs.field(factory=dict)  # What a patch must take out of the way.
    further_rights: tuple[Right, ...] = ()

    @property
    def rights(self) -> list[Right]:
        verbs = ("list", "watch", "create", "patch")
        return [*(Right(verb, self.resource, self.name) for verb in verbs), *self.further_rights]

    def parse(self, item: Json) -> Copy:
        metadata = item["metadata"]
        is_ours = self._labels.items() <= metadata.get("labels", {}).items()
        return Copy(
            metadata.get("namespace"), metadata["resourceVersion"], self.text_of(item), is_ours
        )

    def manifest(self, bundle: str) -> Json:
        return {
            "apiVersion": self.resource.api_version,
            "kind": self.kind,
            "metadata": {"name": self.name, "labels": self._labels},
        } | self.content(bundle)

    @property
    def _labels(self) -> dict[str, str]:
        return {MANAGED_BY: "signet", _OWNER: self.owner}


def config_maps(name: str, owner: str) -> CopyKind:
    def text_of(item: Json) -> str:
        # What someone stored as binary is not ours to read, and counts as other roots.
        binary = item.get("binaryData", {}).get(BUNDLE_KEY, "")
        return str(item.get("data", {}).get(BUNDLE_KEY, binary))

    def content(bundle: str) -> Json:
        return {"data": {BUNDLE_KEY: bundle}}

    return CopyKind(
        CONFIG_MAPS, "ConfigMap", name, owner, text_of, content, {"binaryData": {BUNDLE_KEY: None}}
    )


def trust_bundle(resource: Resource, signer_name: str, owner: str) -> CopyKind:
    def content(bundle: str) -> Json:
        return {"spec": {"signerName": signer_name, "trustBundle": bundle}}

    return CopyKind(
        resource,
        "ClusterTrustBundle",
        f"{signer_name.replace('/', ':')}:roots",  # The API requires this prefix.
        owner,
        lambda item: str(item["spec"]["trustBundle"]),
        content,
        further_rights=(Right("attest", SIGNERS, signer_name),),
    )
