"""The socket's file. Whoever may write to it can connect (unix(7)), and so gets the key."""

import os
import socket
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import attrs

from signet.agent.directory import FILES
from signet.errors import SettingError, SignetError
from signet.runtime import files

MAX_PATH_BYTES = 107 if sys.platform == "linux" else 103  # sun_path, less its final zero.


@attrs.frozen
class SocketFile:
    """A listening socket, and the file that was made for it."""

    listener: socket.socket
    _path: Path
    _inode: os.stat_result
    _mode: int

    def is_in_place(self) -> bool:
        try:
            return os.path.samestat(self._inode, self._path.lstat())
        except OSError:
            return False

    def mend_mode(self) -> bool:
        """True if someone had changed it."""
        is_changed = False
        with suppress(OSError):  # `is_in_place` notices that it is gone.
            if is_changed := stat.S_IMODE(self._path.lstat().st_mode) != self._mode:
                self._path.chmod(self._mode)
        return is_changed

    def remove(self) -> None:
        """Whatever has taken the file's place stays."""
        if self.is_in_place():
            with suppress(OSError):  # The next agent replaces it.
                self._path.unlink()


@contextmanager
def listening(path: Path, key_mode: int) -> Iterator[SocketFile]:
    """Those who may read a file with `key_mode` may connect. The file is removed at the end."""
    check_path(path)
    with socket.socket(socket.AF_UNIX) as listener, ExitStack() as cleanup:
        with files.explained("listen on", path, "check the owner and mode of it and its directory"):
            files.make_directory(path.parent)
            _remove_if_dead(path)
            # Linux gives the file this mode. Elsewhere too, nobody can connect before `listen`.
            with suppress(OSError):
                os.fchmod(listener.fileno(), 0o600)
            listener.bind(str(path))
            mode = 0o660 if (is_shared := key_mode & stat.S_IRGRP) else 0o600
            file = SocketFile(listener, path, path.lstat(), mode)
            cleanup.callback(file.remove)
            if is_shared:
                files.share_group(path)
            path.chmod(mode)
            listener.listen()
        yield file


def check_path(path: Path) -> None:
    if path.name in FILES:
        raise SettingError(f"{path.name} is one of the agent's files; name the socket otherwise")
    if str(path).startswith(("unix:", "tcp:")):
        raise SettingError(
            "--workload-api-socket takes a path, not an address; give one such as /run/agent.sock"
        )
    if (size := len(os.fsencode(path))) > MAX_PATH_BYTES:
        raise SettingError(
            f"--workload-api-socket {path} has {size} bytes, too many for a Unix socket;"
            f" choose a path of at most {MAX_PATH_BYTES}"
        )


def _remove_if_dead(path: Path) -> None:
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(path.lstat().st_mode):
        raise SignetError(f"{path} exists and is not a socket; remove it, or choose another path")
    with socket.socket(socket.AF_UNIX) as probe, suppress(BlockingIOError):  # A full backlog.
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            path.unlink()
            return
    raise SignetError(f"another process is listening on {path}; stop it, or choose another path")
