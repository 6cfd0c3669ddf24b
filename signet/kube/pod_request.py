"""A PodCertificateRequest, in any of its API versions."""

import base64
from typing import Self

import attrs

from signet.kube.objects import Condition, Metadata, conditions_of, first_of
from signet.kube.resources import CERTIFICATES, Json, Resource

# v1beta1 comes first: v1 hides the key of a request that a kubelet before 1.36 made.
POD_REQUESTS = [
    Resource("podcertificaterequests", CERTIFICATES, version)
    for version in ("v1beta1", "v1", "v1alpha1")
]
MIN_POD_LIFETIME_SECONDS = 3600
_DEFAULT_MAX_SECONDS = 86400


@attrs.frozen
class PodRequest:
    """Kubelet's request for one pod: its service account, its key and the proof of that key."""

    namespace: str
    metadata: Metadata
    signer_name: str
    service_account: str  # The API server checks this against the pod when a node asks.
    pod: str
    pod_uid: str
    max_expiration_seconds: int
    has_annotations: bool
    # From 1.36 kubelet sends an empty PKCS #10 request; before, a key and a proof.
    stub_request: bytes
    key_info: bytes
    proof: bytes

    @classmethod
    def from_json(cls, item: Json) -> Self:
        spec = item["spec"]

        def binary(field: str) -> bytes:
            return base64.b64decode(spec.get(field) or "")

        return cls(
            namespace=item["metadata"]["namespace"],
            metadata=Metadata.from_json(item["metadata"]),
            signer_name=spec["signerName"],
            service_account=spec["serviceAccountName"],
            pod=spec["podName"],
            pod_uid=spec["podUID"],
            max_expiration_seconds=spec.get("maxExpirationSeconds") or _DEFAULT_MAX_SECONDS,
            has_annotations=bool(spec.get("unverifiedUserAnnotations")),
            stub_request=binary("stubPKCS10Request"),
            key_info=binary("pkixPublicKey"),
            proof=binary("proofOfPossession"),
        )

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def shows_key(self) -> bool:
        return bool(self.stub_request or self.key_info)

    @property
    def username(self) -> str:
        return f"system:serviceaccount:{self.namespace}:{self.service_account}"


def verdict_of(item: Json) -> Condition | None:
    """The condition that answers a request. None while it is pending."""
    return first_of(conditions_of(item), "Issued", "Denied", "Failed")
