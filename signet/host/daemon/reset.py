"""Taking a host out of service. The credential goes before the claim, however often we crash."""

import shutil
import time
from pathlib import Path

from signet.agent.directory import MODES, IdentityDirectory
from signet.errors import SettingError, SignetError
from signet.host.daemon.state import StateDirectory
from signet.runtime import files

PATIENCE_SECONDS = 10


def holds_credential(output_dir: Path) -> bool:
    """Whoever wrote it, and whether or not it is valid."""
    with files.explained("read", output_dir, "check its owner and mode"):
        return any((output_dir / name).exists() for name in MODES)


def finish(state: StateDirectory, output_dir: Path) -> None:
    """The caller holds the state directory."""
    if output_dir.is_dir():
        with files.locked(output_dir, "another agent"), files.writing(output_dir):
            # The names that start with two dots are the links and generations behind the files.
            for entry in [*(output_dir / name for name in MODES), *output_dir.glob("..*")]:
                if entry.is_dir() and not entry.is_symlink():
                    shutil.rmtree(entry)
                else:
                    entry.unlink(missing_ok=True)
            IdentityDirectory(output_dir).sweep()
            files.sync_directory(output_dir)
    state.forget_claim()


def from_outside(state: StateDirectory, output_dir: Path, recorded_dir: Path | None) -> None:
    """Have the running agent do it, or else do it here."""
    if state.is_held():
        state.ask_for_reset()
        give_up = time.monotonic() + PATIENCE_SECONDS
        while state.is_reset_due():
            if time.monotonic() > give_up:
                raise SignetError("the agent has not reset itself yet; restart it, and it will")
            time.sleep(0.02)
        return
    # We may be root, and the record is the agent's: only the operator says where to delete.
    if recorded_dir and recorded_dir != output_dir.absolute():
        raise SettingError(
            f"the agent is stopped, and kept its credential in {recorded_dir};"
            " give that as --output-dir"
        )
    with state.held():
        state.ask_for_reset()
        finish(state, output_dir)
