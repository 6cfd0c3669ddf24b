"""The parts that CSRs and pod certificate requests share: metadata and conditions."""

from collections.abc import Iterable
from typing import Self

import attrs

from signet.kube.resources import Json

_ERASED_IF_ABSENT = ("generateName", "labels", "annotations", "finalizers", "ownerReferences")


@attrs.frozen
class Metadata:
    """An object's name and version, and the fields that a write must send back to keep them."""

    name: str
    resource_version: str
    creation_timestamp: str = ""
    _preserved: Json = attrs.field(factory=dict)

    @classmethod
    def from_json(cls, metadata: Json) -> Self:
        return cls(
            str(metadata["name"]),
            metadata["resourceVersion"],
            metadata.get("creationTimestamp", ""),
            {key: metadata[key] for key in _ERASED_IF_ABSENT if key in metadata},
        )

    def to_json(self) -> Json:
        """The version makes the write conditional."""
        return {"name": self.name, "resourceVersion": self.resource_version} | self._preserved


@attrs.frozen
class Condition:
    """One entry of `status.conditions`. A write sends it back whole, with any unknown fields."""

    _fields: Json

    @property
    def type(self) -> str:
        return str(self._fields["type"])

    @property
    def reason(self) -> str:
        return str(self._fields.get("reason", "no reason"))

    @property
    def message(self) -> str:
        return str(self._fields.get("message", ""))

    def to_json(self) -> Json:
        return self._fields


def conditions_of(item: Json) -> tuple[Condition, ...]:
    return tuple(map(Condition, item.get("status", {}).get("conditions") or ()))


def first_of(conditions: Iterable[Condition], *types: str) -> Condition | None:
    return next((condition for condition in conditions if condition.type in types), None)
