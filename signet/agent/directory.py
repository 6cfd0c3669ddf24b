"""The identity directory, laid out as kubelet lays out a volume.

tls.key -> ..data/tls.key      Each file is a link into `..data`, itself a link to one generation
..data  -> ..signet-<random>   of the files. Replacing `..data` changes them all at once.
"""

import os
import secrets
import shutil
import stat
from contextlib import suppress
from pathlib import Path

import attrs

from signet.agent.settings import DEFAULT_KEY_MODE, KEY_MODES
from signet.errors import SignetError, about
from signet.pki import pem
from signet.pki.leaf import Svid
from signet.runtime import files

KEY, CERTIFICATE, COMBINED = "tls.key", "tls.crt", "credential-bundle.pem"
FILES = (KEY, CERTIFICATE, COMBINED)

_CURRENT = "..data"
_GENERATION_PREFIX = "..signet-"
_RELOADED = "..reloaded"
_MAX_BYTES = 16 * 1024  # Far more than a key and a leaf.

# Each file's mode and content, as a reader would find them. One that cannot be read is left out.
Snapshot = dict[str, tuple[int, bytes]]


@attrs.frozen
class IdentityDirectory:
    """Reads and writes an SVID's files. The caller holds a `files.DirectoryLock` to write."""

    path: Path
    key_mode: int = DEFAULT_KEY_MODE

    def load(self) -> Svid | None:
        """The SVID that an agent installed, not yet validated. None if the files are not links."""
        if not all(self._is_linked(name) for name in FILES):
            return None
        stored = {name: files.read(self.path / name) for name in FILES}
        with about(self.path):
            key, leaf = pem.private_keys(stored[KEY])[0], pem.certificates(stored[CERTIFICATE])[0]
            svid = Svid(key, leaf)
            # The other key mode is no reason for a new key: the setting or kubelet changed it.
            found = self.snapshot()
            is_usual = any(has_modes(found, key_mode) for key_mode in KEY_MODES)
            if stored != _contents(svid) or not is_usual:
                raise SignetError("the files or their modes were changed")
        return svid

    def holds_credential(self) -> bool:
        """Whether any of the files exists, whoever wrote it, and whether or not it is valid."""
        with files.explained("read", self.path, "check its owner and mode"):
            return any((self.path / name).exists() for name in FILES)

    def snapshot(self) -> Snapshot:
        return _snapshot(self.path)

    def install(self, svid: Svid) -> Snapshot:
        """Atomic and durable. On failure, whatever was there is still there."""
        with files.writing(self.path):
            try:
                files.make_directory(self.path)
                if foreign := [name for name in FILES if not self._is_linked(name)]:
                    self._take_over(foreign)
                return self._switch_to(_contents(svid))
            except OSError:
                self.sweep()
                raise

    def sweep(self) -> None:
        """Remove earlier generations, and whatever an interrupted install left."""
        with suppress(OSError):
            current = self._target_of(_CURRENT)
            for entry in list(self.path.glob(f"{_GENERATION_PREFIX}*")):
                if entry.name != current:
                    _remove(entry)
            for name in FILES:
                if self._is_linked(name) and not (self.path / name).exists():
                    (self.path / name).unlink()

    def wipe(self) -> None:
        """Remove the SVID, with every link and generation behind it. Other files stay."""
        with files.writing(self.path):
            for entry in [*map(self.path.joinpath, FILES), *self.path.glob("..*")]:
                _remove(entry)
            files.sync_directory(self.path)

    def last_reloaded(self) -> str | None:
        """The digest of what the proxy was last known to have loaded."""
        with suppress(SignetError):
            return files.read(self.path / _RELOADED).decode("latin-1")
        return None

    def note_reloaded(self, digest: str) -> None:
        # If the note is lost, a restart only sends one reload too many.
        with suppress(OSError):
            (self.path / _RELOADED).write_text(digest)

    def _take_over(self, foreign: list[str]) -> None:
        """Turn plain files into links to the same content, so that one rename replaces them."""
        readable = [
            p for p in map(self.path.joinpath, FILES) if p.is_file() and os.access(p, os.R_OK)
        ]
        if readable:
            self._switch_to({path.name: path.read_bytes() for path in readable})
        for name in foreign:
            self._link(name, f"{_CURRENT}/{name}")

    def _switch_to(self, contents: dict[str, bytes]) -> Snapshot:
        generation = self._new_name()
        files.make_directory(generation)
        for name, content in contents.items():
            files.create(generation / name, content, _mode_of(name, self.key_mode))
        files.sync_directory(generation)
        written = _snapshot(generation)  # Read back, since some file systems impose their modes.
        self._link(_CURRENT, generation.name)
        files.sync_directory(self.path)
        return written

    def _link(self, name: str, target: str) -> None:
        staged, path = self._new_name(), self.path / name
        staged.symlink_to(target)
        if _is_real_directory(path):  # For example after `cp -rL`. A link cannot replace it.
            path.rename(self.path / f"{name}.{secrets.token_hex(4)}.old")
        staged.replace(path)

    def _target_of(self, name: str) -> str | None:
        path = self.path / name
        return str(path.readlink()) if os.path.islink(path) else None  # noqa: PTH114

    def _is_linked(self, name: str) -> bool:
        return self._target_of(name) == f"{_CURRENT}/{name}"

    def _new_name(self) -> Path:
        return self.path / f"{_GENERATION_PREFIX}{secrets.token_hex(8)}"


def has_modes(snapshot: Snapshot, key_mode: int) -> bool:
    found = {name: mode for name, (mode, _) in snapshot.items()}
    return found == {name: _mode_of(name, key_mode) for name in FILES}


def _mode_of(name: str, key_mode: int) -> int:
    return 0o644 if name == CERTIFICATE else key_mode


def _snapshot(directory: Path) -> Snapshot:
    """An idle agent does this every few seconds, so it uses descriptors, which cost less CPU."""
    found = {}
    for name in FILES:
        with suppress(OSError):
            descriptor = os.open(f"{directory}/{name}", os.O_RDONLY | os.O_NONBLOCK)
            try:
                found[name] = _permissions(os.fstat(descriptor)), os.read(descriptor, _MAX_BYTES)
            finally:
                os.close(descriptor)
    return found


def _permissions(status: os.stat_result) -> int:
    """With fsGroup, kubelet lets the group read and write. Only the reading counts as a change."""
    mode = status.st_mode & 0o777
    return mode & ~stat.S_IWGRP if mode & stat.S_IRGRP else mode


def _is_real_directory(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _remove(path: Path) -> None:
    if _is_real_directory(path):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _contents(svid: Svid) -> dict[str, bytes]:
    key, leaf = pem.of_key(svid.key), pem.of_certificates([svid.leaf])
    return {KEY: key, CERTIFICATE: leaf, COMBINED: key + leaf}
