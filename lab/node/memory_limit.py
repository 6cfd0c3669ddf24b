"""A memory cgroup for one process. The sandbox's containerd enforces no limit of its own."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import attrs
import psutil

from lab import usage
from lab.node.sandbox import unified_cgroup


@attrs.frozen
class MemoryLimit:
    cgroup: Path
    limit_bytes: int

    def confine(self, pid: int) -> None:
        """What the process holds already stays charged elsewhere, so it comes off the limit."""
        (self.cgroup / "cgroup.procs").write_text(str(pid))
        left = self.limit_bytes - int(usage.status_mib(pid, "RssAnon") * usage.MIB)
        self._file("memory.limit_in_bytes", "memory.max").write_text(str(left))
        with suppress(FileNotFoundError):  # The kernel may have no swap.
            self._file("memory.swappiness", "memory.swap.max").write_text("0")

    def oom_kills(self) -> int:
        events = self._file("memory.oom_control", "memory.events").read_text()
        return int(re.findall(r"^oom_kill (\d+)", events, re.MULTILINE)[0])

    def _file(self, *in_each_version: str) -> Path:
        for name in in_each_version:
            if (self.cgroup / name).exists():
                return self.cgroup / name
        raise FileNotFoundError(f"{self.cgroup} has none of {in_each_version}")


@contextmanager
def memory_limit(limit_bytes: int) -> Iterator[MemoryLimit]:
    """A process that outlasts the block is moved back to the cgroup of this one."""
    own, parent = _own_cgroup_and_parent()
    cgroup = parent / f"signet-{secrets.token_hex(4)}"
    cgroup.mkdir()
    try:
        yield MemoryLimit(cgroup, limit_bytes)
    finally:
        for pid in (cgroup / "cgroup.procs").read_text().split():
            with suppress(ProcessLookupError):
                (own / "cgroup.procs").write_text(pid)
        cgroup.rmdir()


def _own_cgroup_and_parent() -> tuple[Path, Path]:
    """The second is the nearest whose children can have a memory limit."""
    mounts, ours = psutil.disk_partitions(all=True), Path("/proc/self/cgroup").read_text()
    if version_1 := re.search(r":memory:/(.*)", ours):
        root = next(m for m in mounts if m.fstype == "cgroup" and "memory" in m.opts.split(","))
        return (own := Path(root.mountpoint, version_1[1])), own
    own = unified_cgroup()
    for parent in (own, *own.parents):
        controllers = parent / "cgroup.subtree_control"
        if controllers.exists() and "memory" in controllers.read_text().split():
            return own, parent
    raise RuntimeError("no cgroup here has the memory controller")
