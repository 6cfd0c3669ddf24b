import os
import shutil
import subprocess
import tempfile
from datetime import timedelta
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from signet.agent.directory import IdentityDirectory
from signet.errors import SignetError
from signet.pki import leaf, pem
from signet.pki.names import Account, SpiffeId
from signet.runtime import files
from signet.runtime.clock import now
from tests.crashes import CRASHES, after_each_crash
from tests.pki.certificates import new_authority

MODES = {"tls.key": 0o640, "tls.crt": 0o644, "credential-bundle.pem": 0o640}


def new_credential():
    key, identity = Ed25519PrivateKey.generate(), SpiffeId("a", Account("b", "c"))
    built = leaf.build(new_authority(now()), identity, key.public_key(), now(), timedelta(hours=1))
    return leaf.Svid(key, built)


OLD, NEW = new_credential(), new_credential()


def as_files(credential):
    return pem.of_key(credential.key), pem.of_certificates([credential.leaf])


def pair_in(path):
    return tuple(
        f.read_bytes() if f.exists() else None for f in (path / "tls.key", path / "tls.crt")
    )


def empty(path):
    files.make_directory(path)


def ours(path):
    empty(path)
    IdentityDirectory(path).install(OLD)


def plain(path):
    empty(path)
    for name, content in zip(("tls.key", "tls.crt"), as_files(OLD), strict=True):
        (path / name).write_bytes(content)


@pytest.mark.parametrize("umask", [0o000, 0o077], indirect=True)
def test_modes_are_exact(tmp_path, umask):
    ours(path := tmp_path / "a/b")
    assert {name: (path / name).stat().st_mode & 0o777 for name in MODES} == MODES
    assert {p.stat().st_mode & 0o777 for p in (path.parent, path, path / "..data")} == {0o755}
    assert (path / "credential-bundle.pem").read_bytes() == b"".join(as_files(OLD))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
@pytest.mark.parametrize("mode", [0o2775, 0o775], ids=["setgid, as with fsGroup", "plain"])
def test_another_user_reads_the_key_only_if_it_is_in_the_volumes_group(mode):
    with tempfile.TemporaryDirectory(dir="/tmp") as volume:
        os.chown(volume, 0, 4321)
        Path(volume).chmod(mode)
        ours(Path(volume))
        statuses = [
            subprocess.run(["cat", *MODES], cwd=volume, user=1234, group=group).returncode
            for group in (4321, 1234)
        ]
    assert statuses == [0, 1]


@pytest.mark.parametrize("crash_at", CRASHES)
@pytest.mark.parametrize("prepare", [empty, ours, plain])
def test_at_every_instant_the_pair_is_whole(tmp_path, crash_at, prepare):
    before = (None, None) if prepare is empty else as_files(OLD)
    seen = set()
    for path in after_each_crash(
        crash_at, tmp_path, prepare, lambda p: IdentityDirectory(p).install(NEW)
    ):
        seen.add(pair_in(path))
        directory = IdentityDirectory(path)
        directory.install(NEW)
        directory.sweep()
        assert (directory.load(), len(list(path.iterdir()))) == (NEW, len(MODES) + 2)
    assert seen == {before, as_files(NEW)}


def test_plain_files_are_not_taken_for_ours(tmp_path):
    plain(tmp_path)
    assert IdentityDirectory(tmp_path).load() is None


@pytest.mark.parametrize(
    "tamper",
    [
        lambda path: (path / "tls.key").chmod(0o644),
        lambda path: (path / "credential-bundle.pem").write_bytes(b"".join(as_files(NEW))),
        lambda path: (path / "tls.crt").write_bytes(b"junk"),
    ],
)
def test_files_that_were_changed_are_not_kept(tmp_path, tamper):
    ours(tmp_path)
    tamper(tmp_path)
    with pytest.raises(SignetError):
        IdentityDirectory(tmp_path).load()


def test_the_group_bits_that_kubelet_adds_are_no_change(tmp_path):
    ours(tmp_path)
    (tmp_path / "tls.key").chmod(0o660)
    assert IdentityDirectory(tmp_path).load() == OLD


@pytest.mark.parametrize("umask", [0], indirect=True)
def test_a_private_key_is_private_from_its_creation(tmp_path, umask, monkeypatch):
    at_creation, fchmod = [], os.fchmod
    monkeypatch.setattr(
        os, "fchmod", lambda fd, mode: (at_creation.append(os.fstat(fd).st_mode), fchmod(fd, mode))
    )
    IdentityDirectory(tmp_path, 0o600).install(OLD)
    assert [mode & 0o777 for mode in at_creation] == [0o600] * 3
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in MODES] == [0o600, 0o644, 0o600]
    assert IdentityDirectory(tmp_path, 0o600).load() == OLD


@pytest.mark.parametrize("name", ["tls.key", "credential-bundle.pem"])
@pytest.mark.parametrize(
    ("wanted", "found"), [(0o600, 0o640), (0o600, 0o660), (0o600, 0o620), (0o640, 0o600)]
)
def test_the_check_of_modes_follows_the_key_mode(tmp_path, name, wanted, found):
    directory = IdentityDirectory(tmp_path, wanted)
    written = directory.install(OLD)
    (tmp_path / name).chmod(found)
    assert directory.snapshot() != written
    with pytest.raises(SignetError, match="modes were changed"):
        directory.load()


def test_a_copy_that_followed_the_links_is_replaced(tmp_path):
    ours(tmp_path / "first")
    IdentityDirectory(tmp_path / "first").note_reloaded("digest")
    directory = IdentityDirectory(shutil.copytree(tmp_path / "first", tmp_path / "copy"))
    directory.install(NEW)
    assert directory.load() == NEW
