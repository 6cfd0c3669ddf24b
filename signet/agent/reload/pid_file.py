"""Finds the process that wrote a pid file, and no other that has its ID since."""

import codecs
import os
import re
from pathlib import Path

from signet.agent.reload import processes
from signet.agent.reload.processes import Process
from signet.agent.reload.target import UnavailableError

_MAX_BYTES = 4096
_ROUNDING_SECONDS = 2  # Some file systems round a file's time down.
SHARE_PROCESSES = "in a pod, set shareProcessNamespace: true"


def parse(content: bytes) -> int | None:
    """The first line; PostgreSQL writes more. Never 0 or less, which kill(2) takes for a group."""
    lines = content.removeprefix(codecs.BOM_UTF8).strip().splitlines()
    match = re.fullmatch(rb"0*([1-9][0-9]{0,8})\s*", lines[0]) if lines else None
    return int(match[1]) if match else None


class PidFile:
    """A file in which a daemon writes its process ID. It is read again at each use."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._verified: tuple[int, int] | None = None

    def process(self) -> Process:
        pid, file = self._read()
        if pid == 1:  # Most likely written in another container, and here it means init.
            raise UnavailableError(
                f"{self._path} names process 1, as any container's main program would;"
                f" {SHARE_PROCESSES}, or else use --reload-process"
            )
        process = processes.find(pid)
        if not process or pid == os.getpid():
            raise UnavailableError(
                f"{self._path} names process {pid}, which is"
                f" {'this agent' if process else 'not running'}; start the program, and"
                f" {SHARE_PROCESSES}"
            )
        # Otherwise whoever can write the file could have root's agent signal anyone.
        if file.st_uid not in (0, process.user):
            raise UnavailableError(
                f"{self._path} belongs to user {file.st_uid}, and process {pid} to user"
                f" {process.user}; the file must be root's or the program's own"
            )
        # The times are compared once for each process, since the clock may be stepped later.
        identity = (pid, process.start_ticks)
        if identity != self._verified and process.started_at() > file.st_mtime + _ROUNDING_SECONDS:
            raise UnavailableError(
                f"{self._path} is stale: process {pid} started after it was written;"
                " restart the program that writes it"
            )
        self._verified = identity
        return process

    def _read(self) -> tuple[int, os.stat_result]:
        # A link would lend the owner of another program's pid file to whoever made the link.
        if os.path.islink(self._path):  # noqa: PTH114
            raise UnavailableError(f"{self._path} is a symbolic link; give the pid file itself")
        try:
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # It may be a FIFO.
            descriptor = os.open(self._path, flags)
            try:
                content, file = os.read(descriptor, _MAX_BYTES), os.fstat(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise UnavailableError(
                f"cannot read {self._path}: {error.strerror};"
                " start the program, or check --reload-pid-file"
            ) from error
        if not (pid := parse(content)):
            raise UnavailableError(
                f"{self._path} does not begin with a process ID; check --reload-pid-file"
            )
        return pid, file
