"""The API server's time, which each of its replies carries in the Date header."""

import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime


class ServerClock:
    """Tells the server's time to within a second: the last Date seen, plus the time since."""

    def __init__(self) -> None:
        self._header = ""
        self._date: datetime | None = None
        self._seen_at = 0.0

    def observe(self, header: str) -> None:
        if header != self._header:
            with suppress(ValueError, OverflowError):
                date = parsedate_to_datetime(header).replace(tzinfo=UTC)  # RFC 9110 §5.6.7
                if date.year < datetime.max.year:  # noqa: DTZ901
                    self._header, self._date, self._seen_at = header, date, time.monotonic()

    def __call__(self) -> datetime | None:
        """None before the first reply."""
        return self._date and self._date + timedelta(seconds=time.monotonic() - self._seen_at)
