"""What an agent is told."""

from datetime import timedelta
from pathlib import Path

import attrs

from signet.pki.names import SpiffeId
from signet.runtime.address import Address


@attrs.frozen(kw_only=True)
class CsrSpec:
    """What to ask for, and how long to wait for it."""

    identity: SpiffeId
    signer_name: str
    lifetime: timedelta
    timeout_seconds: float = 30
    poll_seconds: float = 0.25
    labels: dict[str, str] = attrs.field(factory=dict)  # For each CSR.


@attrs.frozen(kw_only=True)
class Settings(CsrSpec):
    """An order, and what the agent does with each credential."""

    lead: timedelta  # How long before notAfter to renew.
    bundle_file: Path
    output_dir: Path
    reload_address: Address | None = None
    reload_token_file: Path | None = None
    health_address: Address | None = None
    metrics_address: Address | None = None
