"""When to renew, and when to poll. Pure arithmetic."""

from datetime import datetime, timedelta

from signet.errors import SettingError
from signet.pki.authority import BACKDATE
from signet.runtime.retry import OUTAGE_CAP_SECONDS

DEFAULT_LIFETIME = timedelta(days=1)
MIN_GAP = timedelta(seconds=1)
# About how long an idle issuer takes over its two writes.
FIRST_POLL_SECONDS = 0.004


def lead_time(lifetime: timedelta, given: timedelta | None) -> timedelta:
    usable = lifetime - BACKDATE
    if given is None:
        return lifetime / 2 if lifetime == DEFAULT_LIFETIME else usable / 2
    if given >= usable:
        raise SettingError(
            f"renewing {given.total_seconds():.0f} s ahead leaves no time between renewals, since"
            f" the backdate uses 300 s of the {lifetime.total_seconds():.0f} s interval; set"
            f" --renew-before-seconds below {usable.total_seconds():.0f}, or leave it out"
        )
    return given


def renewal_time(start: datetime, end: datetime, lead: timedelta, jitter: float) -> datetime:
    """Up to a tenth of the wait early, and never late. `jitter` is from 0 to 1."""
    latest = end - lead
    return latest - (latest - start - BACKDATE) * jitter / 10


def rest_after_renewal(start: datetime, end: datetime, lead: timedelta, now: datetime) -> timedelta:
    """The least time until the next one. A fast clock can make each new leaf due at once."""
    if now < end - lead:
        return MIN_GAP
    return max(MIN_GAP, min(end - lead - start - BACKDATE, end - now) / 2)


def poll_gap(waited: float, longest: float, timeout: float) -> float:
    """Quick at first; slower than `longest` only once a request is overdue."""
    cap = longest if waited < timeout else max(longest, OUTAGE_CAP_SECONDS)
    return min(max(FIRST_POLL_SECONDS, waited / 4), cap)
