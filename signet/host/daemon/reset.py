"""Resetting a host: its SVID is removed, and then its claim.

A reset is first recorded in the state directory, so after a crash the agent's next start finishes
it. In that order a host is never unclaimed while it still has a key.
"""

from pathlib import Path

from signet.agent.directory import IdentityDirectory
from signet.errors import SettingError, SignetError
from signet.host.daemon.state import StateDirectory
from signet.runtime import files
from signet.runtime.retry import Backoff, poll_until

# How long a running agent is given to reset itself.
TIMEOUT_SECONDS = 10


def finish(state: StateDirectory, output_dir: Path) -> None:
    """Carry out a recorded reset. The caller holds the state directory's lock."""
    if output_dir.is_dir():
        with files.locked(output_dir, "another agent"):
            IdentityDirectory(output_dir).wipe()
    state.forget_claim()


async def of_running_agent(state: StateDirectory) -> None:
    """Ask the agent to reset itself, and wait until it has."""

    async def is_done() -> bool | None:
        return None if state.is_reset_due() else True

    state.ask_for_reset()
    if not await poll_until(is_done, TIMEOUT_SECONDS, Backoff(first=0.02, cap=0.02)):
        raise SignetError("the agent has not reset itself yet; restart it, and it will")


def of_stopped_agent(state: StateDirectory, output_dir: Path, recorded_dir: Path | None) -> None:
    """`recorded_dir` is the output directory that claim.json names."""
    # We may be root, and the agent's user can edit claim.json. So delete only where the flag says.
    if recorded_dir and recorded_dir != output_dir.absolute():
        raise SettingError(
            f"the agent is stopped, and kept its credential in {recorded_dir};"
            " give that as --output-dir"
        )
    with state.held():
        state.ask_for_reset()
        finish(state, output_dir)
