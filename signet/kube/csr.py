"""A CertificateSigningRequest, as the API server reports it."""

import base64
from typing import Self

import attrs

from signet.errors import printable
from signet.kube.resources import Json, metadata_of

_POD_NAME = "authentication.kubernetes.io/pod-name"


@attrs.frozen
class SigningRequest:
    metadata: Json
    signer_name: str
    username: str  # Recorded by the API server; the requester cannot choose it.
    pod: str | None
    usages: tuple[str, ...]
    expiration_seconds: int | None
    request: bytes
    conditions: tuple[Json, ...] = ()
    certificate: bytes = b""

    @classmethod
    def from_json(cls, item: Json) -> Self:
        spec, status = item["spec"], item.get("status", {})
        return cls(
            metadata=metadata_of(item),
            signer_name=spec["signerName"],
            username=spec.get("username", ""),
            pod=next(iter(spec.get("extra", {}).get(_POD_NAME) or ()), None),
            usages=tuple(spec.get("usages", ())),
            expiration_seconds=spec.get("expirationSeconds"),
            request=base64.b64decode(spec["request"]),
            conditions=tuple(status.get("conditions", ())),
            certificate=base64.b64decode(status.get("certificate", "")),
        )

    @property
    def name(self) -> str:
        return str(self.metadata["name"])

    def condition(self, *types: str) -> Json | None:
        return next((found for found in self.conditions if found["type"] in types), None)

    @property
    def refusal(self) -> Json | None:
        return self.condition("Denied", "Failed")

    def why_refused(self) -> str | None:
        if not (refusal := self.refusal):
            return None
        reason, message = refusal.get("reason", "no reason"), refusal.get("message", "")
        return printable(f"{refusal['type']} ({reason}): {message.removeprefix(f'{reason}: ')}")
