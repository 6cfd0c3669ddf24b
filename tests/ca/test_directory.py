"""`signet bootstrap` and `signet rotate`."""

import io
import json
import shutil
from datetime import timedelta

import pytest

from signet.ca import rotation
from signet.ca.directory import bootstrap
from signet.ca.keyring import CaFiles, Keyring
from signet.errors import SignetError
from signet.pki import pem
from signet.pki.authority import fingerprint, short_name
from signet.runtime import files
from signet.runtime.clock import now
from tests.crashes import CRASHES, after_each_crash, disk_full_at

FILES = ["bundle.pem", "ca.crt", "ca.key"]
YEAR = timedelta(days=365)


def make(directory):
    return bootstrap(directory, "Root", YEAR, now())


def keyring(directory):
    return Keyring.parse(CaFiles.read(directory / "ca.crt", directory / "ca.key"))


def roots(directory):
    return [authority.root for authority in keyring(directory).authorities.values()]


def visible(directory):
    return sorted(path.name for path in directory.glob("[!.]*"))


@pytest.mark.parametrize("umask", [0o000, 0o277], indirect=True)
def test_bootstrap_writes_three_files_with_exact_modes(signet, tmp_path, umask):
    ca = tmp_path / "new/ca"
    done = signet("bootstrap", "--output-dir", ca, "--common-name= Our Root ", "--validity-days=2")
    [root] = roots(ca)
    modes = {path.name: path.stat().st_mode & 0o777 for path in ca.iterdir()}
    assert (done.status, modes) == (0, {"ca.key": 0o600, "ca.crt": 0o644, "bundle.pem": 0o644})
    assert short_name(root) in done.out
    assert root.subject.rfc4514_string() == "CN=Our Root"
    assert root.not_valid_after_utc - root.not_valid_before_utc == timedelta(days=2)
    assert (ca / "bundle.pem").read_bytes() == (ca / "ca.crt").read_bytes()


@pytest.mark.parametrize("name", FILES)
def test_bootstrap_overwrites_nothing_not_even_a_dangling_link(signet, tmp_path, name):
    (tmp_path / name).symlink_to("elsewhere")
    done = signet("bootstrap", "--output-dir", tmp_path)
    assert (done.status, [path.name for path in tmp_path.iterdir()]) == (1, [name])
    assert "never overwritten" in done.err


@pytest.mark.parametrize("crash_at", CRASHES)
def test_an_interrupted_bootstrap_leaves_all_or_nothing(tmp_path, crash_at):
    for directory in after_each_crash(crash_at, tmp_path, lambda _: None, make):
        if visible(directory) != FILES:
            # A kill cannot tidy up after itself, so the next run does.
            assert crash_at is not disk_full_at or list(directory.glob("*")) == []
            make(directory)
        assert len(roots(directory)) == 1


def test_two_commands_cannot_change_one_directory_at_once(signet, tmp_path):
    make(tmp_path)
    with files.locked(tmp_path, ""):
        assert "another signet command is using" in signet("rotate", "--ca-dir", tmp_path).err


def test_rotating_twice_keeps_the_root_that_is_signing(signet, tmp_path):
    first = make(tmp_path).root
    signet("rotate", "--ca-dir", tmp_path)
    done = signet("rotate", "--ca-dir", tmp_path, "--validity-days=9")
    kept, _, added = roots(tmp_path)
    assert (done.status, kept) == (0, first)
    assert f"added   root {short_name(added)}" in done.out
    assert "ends before one that it succeeds" in done.out
    assert pem.certificates((tmp_path / "bundle.pem").read_bytes()) == roots(tmp_path)
    assert keyring(tmp_path).first_in_date(now()).root == first
    assert (tmp_path / "ca.key").stat().st_mode & 0o777 == 0o600


def test_a_dropped_root_is_set_aside_with_its_key(signet, tmp_path):
    old = make(tmp_path).root
    signet("rotate", "--ca-dir", tmp_path)
    before = roots(tmp_path)
    done = signet("rotate", "--ca-dir", tmp_path, "--drop", short_name(old).upper())
    [aside] = tmp_path.glob("before-*")
    assert (roots(tmp_path), roots(aside)) == (before[1:], before)
    assert len(pem.private_keys((tmp_path / "ca.key").read_bytes())) == 1
    assert aside.stat().st_mode & 0o777 == 0o700
    assert str(aside) in done.out


