"""What a host is told locally, and how that combines with what a claim says."""

from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import attrs

from signet.agent.schedule import lead_time
from signet.agent.settings import Settings
from signet.errors import SettingError
from signet.host.daemon.state import StateDirectory
from signet.host.protocol import ID_LABEL, Claim
from signet.host.spec import HostSpec
from signet.runtime.address import Address


@attrs.frozen(kw_only=True)
class HostSettings:
    mode: str  # code, open or off
    address: Address
    state: StateDirectory
    output_dir: Path
    health_address: Address | None = None
    # Both by the keys of host.toml: what was set on the host, and what serves if nobody says.
    pinned: dict[str, Any]
    defaults: dict[str, Any]
    lead: timedelta | None = None
    # `Settings`, with all that no claim can touch already filled in.
    local: Callable[..., Settings]

    def accept(self, asked: HostSpec) -> HostSpec:
        """The assignment as this host would carry it out. It may contradict no local setting."""
        for key, own in self.pinned.items():
            if getattr(asked, key) not in (None, own):
                raise SettingError(
                    f"the host's own {key} is {own}, which no claim can override;"
                    " change it there, or in host.toml"
                )
        assignment = self._completed(asked)
        self._timing(assignment)
        return assignment

    def for_agent(self, claim: Claim) -> Settings:
        """The signer and the interval may have been set locally since the claim."""
        assignment = self._completed(claim.assignment)
        if assignment.identity != claim.assignment.identity:
            raise SettingError(
                f"this host was claimed as {claim.assignment.identity}, but its settings say"
                f" {assignment.identity}; remove them, or run `signet host reset`"
            )
        return self.local(
            identity=assignment.identity,
            signer_name=assignment.signer_name,
            bundle_file=self.state.bundle_file,
            labels={ID_LABEL: claim.id},
            **self._timing(assignment),
        )

    def _completed(self, asked: HostSpec) -> HostSpec:
        unsaid = {key: value for key, value in self.defaults.items() if not getattr(asked, key)}
        return attrs.evolve(asked, **unsaid | self.pinned)

    def _timing(self, assignment: HostSpec) -> dict[str, timedelta]:
        lifetime = timedelta(seconds=assignment.expiration_seconds or 0)
        return {"lifetime": lifetime, "lead": lead_time(lifetime, self.lead)}
