"""What `signet host status` and the host's console show."""

import socket
from contextlib import suppress
from pathlib import Path

from signet.agent.directory import CERTIFICATE, IdentityDirectory
from signet.errors import SignetError
from signet.host.code import fingerprint_of
from signet.host.daemon.state import Claimed, Pairing, StateDirectory
from signet.host.protocol import Status
from signet.pki import pem
from signet.runtime import clock, files
from signet.runtime.address import Address

# Reserved for documentation (RFC 5737, RFC 3849), so only the default route leads there.
FAR_AWAY = {4: "192.0.2.1", 6: "2001:db8::1"}


def why_not_enrollable(output_dir: Path) -> str:
    return f"{output_dir} holds a credential, so every claim is refused; run `signet host reset`"


def of_host(state: StateDirectory, output_dir: Path) -> Status:
    is_running = state.is_held()
    if claimed := state.claimed():
        return of_claimed(claimed, is_running, state.problem() if is_running else None)
    if is_running and (pairing := state.pairing()):
        return Status(state="enrollable", is_running=True, enroll_command=enroll_command(pairing))
    has_credential = IdentityDirectory(output_dir).holds_credential()
    problem = why_not_enrollable(output_dir) if has_credential else None
    return Status(state="unclaimed", is_running=is_running, problem=problem)


def of_claimed(claimed: Claimed, is_running: bool = True, problem: str | None = None) -> Status:
    claim, expires = claimed.claim, None
    fault: str | None = "no certificate; see the agent's log"
    with suppress(SignetError):
        leaf = pem.certificates(files.read(Path(claimed.output_dir, CERTIFICATE)))[0]
        expires = clock.timestamp(leaf.not_valid_after_utc)
        has_expired = leaf.not_valid_after_utc < clock.now()
        fault = "the certificate has expired; see the agent's log" if has_expired else None
    return Status(
        state="claimed",
        is_running=is_running,
        name=claim.assignment.name,
        id=claim.id,
        identity=str(claim.assignment.identity),
        server=claim.assignment.server,
        fingerprint=fingerprint_of(claimed.key.public_key()),
        claimed_at=claimed.at,
        claimed_openly=claimed.openly,
        has_operator_ca=bool(claim.operator_ca),
        certificate_expires=expires,
        problem=problem or fault,
    )


def enroll_command(pairing: Pairing) -> str:
    proof = f"--code {pairing.code}" if pairing.code else "--insecure"
    return f"signet enroll {_reachable(Address.parse(pairing.address))} {proof} --config host.toml"


def _reachable(bound: Address) -> str:
    """The address to give an operator. For a wildcard, that of the default route's interface."""
    if not bound.ip.is_unspecified:
        return str(bound)
    for version in sorted(FAR_AWAY, key=lambda version: version != bound.ip.version):
        family = socket.AF_INET if version == 4 else socket.AF_INET6
        with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as route:
            route.connect((FAR_AWAY[version], bound.port))  # UDP: this sends nothing.
            return str(Address.parse(f"[{route.getsockname()[0]}]:{bound.port}"))
    return f"{socket.gethostname()}:{bound.port}"
