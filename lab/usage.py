"""What a running process uses."""

import re
import sys
import time
from pathlib import Path

import psutil

from lab.processes import Process

MIB = 2**20


def cpu_seconds(process: Process) -> float:
    pid = process.popen.pid
    if sys.platform == "linux":
        # The clock of clock_getcpuclockid(3). psutil counts in ticks, too coarse for an idler.
        return time.clock_gettime(~pid << 3 | 2)
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def memory_mib(process: Process) -> float:
    return psutil.Process(process.popen.pid).memory_info().rss / MIB


def peak_memory_mib(process: Process) -> float:
    """Only Linux keeps the peak. Elsewhere this is the present figure."""
    if sys.platform == "linux":
        return status_mib(process.popen.pid, "VmHWM")
    return memory_mib(process)


def status_mib(pid: int, field: str) -> float:
    """One of the sizes in proc_pid_status(5)."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) / 1024


def descriptors(process: Process) -> int:
    return psutil.Process(process.popen.pid).num_fds()
