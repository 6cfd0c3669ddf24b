"""The socket's mode, and what is and is not replaced."""

import os
import socket
import stat
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from signet.agent.workload_api.socket_file import MAX_PATH_BYTES, listening
from signet.errors import SettingError, SignetError


def knock(path):
    """Connects and leaves, and gives the error number."""
    with socket.socket(socket.AF_UNIX) as client:
        client.setblocking(False)
        return client.connect_ex(str(path))


def refusal(path, kind=SignetError):
    with pytest.raises(kind) as raised, ExitStack() as stack:
        stack.enter_context(listening(path, 0o640))
    return str(raised.value)


@pytest.mark.parametrize("umask", [0, 0o077], indirect=True)
@pytest.mark.parametrize(("key_mode", "mode"), [(0o640, 0o660), (0o600, 0o600)])
def test_the_socket_is_never_more_open_than_the_key(path, umask, key_mode, mode, monkeypatch):
    chmod, before = Path.chmod, []

    def watched(file, new_mode):
        if file == path:
            before.append((stat.S_IMODE(path.stat().st_mode), knock(path)))
        chmod(file, new_mode)

    monkeypatch.setattr(Path, "chmod", watched)
    with listening(path, key_mode):
        assert (stat.S_IMODE(path.stat().st_mode), knock(path)) == (mode, 0)
    [(first_mode, error)] = before
    assert error
    assert first_mode == 0o600 or sys.platform != "linux"
    assert not path.exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize(
    ("key_mode", "group", "connects"),
    [(0o640, 4321, True), (0o640, 99, False), (0o600, 4321, False)],
)
def test_another_user_connects_only_if_it_could_read_the_key(path, key_mode, group, connects):
    path.parent.mkdir(0o755)
    path.parent.parent.chmod(0o755)
    os.chown(path.parent, -1, 4321)
    with listening(path, key_mode), ExitStack() as restore:
        restore.callback(os.setegid, os.getegid())
        restore.callback(os.seteuid, 0)
        os.setegid(group)
        os.seteuid(1234)
        error = knock(path)
    assert (error == 0) == connects


def test_a_killed_agents_socket_is_replaced(path):
    path.parent.mkdir()
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(path))
        dead.listen()
    with listening(path, 0o640):
        assert knock(path) == 0


@pytest.mark.parametrize("waiting", [0, 5], ids=["idle", "too busy to accept"])
def test_a_live_socket_is_left_alone(path, waiting):
    with listening(path, 0o640) as live:
        live.listener.listen(1)
        for _ in range(waiting):
            knock(path)
        assert "another process is listening" in refusal(path)
        assert live.is_in_place()


@pytest.mark.parametrize("make", [Path.touch, Path.mkdir, lambda path: path.symlink_to("nowhere")])
def test_what_is_no_socket_is_left_alone(path, make):
    path.parent.mkdir()
    make(path)
    before = path.lstat()
    assert "is not a socket; remove it" in refusal(path)
    assert path.lstat() == before


def test_a_successors_socket_is_not_removed_at_the_end(path):
    with ExitStack() as successor:
        with listening(path, 0o640) as first:
            path.unlink()
            assert not first.is_in_place()
            successor.enter_context(listening(path, 0o640))
        assert knock(path) == 0


def test_the_longest_path_works_and_one_byte_more_is_explained(path):
    longest = path.with_name("s" * (MAX_PATH_BYTES - len(f"{path.parent}/")))
    with listening(longest, 0o640):
        assert knock(longest) == 0
    assert f"at most {MAX_PATH_BYTES}" in refusal(Path(f"{longest}s"), SettingError)


def test_an_address_in_place_of_a_path_is_explained(path, monkeypatch):
    monkeypatch.chdir(path.parent.parent)
    assert "takes a path" in refusal(Path(f"unix://{path}"), SettingError)
