"""Bounded reads, locks, and writes that have their final mode and survive a crash."""

import fcntl
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Generic, TypeVar

from signet.errors import SettingError, SignetError, about

T = TypeVar("T")

MAX_FILE_BYTES = 4 * 2**20


@contextmanager
def explained(action: str, path: Path | str, remedy: str) -> Iterator[None]:
    """Turn the operating system's refusal into an operator's message."""
    try:
        yield
    except OSError as error:
        raise SignetError(f"cannot {action} {path}: {error.strerror}; {remedy}") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    with explained("write", path, "check its owner and mode, and that the disk has room"):
        yield


def read(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    with explained("read", path, "check the path and its permissions"), path.open("rb") as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise SignetError(f"{path} is larger than {limit // 1024} KiB; is it the right file?")
    return content


def parse(path: Path, parser: Callable[[bytes], T]) -> T:
    content = read(path)
    with about(path):
        return parser(content)


class ChangeDetector(Generic[T]):
    """Tells when a polled file differs from the last content that was accepted."""

    def __init__(self, read: Callable[[], T]) -> None:
        self._read = read
        self._good: T | None = None

    @contextmanager
    def changed(self) -> Iterator[T | None]:
        """Gives new content, or None. It counts as good only if the block does not raise."""
        content = self._read()
        yield None if content == self._good else content
        self._good = content


def path_from(text: str) -> Path:
    """Refuse a file's content given in place of its path: it may be a key, and errors quote it."""
    if not text.isprintable() or re.search(r"^\{|-----BEGIN|[\w+=]{100}", text):
        raise SettingError("give the path of a file, not its content")
    return Path(text)


def create(path: Path, content: bytes, mode: int) -> None:
    """Write a new file through to the disk, with exactly this mode whatever the umask."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with os.fdopen(descriptor, "wb") as file:
        if mode & 0o040:
            share_group(path)
        os.fchmod(descriptor, mode)
        file.write(content)
        file.flush()
        os.fsync(descriptor)


def share_group(path: Path) -> None:
    """Give a file its directory's group, as a volume's readers expect, if we belong to it."""
    with suppress(OSError):
        os.chown(path, -1, path.parent.stat().st_gid)


def replace(path: Path, content: bytes, mode: int) -> None:
    """Put a file in place in one durable step. The caller holds the directory's lock."""
    staged = path.with_name(f".{path.name}.new")
    with writing(path):
        staged.unlink(missing_ok=True)
        try:
            create(staged, content, mode)
            staged.replace(path)
        finally:
            staged.unlink(missing_ok=True)
        sync_directory(path.parent)


def make_directory(path: Path, mode: int = 0o755) -> None:
    """Create what is missing of a path. An existing directory keeps its mode."""
    if not path.is_dir():
        make_directory(path.parent)
        if os.path.lexists(path) and not path.is_dir():
            raise SignetError(f"{path} is not a directory; choose another path")
        path.mkdir(mode, exist_ok=True)  # Another process may be making the same parents.
        share_group(path)
        path.chmod(mode)
        sync_directory(path.parent)


def sync_directory(path: Path) -> None:
    with _opened(path) as descriptor:
        os.fsync(descriptor)


class DirectoryLock:
    """Keeps other Signet processes out of a directory, which is created if need be.

    The lock is on the inode. If the directory is removed or replaced, it must be taken again.
    """

    def __init__(self, directory: Path, rival: str, mode: int = 0o755) -> None:
        self._directory = directory
        self._rival = rival
        self._mode = mode
        self._open = ExitStack()
        self._inode: os.stat_result | None = None

    def is_held(self) -> bool:
        """Whether the path still leads to the directory that was locked."""
        try:
            return self._inode is not None and os.path.samestat(self._inode, self._directory.stat())
        except OSError:
            return False

    def acquire(self) -> None:
        if self.is_held():
            return
        self.release()
        with writing(self._directory), ExitStack() as attempt:
            make_directory(self._directory, self._mode)
            descriptor = attempt.enter_context(_opened(self._directory))
            if not _lock(descriptor, fcntl.LOCK_EX):
                raise SignetError(
                    f"{self._rival} is using {self._directory};"
                    " stop it, or choose another directory"
                )
            self._inode, self._open = os.fstat(descriptor), attempt.pop_all()

    def release(self) -> None:
        self._inode = None
        self._open.close()


@contextmanager
def locked(directory: Path, rival: str, mode: int = 0o755) -> Iterator[None]:
    lock = DirectoryLock(directory, rival, mode)
    lock.acquire()
    try:
        yield
    finally:
        lock.release()


def is_locked(directory: Path) -> bool:
    with _opened(directory) as descriptor:
        return not _lock(descriptor, fcntl.LOCK_SH)


def _lock(descriptor: int, kind: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        return True
    return False


@contextmanager
def _opened(directory: Path) -> Iterator[int]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
