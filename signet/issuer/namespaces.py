"""Which namespaces should hold a copy of the trust bundle."""

from collections.abc import Callable, Iterable

from signet.issuer.duty import Duty
from signet.kube.api import Api
from signet.kube.resources import NAMESPACES, Json
from signet.kube.watch import Watch
from signet.policy.allowlist import Allowlist
from signet.runtime.changes import Cell


class Namespaces(Duty):
    def __init__(self, api: Api, home: str, allowlist: Cell[Allowlist | None]) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._home = home
        self._allowlist = allowlist
        self._watch = Watch(api, NAMESPACES, "", active_name, self._changed, self._changed)
        allowlist.follow(self._changed)

    def wanted(self) -> set[str | None]:
        return wanted_among(self._watch.items.values(), self._home, self._allowlist.value)

    async def run(self) -> None:
        await self._watch.run()

    def _changed(self, *_: object) -> None:
        self.on_change()


def wanted_among(
    existing: Iterable[str | None], home: str, allowlist: Allowlist | None
) -> set[str | None]:
    """The issuer's own, and each that exists and has an allowed account."""
    return {home, *(allowlist.namespaces.intersection(existing) if allowlist else ())}


def active_name(namespace: Json) -> str | None:
    """Nothing can be created in a namespace that is being deleted."""
    metadata = namespace["metadata"]
    return None if "deletionTimestamp" in metadata else metadata["name"]
