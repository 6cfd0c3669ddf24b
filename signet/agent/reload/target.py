"""What each kind of reload target provides."""

from typing import Protocol

from signet.errors import SignetError


class UnavailableError(SignetError):
    """The target fails as a program does that has not started yet."""


class Target(Protocol):
    """The program that uses the agent's files, and the way to make it read them again."""

    @property
    def log_fields(self) -> dict[str, str]:
        """Names the target in the log."""

    async def check(self) -> None:
        """Fail if a reload could not be delivered now. It sends none."""

    async def reload(self) -> None: ...
