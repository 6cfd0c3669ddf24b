"""`signet host status` and `reset`, for this machine or for one that is reached over TLS."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Self

import attrs

from signet.errors import SettingError, SignetError
from signet.host.daemon import reset, status
from signet.host.daemon.state import Claimed, StateDirectory
from signet.host.operator import tokens
from signet.host.operator.client import Endpoint, HostClient
from signet.host.protocol import RESET, STATUS, Status, enrollment_id
from signet.host.spec import host_name
from signet.runtime import files


@attrs.frozen
class ResetPlan:
    """A reset that the operator has yet to confirm, and the enrolment that it would end."""

    run: Callable[[], Awaitable[object]]
    name: str | None = None  # None: the host is unclaimed, or its claim is damaged.
    id: str | None = None

    @property
    def revoke_command(self) -> str | None:
        return tokens.revoke_command(self.name, self.id) if self.name and self.id else None


@attrs.frozen
class LocalHost:
    """This machine, seen through its directories. Its agent may be running or stopped."""

    state: StateDirectory
    output_dir: Path

    async def status(self) -> Status:
        return status.of_host(self.state, self.output_dir)

    async def plan_reset(self) -> ResetPlan:
        self.state.is_held()  # Fails before the question, if this is the wrong directory or user.
        claimed = None
        with suppress(SignetError):  # A reset is the remedy for a damaged claim too.
            claimed = self.state.claimed()
        run = partial(self._reset, claimed)
        if not claimed:
            return ResetPlan(run)
        return ResetPlan(run, claimed.claim.assignment.name, claimed.claim.id)

    async def _reset(self, claimed: Claimed | None) -> None:
        if self.state.is_held():
            await reset.of_running_agent(self.state)
        else:
            recorded_dir = Path(claimed.output_dir) if claimed else None
            reset.of_stopped_agent(self.state, self.output_dir, recorded_dir)


@attrs.frozen
class RemoteHost:
    """A host that was enrolled with --operator-ca, seen through its port."""

    client: HostClient

    @classmethod
    def at(
        cls,
        address: Endpoint,
        certificate: Path | None,
        key: Path | None,
        fingerprint: str | None,
        enrolled: Callable[[], list[tokens.HostToken]],
    ) -> Self:
        """Its key must have `fingerprint`, or without one, be that of any enrolled host."""
        if not certificate:
            raise SettingError(
                "--address needs --operator-certificate, from the host's operator CA"
            )
        identity = b"\n".join(files.read(path) for path in (key, certificate) if path)
        trusted = [fingerprint] if fingerprint else [host.fingerprint for host in enrolled()]
        return cls(HostClient(address, trusted, identity))

    async def status(self) -> Status:
        return await self.client.ask("GET", STATUS, None, Status)

    async def plan_reset(self) -> ResetPlan:
        found = await self.status()
        # The host chose these, and they go into a command that the operator will paste.
        name, old_id = host_name(found.name or ""), enrollment_id(found.id or "")
        return ResetPlan(partial(self.client.call, "POST", RESET), name, old_id)
