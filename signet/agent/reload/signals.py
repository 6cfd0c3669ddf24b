"""Reloads a program with a signal."""

import os
from functools import partial
from pathlib import Path
from signal import Signals

from signet.agent.reload import processes
from signet.agent.reload.pid_file import SHARE_PROCESSES, PidFile
from signet.agent.reload.processes import Process
from signet.agent.reload.target import UnavailableError
from signet.errors import printable, some
from signet.runtime import files


class SignalTarget:
    """A process that reloads on a signal, found by its pid file or by its name."""

    def __init__(self, signal: Signals, recipient: Path | str) -> None:
        self.log_fields = {"signal": signal.name, "process": str(recipient)}
        self._signal = signal
        self._find = (
            PidFile(recipient).process
            if isinstance(recipient, Path)
            else partial(_master, recipient)
        )

    async def check(self) -> None:
        self._send(0)  # Only checks the permission.

    async def reload(self) -> None:
        self._send(self._signal)

    def _send(self, signal: int) -> None:
        process = self._find()
        subject = f"process {process.pid} ({printable(os.fsdecode(process.name))})"
        # A program that is still starting has no handler yet, and the signal would end it.
        if not process.handles(self._signal):
            raise UnavailableError(
                f"{subject} does not handle {self._signal.name}, so it was not sent;"
                " check --reload-signal, or use --reload-command"
            )
        with files.explained("signal", subject, f"run the agent as its user, {process.user}"):
            os.kill(process.pid, signal)


def _master(name: str) -> Process:
    """The one process of this name that is not the child of another, this agent aside."""
    found = {p.pid: p for p in processes.named(name) if p.pid != os.getpid()}
    masters = [process for process in found.values() if process.parent not in found]
    if not masters:
        raise UnavailableError(f"no process is named {name}; start it, and {SHARE_PROCESSES}")
    if len(masters) > 1:
        pids = some([str(process.pid) for process in masters])
        raise UnavailableError(
            f"several unrelated processes are named {name} ({pids}); use --reload-pid-file"
        )
    return masters[0]
