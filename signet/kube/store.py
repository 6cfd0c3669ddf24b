"""One text in a ConfigMap, shared by replicas that have no leader."""

from collections.abc import Callable

import attrs

from signet.kube.client import Api
from signet.kube.informer import Informer
from signet.kube.rbac import Permission
from signet.kube.resources import CONFIG_MAPS, MANAGED_BY, Json


@attrs.frozen
class Versioned:
    """A stored text, and the resourceVersion that a write to replace it must name."""

    text: str
    version: str


@attrs.frozen
class ConfigMapStore:
    """Reads one key of one ConfigMap, and writes it conditionally."""

    api: Api
    namespace: str
    name: str
    key: str

    def __str__(self) -> str:
        return f"ConfigMap {self.namespace}/{self.name}"

    @property
    def permissions(self) -> list[Permission]:
        maps = CONFIG_MAPS.within(self.namespace)
        return [
            Permission(verb, maps, self.name)
            for verb in ("get", "list", "watch", "create", "patch")
        ]

    def informer(self, on_change: Callable[[], None]) -> Informer[Versioned]:
        """Its one item, if the ConfigMap exists, may lag behind `read`."""
        maps, selector = CONFIG_MAPS.within(self.namespace), f"metadata.name={self.name}"
        return Informer(self.api, maps, selector, self.parse, lambda _: on_change(), on_change)

    async def read(self) -> Versioned | None:
        """What stands now: unlike a watch, this cannot lag."""
        item = await self.api.find(self._path)
        with self.api.reading():
            return None if item is None else self.parse(item)

    async def write(self, text: str, replacing: Versioned | None) -> None:
        """Fails with a conflict unless the ConfigMap is still as it was read."""
        content: Json = {"metadata": {"labels": {MANAGED_BY: "signet"}}, "data": {self.key: text}}
        if replacing:
            # A key cannot be in both maps.
            content["binaryData"] = {self.key: None}
            await self.api.patch(self._path, replacing.version, content)
        else:
            content["metadata"]["name"] = self.name
            await self.api.create_named(
                self._path, {"apiVersion": "v1", "kind": "ConfigMap"} | content
            )

    def parse(self, item: Json) -> Versioned:
        return Versioned(
            item.get("data", {}).get(self.key, ""), item["metadata"]["resourceVersion"]
        )

    @property
    def _path(self) -> str:
        return CONFIG_MAPS.within(self.namespace).path(self.name)