def test_a_script_can_follow_the_roots_by_json(signet, tmp_path):
    first = json.loads(signet("bootstrap", "--output-dir", tmp_path, "--json").out)["root"]
    added = json.loads(signet("rotate", "--ca-dir", tmp_path, "--json").out)
    assert [first["name"], added["added"][0]["name"]] == list(map(short_name, roots(tmp_path)))
    assert (added["kept"], added["earlier_files"]) == ([first], None)

    done = signet("rotate", "--ca-dir", tmp_path, "--drop", first["name"], "--json")
    [aside] = tmp_path.glob("before-*")
    assert json.loads(done.out) == {
        "removed": [first],
        "kept": added["added"],
        "added": [],
        "earlier_files": str(aside),
    }


def test_compromised_replaces_every_root_and_remembers_them_all(signet, tmp_path, monkeypatch):
    make(tmp_path)
    signet("rotate", "--ca-dir", tmp_path)
    stolen = roots(tmp_path)
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    done = signet("rotate", "--ca-dir", tmp_path, "--compromised")
    [aside] = tmp_path.glob("before-*")
    assert roots(aside) == stolen
    assert "rollout restart" in done.out

    stolen += roots(tmp_path)
    (tmp_path / "ca.key").unlink()  # It also mends a lost key.
    signet("rotate", "--ca-dir", tmp_path, "--compromised", "--yes")
    assert len(pem.private_keys((tmp_path / "ca.key").read_bytes())) == 1
    signet("rotate", "--ca-dir", tmp_path)
    assert keyring(tmp_path).replaces == set(map(fingerprint, stolen))
    assert b"Replaces" not in (tmp_path / "bundle.pem").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "typed", "cause"),
    [
        (["--compromised"], "n\n", "not confirmed"),
        (["--compromised"], "", "--yes skips"),
        (["--compromised", "--drop=x"], "", "leave --drop out"),
        (["--drop=0123456789"], "", "names no root"),
        (["--drop="], "", "names no root"),
        (["--drop={root}"], "", "would leave no root"),
        (["--ca-dir=/nonexistent"], "", "found no ca.crt"),
        (["--ca-dir=/nonexistent", "--compromised"], "n\n", "found no ca.crt"),
    ],
)
def test_a_refused_rotation_changes_nothing(signet, tmp_path, monkeypatch, arguments, typed, cause):
    root = make(tmp_path).root
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    done = signet(
        "rotate", "--ca-dir", tmp_path, *(a.format(root=short_name(root)) for a in arguments)
    )
    assert done.status != 0
    assert cause in done.err
    assert (visible(tmp_path), roots(tmp_path)) == (FILES, [root])


def add(directory):
    rotation.add_successor(directory, rotation.Successor(now(), YEAR))


def replace(directory):
    rotation.replace_all(directory, rotation.Successor(now(), YEAR))


def drop(directory):
    rotation.drop(directory, [short_name(roots(directory)[0])], now())


@pytest.mark.parametrize("crash_at", CRASHES)
@pytest.mark.parametrize("change", [add, replace, drop])
def test_an_interrupted_rotation_leaves_a_usable_ca_and_loses_no_key(tmp_path, crash_at, change):
    make(start := tmp_path / "start")
    add(start)
    keys = [pem.of_key(authority.key) for authority in keyring(start).authorities.values()]
    for directory in after_each_crash(
        crash_at, tmp_path, lambda d: shutil.copytree(start, d), change
    ):
        assert keyring(directory).first_in_date(now())
        stored = b"".join(path.read_bytes() for path in directory.rglob("ca.key"))
        assert all(key in stored for key in keys)
        add(directory)
        assert pem.certificates((directory / "bundle.pem").read_bytes()) == roots(directory)


def test_a_key_that_does_not_match_is_refused(tmp_path):
    make(tmp_path / "a")
    make(tmp_path / "b")
    with pytest.raises(SignetError, match=r"b/ca.key: not the key for root .*a/ca.crt; restore"):
        Keyring.parse(CaFiles.read(tmp_path / "a/ca.crt", tmp_path / "b/ca.key"))


def test_a_root_whose_key_is_gone_can_still_be_dropped(signet, tmp_path):
    old = make(tmp_path)
    signet("rotate", "--ca-dir", tmp_path)
    key_file = tmp_path / "ca.key"
    key_file.write_bytes(key_file.read_bytes().replace(pem.of_key(old.key), b""))
    assert signet("rotate", "--ca-dir", tmp_path, "--drop", short_name(old.root)).status == 0
    assert keyring(tmp_path).drops == {fingerprint(old.root)}
