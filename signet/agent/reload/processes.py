"""Other processes, as Linux shows them in /proc. See proc(5)."""

import os
import time
from pathlib import Path

import attrs

from signet.errors import SignetError

PROC = Path("/proc")
NAME_BYTES = 15  # The kernel keeps this much of a program's name.


@attrs.frozen
class Process:
    """A running process, at the moment when it was looked up."""

    pid: int
    parent: int
    name: bytes
    user: int
    start_ticks: int  # Since boot. With the ID, it tells this process from any other.
    handled: int  # A bit for each signal that it catches, or blocks in order to wait for it.

    def handles(self, signal: int) -> bool:
        return bool(self.handled >> (signal - 1) & 1)

    def started_at(self) -> float:
        """By the wall clock as it is set now."""
        booted_at = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        return booted_at + self.start_ticks / os.sysconf("SC_CLK_TCK")


def find(pid: int) -> Process | None:
    """None if it has ended or is hidden from us, or if the ID is a thread's."""
    _require_proc()
    try:
        stat, status = ((PROC / str(pid) / name).read_bytes() for name in ("stat", "status"))
    except OSError:
        return None
    name, _, rest = stat.partition(b"(")[2].rpartition(b")")  # A name may hold any byte.
    state, parent, *numbers = rest.split()
    fields = dict(line.partition(b":")[::2] for line in status.split(b"\n"))
    if state in (b"Z", b"X") or int(fields[b"Tgid"]) != pid:
        return None
    return Process(
        pid=pid,
        parent=int(parent),
        name=name,
        user=int(fields[b"Uid"].split()[0]),
        start_ticks=int(numbers[17]),
        handled=int(fields[b"SigCgt"], 16) | int(fields[b"SigBlk"], 16),
    )


def named(name: str) -> list[Process]:
    _require_proc()
    found = (find(int(entry.name)) for entry in PROC.iterdir() if entry.name.isdecimal())
    return [p for p in found if p and p.name == os.fsencode(name)[:NAME_BYTES]]


def _require_proc() -> None:
    if not (PROC / "self").exists():
        raise SignetError(f"--reload-signal needs Linux's {PROC}; use --reload-command")
