"""What strangers can make the listeners of an unclaimed host hold."""

import json
from contextlib import suppress

import pytest
import trio

from lab.processes import SIGNET, Process
from lab.usage import peak_memory_mib
from signet.host import tls
from signet.host.documents import MAX_BYTES
from signet.runtime.address import Address
from tests.support import until

pytestmark = pytest.mark.e2e
CLIENTS = 300
# A TLS record with the start of a ClientHello that says that it has 128 KiB.
LONG_HELLO = bytes.fromhex("16 0301 0008  01 020000 0303 0000")


def post(body, headers=b"", unsent=0):
    head = b"POST /v1/claim HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n" % (len(body) + unsent)
    return head + headers + b"\r\n" + body


def wrong_code(filler, key="content"):
    """As large as the host allows."""
    padding = [filler] * (MAX_BYTES // (len(json.dumps(filler)) + 1) - 100)
    envelope = {"secret": "0" * 13, "content": {}} | {key: {"padding": padding}}
    return json.dumps(envelope, separators=",:").encode()


async def send_at_once(address, request, context, last_request, last_context):
    """Returns when the listener has read, or dropped, all that the clients sent.

    It reads its connections in turn. So once it has dealt with a last request that is as large as
    any, it has read the others, and there is no need to wait for their deadline.
    """
    sent = []

    async def send(request, context):
        async with await trio.open_tcp_stream(str(address.ip), address.port) as tcp:
            stream = trio.SSLStream(tcp, context, https_compatible=True) if context else tcp
            with suppress(trio.BrokenResourceError):
                try:
                    await stream.send_all(request)
                finally:
                    sent.append(stream)
                await stream.receive_some()

    async with trio.open_nursery() as nursery:
        for _ in range(CLIENTS):
            nursery.start_soon(send, request, context)
        await until(lambda: len(sent) == CLIENTS)
        await send(last_request, last_context)
        nursery.cancel_scope.cancel()


@pytest.mark.parametrize(
    ("purpose", "sent"),
    [
        pytest.param("enrollment", post(wrong_code({})), id="many small values"),
        pytest.param("enrollment", post(wrong_code({}, key="other")), id="an unknown key"),
        pytest.param(
            "enrollment", post(b"x" * MAX_BYTES, b"a:b\n" * 3000, 1), id="an unfinished body"
        ),
        pytest.param("enrollment", LONG_HELLO, id="an unfinished handshake"),
        pytest.param("probes", post(b"", b"ab:cd\n" * 5000, 1), id="many small headers"),
    ],
)
def test_three_hundred_strangers_leave_an_unclaimed_host_under_100_mib(tmp_path, purpose, sent):
    flags = {
        "state-dir": tmp_path / "state",
        "output-dir": tmp_path / "identity",
        "enrollment-address": "127.0.0.1:0",
        "health-address": "127.0.0.1:0",
    }
    command = [*SIGNET, "agent", *(f"--{flag}={value}" for flag, value in flags.items())]
    with Process(command, tmp_path / "log") as agent:
        agent.wait_for("enrollable")
        [line] = [line for line in agent.events("listening") if line["purpose"] == purpose]
        address = Address.parse(line["address"])
        secure = tls.operator_context() if purpose == "enrollment" else None
        context = None if sent == LONG_HELLO else secure
        last = post(b"x" * MAX_BYTES, b"a:b\n" * 1500) if secure else post(b"")
        for _ in range(2):
            trio.run(send_at_once, address, sent, context, last, secure)
        assert peak_memory_mib(agent) < 100
        assert agent.stop() == 0
