"""Failures that an operator can mend. Any other exception is a bug, and ends the process."""

from collections.abc import Iterator
from contextlib import contextmanager


class SignetError(Exception):
    """Its text is one line: the cause, then the remedy. It never holds a key or a token."""

    exit_status = 1
    retry_after = 0.0  # Seconds that the other side has asked us to wait.
    is_conflict = False  # Another writer came first, which is normal between replicas.


class SettingError(SignetError):
    """A flag or variable is missing or wrong."""

    exit_status = 2


class DamagedError(SignetError):
    """Stored state cannot be read, and no newer Signet wrote it."""


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Put the name of a file or object in front of any error raised inside."""
    try:
        yield
    except SignetError as error:
        error.args = (f"{subject}: {error}",)
        raise


def printable(text: str, limit: int = 600) -> str:
    """Someone else's text, made short, and safe for a terminal or a one-line message."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[: limit + 1])
    return shown if len(shown) <= limit else shown[:limit] + "..."


def some(names: list[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(sorted(names)[:most]) + more
