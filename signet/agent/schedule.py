"""When to renew, and when to poll. Pure arithmetic."""

from datetime import datetime, timedelta

from signet.errors import SettingError
from signet.pki.authority import BACKDATE
from signet.runtime.retry import OUTAGE_CAP_SECONDS

DEFAULT_LIFETIME = timedelta(days=1)
MIN_GAP = timedelta(seconds=1)
# About how long an idle issuer takes over its two writes.
FIRST_POLL_SECONDS = 0.004


def renew_before_for(lifetime: timedelta, given: timedelta | None) -> timedelta:
    """How long before expiry to renew: --renew-before-seconds, or its default."""
    usable = lifetime - BACKDATE
    if given is None:
        return lifetime / 2 if lifetime == DEFAULT_LIFETIME else usable / 2
    if given >= usable:
        raise SettingError(
            f"renewing {given.total_seconds():.0f} s ahead leaves no time between renewals, since"
            f" the backdate uses 300 s of the {lifetime.total_seconds():.0f} s lifetime; set"
            f" --renew-before-seconds below {usable.total_seconds():.0f}, or leave it out"
        )
    return given


def renewal_time(
    start: datetime, end: datetime, renew_before: timedelta, jitter: float
) -> datetime:
    """Up to a tenth of the wait early, and never late. `jitter` is from 0 to 1."""
    latest = end - renew_before
    return latest - (latest - start - BACKDATE) * jitter / 10


def min_gap_after_renewal(
    start: datetime, end: datetime, renew_before: timedelta, now: datetime
) -> timedelta:
    """The least wait until the next renewal. With a fast clock, each new leaf is due at once."""
    if now < end - renew_before:
        return MIN_GAP
    return max(MIN_GAP, min(end - renew_before - start - BACKDATE, end - now) / 2)


def poll_gap(waited: float, longest: float, timeout: float) -> float:
    """Seconds until the next poll of a CSR: short at first, and over `longest` only if overdue."""
    cap = longest if waited < timeout else max(longest, OUTAGE_CAP_SECONDS)
    return min(max(FIRST_POLL_SECONDS, waited / 4), cap)
