"""Logging a fault that may last, without flooding the log."""

import time

from signet.runtime import log

REMINDER_SECONDS = 60


class ThrottledErrorLog:
    """Logs a repeating error when it starts or changes, then once a minute, and its recovery."""

    def __init__(self, event: str, **fields: object) -> None:
        self.cause: str | None = None
        self._event = event
        self._fields = fields
        self._kind: object = None
        self._logged_at = 0.0

    def report(self, cause: object, kind: object = None, **fields: object) -> None:
        """Causes of one `kind` count as the same fault, though their words differ."""
        kind = str(cause) if kind is None else kind
        if self.is_due(kind):
            self.cause, self._kind, self._logged_at = str(cause), kind, time.monotonic()
            log.warning(self._event, **self._fields, **fields, error=self.cause)

    def is_due(self, kind: object) -> bool:
        """Whether a report of this kind would be logged now."""
        is_stale = time.monotonic() - self._logged_at > REMINDER_SECONDS
        return not self.cause or kind != self._kind or is_stale

    def clear(self) -> None:
        if self.cause is not None:
            self.cause = None
            log.info("recovered", after=self._event, **self._fields)
