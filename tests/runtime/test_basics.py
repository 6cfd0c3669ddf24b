"""Addresses, backoff, files, logs and the life cycle."""

import json
import socket
import ssl
from contextlib import suppress
from pathlib import Path

import pytest
import trio
import trio.testing
from hypothesis import given
from hypothesis import strategies as st

from signet.errors import SettingError, SignetError, printable
from signet.http.client_socket import ClientSocket
from signet.runtime import bearer, files, lifecycle
from signet.runtime.address import Address
from signet.runtime.changes import Wakeup
from signet.runtime.error_log import ThrottledErrorLog
from signet.runtime.log import write
from signet.runtime.retry import Backoff


@given(st.ip_addresses(), st.integers(0, 65535))
def test_an_address_survives_being_written(ip, port):
    assert Address.parse(str(Address(ip, port))) == Address(ip, port)


@given(st.text("[]:.019a", max_size=12))
def test_any_other_text_is_an_address_or_an_error(text):
    with suppress(SettingError):
        assert Address.parse(text).port == int(text.rpartition(":")[2])


def test_shorthand_addresses():
    assert [str(Address.parse(t)) for t in (":80", "localhost:80")] == [
        "0.0.0.0:80",
        "127.0.0.1:80",
    ]


@pytest.mark.parametrize("text", ["80", "::1:80", "example.com:80", "127.0.0.1:65536"])
def test_a_bad_address_shows_the_form(text):
    with pytest.raises(SettingError, match=r"write it as 127\.0\.0\.1:8080"):
        Address.parse(text)


@given(st.floats(0.001, 10), st.floats(10, 100), st.floats(0, 60))
def test_backoff_doubles_to_its_cap_with_jitter(first, cap, retry_after):
    backoff = Backoff(first, cap)
    for attempt in range(20):
        ceiling = min(first * 2**attempt, cap)
        assert retry_after + ceiling / 2 <= backoff.next(retry_after) <= retry_after + ceiling
    assert len({backoff.next() for _ in range(5)}) == 5
    backoff.reset()
    assert backoff.next() <= first


@given(st.text(max_size=40))
def test_others_text_becomes_short_and_printable(text):
    assert printable(text, 20).isprintable()
    assert len(printable(text, 20)) <= 23


async def test_a_ring_is_kept_until_it_is_heard_and_heard_once(autojump_clock):
    bell = Wakeup()
    bell.wake()
    bell.wake()
    await bell.wait(5)
    await bell.wait(7)
    assert trio.current_time() == 7


def test_a_file_past_the_limit_is_refused():
    with pytest.raises(SignetError, match="larger than 4096 KiB"):
        files.read(Path("/dev/zero"))


@pytest.mark.parametrize("content", [b"s3cret", b"\xef\xbb\xbf s3cret\r\n\r\n"])
def test_a_token_file_is_read_as_people_save_it(tmp_path, content):
    (tmp_path / "token").write_bytes(content)
    assert bearer.read(tmp_path / "token") == "s3cret"


@pytest.mark.parametrize("content", [b"\n", b"s3cret\r\nX-Evil: 1", b"s3cret\xff"])
def test_a_token_that_could_break_a_header_is_refused_unseen(tmp_path, content):
    (tmp_path / "token").write_bytes(content)
    with pytest.raises(SignetError, match="does not hold a token") as refused:
        bearer.read(tmp_path / "token")
    assert "s3cret" not in str(refused.value)


def test_a_lasting_fault_is_logged_when_it_changes_and_as_a_reminder(log, monkeypatch):
    error_log = ThrottledErrorLog("failed")
    for cause in "aab":
        error_log.report(cause)
    monkeypatch.setattr("signet.runtime.error_log.REMINDER_SECONDS", -1)
    error_log.report("b")
    error_log.clear()
    error_log.clear()
    assert [line.get("error", line["event"]) for line in log.entries] == [
        "a",
        "b",
        "b",
        "recovered",
    ]


@pytest.mark.parametrize("is_terminal", [False, True])
def test_others_text_cannot_forge_a_log_line(capfd, monkeypatch, is_terminal):
    monkeypatch.setattr("os.isatty", lambda _: is_terminal)
    write("info", "denied", {"request": "a\n\x1b[2J\u2028b"})
    [line] = capfd.readouterr().err.splitlines()
    assert "\x1b[2J" not in line
    assert (
        "denied" in line
        if is_terminal
        else list(json.loads(line))[:3] == ["timestamp", "level", "event"]
    )


@pytest.mark.parametrize(
    ("errors", "raised"), [([SignetError], SignetError), ([SignetError, KeyError], ExceptionGroup)]
)
def test_a_task_that_fails_ends_the_daemon_and_a_bug_keeps_its_traceback(errors, raised):
    async def fail(error):
        raise error

    async def daemon():
        async with trio.open_nursery() as nursery:
            for error in errors:
                nursery.start_soon(fail, error)

    with pytest.raises(raised):
        lifecycle.run_until_stopped(daemon)


def test_a_log_that_cannot_be_written_stops_nothing(monkeypatch):
    attempts = []

    def full(_, line):
        attempts.append(line)
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.write", full)
        write("warning", "lost", {})
    assert len(attempts) == 1


class Hesitant(socket.socket):
    """Its first read raises `hesitation`, although the socket was said to be readable."""

    reads = 0

    def recv(self, size):
        self.reads += 1
        assert self.reads < 10, "the reader spins"
        received = super().recv(size)
        if self.reads == 1:
            raise self.hesitation
        return received


@pytest.mark.parametrize(
    ("hesitation", "reads"),
    [(BlockingIOError, 1), (ssl.SSLWantReadError, 1), (ssl.SSLWantWriteError, 2)],
)
async def test_a_read_that_would_block_waits_for_data(nursery, hesitation, reads):
    near, far = socket.socketpair()
    with Hesitant(fileno=near.detach()) as ours, far:
        ours.setblocking(False)
        ours.hesitation = hesitation
        far.send(b"false alarm")

        async def send_later():
            await trio.testing.wait_all_tasks_blocked()
            assert ours.reads == reads
            far.send(b"data")

        nursery.start_soon(send_later)
        assert await ClientSocket(ours).receive_some() == b"data"


async def test_a_write_that_would_block_waits_for_room(nursery):
    ours, theirs = socket.socketpair()
    ours.setblocking(False)
    nursery.start_soon(ClientSocket(ours).send_all, bytes(2**22))
    with ours, trio.socket.from_stdlib_socket(theirs) as reader:
        missing = 2**22
        while missing > 0:
            missing -= len(await reader.recv(2**16))
    assert missing == 0
