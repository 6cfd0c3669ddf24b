"""The directory in TMPDIR that holds the clone and the files that git and ssh read."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from signet.runtime import files

_PREFIX = "signet-clone-"


class WorkingDirectory:
    """A private temporary directory, replaced if it is removed, and locked while it is in use.

    The lock ends with the process, so the next one can tell what a killed process left behind.
    """

    def __init__(self, parent: Path) -> None:
        self._parent = parent
        self._current: tuple[Path, files.DirectoryLock] | None = None

    def path(self) -> Path:
        """A replacement gets a new name, since another user may have taken the old one."""
        if self._current:
            path, lock = self._current
            if lock.is_held():
                return path
            lock.release()
        with files.explained("write to", self._parent, "set TMPDIR to a writable directory"):
            self._remove_abandoned()
            path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=self._parent))
        lock = files.DirectoryLock(path, "another process", 0o700)
        lock.acquire()
        self._current = (path, lock)
        return path

    def remove(self) -> None:
        if self._current:
            (path, lock), self._current = self._current, None
            shutil.rmtree(path, ignore_errors=True)
            lock.release()

    def _remove_abandoned(self) -> None:
        for path in self._parent.glob(f"{_PREFIX}????????"):
            with suppress(OSError):
                # An empty one may have just been made by a process that is about to lock it.
                is_used = path.lstat().st_uid == os.geteuid() and any(path.iterdir())
                if is_used and not files.is_locked(path):
                    shutil.rmtree(path)  # This follows no symlink.
