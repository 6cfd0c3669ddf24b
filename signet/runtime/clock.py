"""Wall-clock time, for validity. Waiting uses trio's clock instead."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

Clock = Callable[[], datetime]


class TimeRange(NamedTuple):
    """The current time as a range, between what two clocks say."""

    earliest: datetime
    latest: datetime


def now() -> datetime:
    return datetime.now(UTC)


def timestamp(moment: datetime, precision: str = "seconds") -> str:
    """RFC 3339, as Kubernetes writes it."""
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")


def preferring(server: Callable[[], datetime | None]) -> Clock:
    """The API server's time, or our own until it has told its time."""
    return lambda: server() or now()
