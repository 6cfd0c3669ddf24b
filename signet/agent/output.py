"""A running agent's exclusive use of its identity directory.

The directory may be removed, made again and locked by another agent at any time. So every write
first checks the lock, and an agent that has lost it writes nothing until it has it back.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import trio

from signet.agent.directory import IdentityDirectory, Snapshot, has_modes
from signet.agent.settings import DEFAULT_KEY_MODE
from signet.pki.leaf import Svid
from signet.runtime import files


class Output:
    """Writes to the identity directory under its lock, and notices what others do to it."""

    def __init__(self, path: Path, key_mode: int = DEFAULT_KEY_MODE) -> None:
        self.directory = IdentityDirectory(path, key_mode)
        self.problem: str | None = None  # Set by `check`, and cleared only by an install.
        self._lock = files.DirectoryLock(path, "another agent")
        self._writing = trio.Lock()
        self._expected: Snapshot | None = None

    @contextmanager
    def held(self) -> Iterator[None]:
        self._lock.acquire()
        try:
            yield
        finally:
            self._lock.release()

    def load(self) -> Svid | None:
        """What an earlier agent installed, not yet validated."""
        self.sweep()
        before = self.directory.snapshot()
        if stored := self.directory.load():
            self._expected = before
            if not has_modes(before, self.directory.key_mode):
                self.problem = f"the key in {self.directory.path} has another mode than --key-mode"
        return stored

    def check(self) -> None:
        """Set `problem` if the directory or its files are no longer the ones that we wrote."""
        if self.is_writing:
            return
        path = self.directory.path
        if not self._lock.is_held():
            self.problem = f"{path} was removed or replaced"
        elif self._expected and self._expected != self.directory.snapshot():
            self.problem = f"the files in {path} were changed or removed"

    def lock_again(self) -> None:
        """Fails if another agent has taken the directory."""
        self._lock.acquire()

    @property
    def is_writing(self) -> bool:
        return self._writing.locked()

    async def install(self, svid: Svid) -> None:
        async with self._writing:
            self._lock.acquire()
            self._expected = await trio.to_thread.run_sync(self.directory.install, svid)
            self.problem = None

    def sweep(self) -> None:
        # An install that is under way has files that are not linked yet, and its own sweep follows.
        if self._lock.is_held() and not self.is_writing:
            self.directory.sweep()

    def note_reloaded(self, digest: str) -> None:
        if self._lock.is_held():
            self.directory.note_reloaded(digest)
