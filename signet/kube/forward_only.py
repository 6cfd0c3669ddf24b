"""A value in a ConfigMap that only moves forward, whatever is deleted or restored."""

import math
from collections.abc import Callable
from typing import Generic, Protocol, Self, TypeVar

from signet.errors import DamagedError, about
from signet.kube.store import ConfigMapStore, Versioned
from signet.runtime import log
from signet.runtime.error_log import ThrottledErrorLog
from signet.runtime.retry import RewriteBackoff

FIRST_RESTORE_SECONDS = 1


class Mergeable(Protocol):
    """What a `ForwardOnlyStore` can hold."""

    @classmethod
    def from_json(cls, text: str) -> Self: ...
    def to_json(self) -> str: ...
    def merge(self, known: Self) -> Self:
        """This value, with whatever it has lost of one that was seen before."""

    @property
    def is_blank(self) -> bool:
        """Whether it holds nothing that could take the place of a damaged value."""


T = TypeVar("T", bound=Mergeable)


class ForwardOnlyStore(Generic[T]):
    """Remembers the newest value that this process has seen, and can write it back.

    `subject` begins its log events. A value of a newer format is neither used nor overwritten.
    """

    def __init__(
        self,
        store: ConfigMapStore,
        blank: T,
        subject: str,
        log_fields: Callable[[T], dict[str, object]] = lambda _: {},
    ) -> None:
        self.store = store
        self.value = blank  # What is stored, merged with all that was stored before.
        self._blank = blank
        self._subject = subject
        self._log_fields = log_fields
        self.found = blank  # What is stored, alone.
        self._stored: Versioned | None = None
        self._restores = RewriteBackoff(FIRST_RESTORE_SECONDS)
        self._has_caught_up = False  # Our last restore has been observed.
        self._contested = ThrottledErrorLog(f"{subject} contested")

    @property
    def is_behind(self) -> bool:
        """Whether the ConfigMap was deleted, damaged or rewound."""
        return self.found != self.value

    def observe(self, stored: Versioned | None) -> T:
        """Take in the ConfigMap as a watch or a read shows it."""
        try:
            with about(self.store):
                found = self._blank.from_json(stored.text) if stored and stored.text else None
        except DamagedError:
            if self.value.is_blank:
                raise  # To start afresh would be to forget what must never come back.
            found = None
        self._stored, self.found = stored, found or self._blank
        self.value = found.merge(self.value) if found else self.value
        self._has_caught_up |= not self.is_behind
        return self.value

    async def read(self) -> T:
        return self.observe(await self.store.read())

    async def write(self, value: T) -> None:
        """Fails with a conflict unless the ConfigMap is still as it was last observed."""
        was_behind = self.is_behind
        await self.store.write(value.to_json(), self._stored)
        if was_behind:
            log.warning(f"{self._subject} restored", **self._log_fields(value))

    async def restore(self) -> float:
        """Write back what the ConfigMap has lost. Returns the seconds until that may be tried."""
        seconds = self._restores.seconds_left
        if self.is_behind and seconds:
            # Just after the first restore, it may only be that the watch has yet to show it.
            if self._has_caught_up or seconds > FIRST_RESTORE_SECONDS:
                self._contested.report(
                    f"something keeps deleting or rewinding {self.store};"
                    " exclude it from the tools that sync or restore that namespace"
                )
            return seconds
        if self.is_behind:
            await self.write(self.value)
            self._restores.note_write()
            self._has_caught_up = False
        elif not seconds:
            self._contested.clear()
        return math.inf
