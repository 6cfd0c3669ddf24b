import ctypes
import sys

import psutil
import pytest
import trio

from signet.errors import SignetError
from signet.policy_sync.command_runner import CommandRunner, Limits
from tests.support import until


async def test_a_program_sees_nothing_of_our_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", "agent")
    runner = CommandRunner(tmp_path)
    lines = (await runner.output("env")).decode().splitlines()
    assert f"HOME={runner.directory}" in lines
    names = {line.partition("=")[0] for line in lines}
    assert names <= {"PATH", "HOME", "LC_ALL", "TZ", "PWD", "SHLVL"}


async def test_a_failure_is_one_line_of_last_words(tmp_path):
    script = r"yes | head -n 50000 >&2; printf 'the\nend\033' >&2; exit 3"
    done = await CommandRunner(tmp_path).run("sh", "-c", script, stdin=b"unread" * 2**16)
    assert (done.status, done.stderr[-10:]) == (3, "y the end\x1b")
    assert len(done.stderr) <= 4096
    with pytest.raises(SignetError, match=r"^sh failed: no\\x1b; check the program"):
        await CommandRunner(tmp_path).output("sh", "-c", r"printf 'no\033' >&2; exit 3")


async def test_endless_output_is_cut_off(tmp_path):
    with pytest.raises(SignetError, match="yes printed too much"):
        await CommandRunner(tmp_path, Limits(output_bytes=2**16)).run("yes")


async def test_no_file_grows_past_the_limit(tmp_path):
    await CommandRunner(tmp_path, Limits(disk_bytes=2**16)).run("sh", "-c", "exec yes >file")
    [file] = tmp_path.glob("*/file")
    assert file.stat().st_size in (2**16, 2**17)  # Blocks are 1 KiB on macOS.


async def test_a_missing_program_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SignetError, match="needs git; install it"):
        await CommandRunner(tmp_path).run("git")


@pytest.fixture
def as_pid_1():
    """Orphans come to this process, as they do to the first process of a pod."""
    if sys.platform != "linux":
        pytest.skip("needs prctl")
    set_child_subreaper = 36
    ctypes.CDLL(None).prctl(set_child_subreaper, 1)
    yield
    ctypes.CDLL(None).prctl(set_child_subreaper, 0)


async def test_cancelling_ends_and_reaps_what_a_program_started(tmp_path, as_pid_1):
    runner = CommandRunner(tmp_path)
    noted = runner.directory / "helper"
    async with trio.open_nursery() as nursery:
        nursery.start_soon(runner.run, "sh", "-c", "sleep 60 & echo $! >helper; wait")
        helper = int(await until(lambda: noted.exists() and noted.read_text()))
        nursery.cancel_scope.cancel()
    assert not psutil.pid_exists(helper)
