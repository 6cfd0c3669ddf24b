"""The shape of each of the issuer's tasks."""

from collections.abc import Iterable

from prometheus_client.core import Metric

from signet.kube.store import ConfigMapStore
from signet.policy.allowlist import Allowlist
from signet.runtime.changes import Observable


class Runnable:
    """The issuer runs all its duties side by side, and is ready when none has a problem."""

    async def run(self) -> None:
        pass

    def problem(self) -> str | None:
        return None

    def metrics(self) -> Iterable[Metric]:
        return ()


class AllowlistSource(Runnable):
    """Keeps the allowlist current. While there is none, requests stay pending."""

    def __init__(self, allowlist: Allowlist | None, record: ConfigMapStore | None = None) -> None:
        self.record = record
        self.current = Observable(allowlist)
