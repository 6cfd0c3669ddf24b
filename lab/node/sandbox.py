"""Private namespaces and a cgroup, so that a kubelet can run without touching the machine."""

import ctypes
import os
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import attrs
import psutil

from lab.control_plane import NODE
from lab.processes import clean_environment, wait_until

NODE_ADDRESS = "10.244.0.1"  # Where pods reach a server that a test runs.
_NAMESPACES = ("--mount", "--net", "--pid", "--uts", "--ipc", "--cgroup")
_CLONE_NEWNET = 0x40000000


@attrs.frozen
class Sandbox:
    cgroup: Path
    init_pid: int

    def command(self, *words: object) -> list[str]:
        """A command line that runs the given one inside."""
        enter = ("nsenter", f"--target={self.init_pid}", *_NAMESPACES)
        # nsenter forks, so killing it would otherwise leave the program running.
        return _within(self.cgroup, *enter, "setpriv", "--pdeathsig=KILL", *words)

    def run(self, *words: object) -> str:
        """Run a command inside, and return what it printed."""
        done = subprocess.run(self.command(*words), capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{words}:\n{done.stdout}{done.stderr}")
        return done.stdout.strip()

    @contextmanager
    def network(self) -> Iterator[None]:
        """Move this thread, and each thread and process that it starts, onto the inner network."""
        with (
            Path("/proc/thread-self/ns/net").open() as outer,
            Path(f"/proc/{self.init_pid}/ns/net").open() as inner,
        ):
            _join_network(inner.fileno())
            try:
                yield
            finally:
                _join_network(outer.fileno())


@contextmanager
def open_sandbox() -> Iterator[Sandbox]:
    """Every process, mount and interface inside ends with the block, or with this process."""
    if os.geteuid() != 0:
        raise PermissionError("running real pods needs root")
    unshare = ("unshare", *_NAMESPACES, "--fork", "--kill-child", "--mount-proc")
    with (
        _child_cgroup() as cgroup,
        subprocess.Popen(
            _within(cgroup, *unshare, "sh", Path(__file__).with_suffix(".sh")),
            env=clean_environment() | {"NODE": NODE, "NODE_ADDRESS": NODE_ADDRESS},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as holder,
    ):
        if not holder.stdout or holder.stdout.readline() != b"ready\n":
            raise RuntimeError("could not set up the namespaces; the cause is on standard error")
        (init,) = psutil.Process(holder.pid).children()
        yield Sandbox(cgroup, init.pid)


def unified_cgroup() -> Path:
    """The cgroup of this process, in version 2 of the hierarchy."""
    mounts = psutil.disk_partitions(all=True)
    root = next(mount.mountpoint for mount in mounts if mount.fstype == "cgroup2")
    return Path(root, Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip())


@contextmanager
def _child_cgroup() -> Iterator[Path]:
    cgroup = unified_cgroup() / f"signet-{secrets.token_hex(4)}"
    cgroup.mkdir()
    try:
        yield cgroup
    finally:
        events = cgroup / "cgroup.events"
        wait_until(lambda: "populated 0" in events.read_text(), "the sandbox to empty")
        for directory, _, _ in os.walk(cgroup, topdown=False):
            Path(directory).rmdir()


def _within(cgroup: Path, *words: object) -> list[str]:
    return ["sh", "-ec", 'echo $$ >"$0"/cgroup.procs; exec "$@"', *map(str, (cgroup, *words))]


def _join_network(descriptor: int) -> None:
    # os.setns arrives with Python 3.12.
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns failed")
