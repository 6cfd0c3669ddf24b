"""The Workload API's socket: whatever a client sends after HTTP/2's preface."""

from collections.abc import Iterator

import hpack

from lab.fuzz.target import Rejected, Target, in_pieces
from signet.agent.workload_api import messages
from signet.agent.workload_api.connection import Connection

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, PRIORITY, RESET, SETTINGS, _, PING, GOAWAY, WINDOW, CONTINUATION = range(10)
END_STREAM, END_HEADERS = 1, 4

_KEY = b"the private key"
_OTHERS = {messages.FETCH_X509_BUNDLES: b"roots" * 4000, messages.FETCH_JWT_BUNDLES: b"none"}
# An SVID, its renewal, and its withdrawal.
_STATES = [{messages.FETCH_X509_SVID: svid, **_OTHERS} for svid in (_KEY, _KEY * 2, None)]


def frame(kind: int, flags: int, stream_id: int, payload: bytes = b"") -> bytes:
    """RFC 9113 §4.1."""
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream_id.to_bytes(4) + payload


def frames(data: bytes) -> Iterator[tuple[int, int, int, bytes]]:
    """The arguments of `frame`, for each one in `data`."""
    while data:
        end = 9 + int.from_bytes(data[:3])
        assert end <= len(data), "the server sends only whole frames"
        yield data[3], data[4], int.from_bytes(data[5:9]), data[9:end]
        data = data[end:]


def client_bytes(data: bytes) -> None:
    exchange(in_pieces(data))
    if not exchange([data]):
        raise Rejected


def exchange(reads: list[bytes]) -> bool:
    """Whether any call got a message. The state changes with each read, and after the last."""
    connection, output = Connection(), b""
    connection.receive(PREFACE)
    for number, read in enumerate([*reads, b"", b""]):
        connection.receive(read)
        while sent := connection.to_send(_STATES[number % len(_STATES)]):
            output += sent
        if connection.is_closed:
            break
    bodies: dict[int, bytes] = {}
    for kind, _, stream_id, payload in frames(output):
        if kind == DATA:
            bodies[stream_id] = bodies.get(stream_id, b"") + payload
        elif kind != PING:  # Its reply repeats the client's bytes.
            assert _KEY not in payload, "the key is sent only as a response"
    for body in bodies.values():
        _check_messages(body)
    return bool(bodies)


def _check_messages(body: bytes) -> None:
    """Each is a whole response and differs from the one before, but the last may be cut short."""
    known, previous = [_KEY, _KEY * 2, *_OTHERS.values()], b""
    framed = [b"\0" + len(message).to_bytes(4) + message for message in known]
    while found := next((each for each in framed if body.startswith(each)), None):
        assert found != previous, "no response is sent twice in a row"
        previous, body = found, body[len(found) :]
    assert any(each.startswith(body) for each in framed), "responses are not mixed or damaged"


def call(stream_id: int, method: bytes, *, split: bool = False) -> bytes:
    headers = {
        b":method": b"POST",
        b":path": method,
        b"content-type": b"application/grpc",
        b"workload.spiffe.io": b"true",
    }
    block = hpack.Encoder().encode(list(headers.items()), huffman=False)
    head = frame(HEADERS, END_HEADERS, stream_id, block)
    if split:
        head = frame(HEADERS, 0, stream_id, block[:9])
        head += frame(CONTINUATION, END_HEADERS, stream_id, block[9:])
    return head + frame(DATA, END_STREAM, stream_id, bytes(5))


_START = frame(SETTINGS, 0, 0) + frame(SETTINGS, 1, 0)
_SVID = call(1, messages.FETCH_X509_SVID)

SOCKET: Target = {
    client_bytes: [
        _START + _SVID + frame(PING, 0, 0, bytes(8)) + frame(PRIORITY, 0, 1, bytes(5)),
        _START + _SVID + frame(RESET, 0, 1, bytes(4)) + call(3, messages.FETCH_JWT_BUNDLES),
        _START + call(1, b"/other") + call(3, messages.FETCH_X509_BUNDLES, split=True),
        # An initial window of three bytes, which is then widened.
        frame(SETTINGS, 0, 0, b"\0\4\0\0\0\3") + _SVID + frame(WINDOW, 0, 1, b"\0\0\0\x20"),
    ]
}
