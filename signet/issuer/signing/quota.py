"""How much memory the requests that wait may take, and how namespaces share it."""

import sys
from collections import Counter

import attrs

# With the manifests' limit of 256 MiB, this leaves room to parse the largest object etcd can hold.
BACKLOG_BYTES = 80 * 2**20


class MemoryQuota:
    """A namespace may hold as much as is still free, so one alone can take half at the most."""

    def __init__(self) -> None:
        self._free = BACKLOG_BYTES
        self._held: Counter[str] = Counter()

    def has_room(self, namespace: str, size: int) -> bool:
        return self._held[namespace] + size <= self._free - size

    def charge(self, namespace: str, size: int) -> None:
        """A negative size gives memory back."""
        self._free -= size
        self._held[namespace] += size
        if not self._held[namespace]:
            del self._held[namespace]


def footprint(value: object) -> int:
    """The bytes that parsed JSON, or an attrs instance that holds some, takes in memory."""
    size = sys.getsizeof(value)
    if isinstance(value, str | bytes | int | None):
        return size
    if isinstance(value, dict):
        return size + sum(map(footprint, value)) + sum(map(footprint, value.values()))
    if isinstance(value, list | tuple):
        return size + sum(map(footprint, value))
    fields = attrs.fields(type(value)) if attrs.has(type(value)) else ()  # type: ignore[arg-type]
    return size + sum(footprint(getattr(value, field.name)) for field in fields)
