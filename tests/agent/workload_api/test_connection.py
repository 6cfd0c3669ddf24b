"""One connection, with no socket: gRPC's rules, what real clients do, and each limit."""

import pytest
from h2.errors import ErrorCodes
from h2.settings import SettingCodes
from hypothesis import given
from hypothesis import strategies as st

from lab.fuzz.targets import workload_api as wire
from signet.agent.workload_api import connection, grpc
from signet.agent.workload_api.messages import FETCH_X509_BUNDLES, FETCH_X509_SVID
from tests.agent.workload_api.support import EMPTY_REQUEST, Client


class Pair(Client):
    """A client, joined to the server's side."""

    def __init__(self, svid=b"svid", **options):
        super().__init__(**options)
        self.server = connection.Connection()
        self.responses = {FETCH_X509_SVID: svid, FETCH_X509_BUNDLES: b"roots"}

    def exchange(self, raw=b""):
        self.server.receive(self.http.data_to_send() + raw)
        while data := self.server.to_send(self.responses):
            self.receive(data)

    def fetch(self, *arguments, **options):
        reply = self.call(*arguments, **options)
        self.exchange()
        return reply

    def change(self, svid):
        self.responses[FETCH_X509_SVID] = svid
        self.exchange()

    def widen(self, by):
        self.http.increment_flow_control_window(by)
        self.http.increment_flow_control_window(by, self.last_id)
        self.exchange()


def test_a_stream_gets_the_state_at_once_and_then_each_change_of_its_own():
    pair = Pair()
    svids, bundles = pair.fetch(), pair.fetch(FETCH_X509_BUNDLES)
    for svid in (b"svid", b"renewed", b"renewed"):
        pair.change(svid)
    assert svids.headers == [{b":status": b"200", b"content-type": b"application/grpc"}]
    assert (svids.messages, bundles.messages) == ([b"svid", b"renewed"], [b"roots"])


@pytest.mark.parametrize(
    "options",
    [
        {"changes": {":authority": "tmp%2Fagent.sock"}},
        {"changes": {":authority": "/tmp/agent.sock"}},
        {"changes": {":authority": None}},
        {"changes": {"host": "another"}},
        {"changes": {"content-type": "application/grpc+proto"}},
        {"changes": {"padding": "x" * 7000}},
        {"body": grpc.framed(b"\x0a\x01x")},
        {"body": grpc.framed(bytes(connection.MAX_REQUEST_BYTES - 5))},
    ],
)
def test_a_request_that_is_served(options):
    assert Pair().fetch(**options).messages == [b"svid"]


@pytest.mark.parametrize(
    ("options", "http_status", "status"),
    [
        ({"changes": {"workload.spiffe.io": None}}, b"200", 3),
        ({"changes": {"workload.spiffe.io": "True"}}, b"200", 3),
        ({"changes": {"workload.spiffe.io": None}, "method": "/other"}, b"200", 3),
        ({"method": "/SpiffeWorkloadAPI/FetchJWTSVID"}, b"200", 12),
        ({"method": "/SpiffeWorkloadAPI/ValidateJWTSVID"}, b"200", 12),
        ({"method": "/SpiffeWorkloadAPI/FetchWITSVID"}, b"200", 12),
        ({"changes": {":method": "GET"}}, b"405", 13),
        ({"changes": {"content-type": "application/grpc-web"}}, b"415", 13),
        ({"changes": {"content-type": None}}, b"415", 13),
        ({"body": b""}, b"200", 13),
        ({"body": EMPTY_REQUEST * 2}, b"200", 13),
        ({"body": b"\1\0\0\0\0"}, b"200", 12),
        ({"body": grpc.framed(bytes(connection.MAX_REQUEST_BYTES - 4))}, b"200", 8),
    ],
)
def test_a_refusal_is_one_headers_frame_and_spares_the_connection(options, http_status, status):
    pair = Pair()
    reply = pair.fetch(**options)
    [headers] = reply.headers
    assert (headers[b":status"], reply.status, reply.body) == (http_status, status, b"")
    assert pair.fetch().messages == [b"svid"]


def test_a_method_whose_request_never_ends_is_refused_at_once():
    pair = Pair()
    reply = pair.fetch("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", end=False)
    assert reply.status == 12
    assert pair.server._http.open_inbound_streams == 0


def test_a_request_may_arrive_a_byte_at_a_time():
    pair = Pair()
    reply = pair.call()
    for byte in pair.http.data_to_send():
        assert not reply.headers
        pair.server.receive(bytes([byte]))
        pair.receive(pair.server.to_send(pair.responses))
    assert reply.messages == [b"svid"]


def test_with_no_svid_a_call_is_unavailable_but_bundles_are_served():
    pair = Pair(svid=None)
    reply = pair.fetch()
    assert (len(reply.headers), reply.status) == (1, 14)
    assert pair.fetch(FETCH_X509_BUNDLES).messages == [b"roots"]


def test_a_withdrawal_follows_the_message_that_was_begun_and_has_no_http_status():
    pair = Pair(window=3)
    reply = pair.fetch()
    pair.change(None)
    assert reply.status is None
    pair.widen(100)
    assert (reply.messages, reply.status) == ([b"svid"], 14)
    assert b":status" not in reply.headers[1]


@pytest.mark.parametrize("method", [FETCH_X509_SVID, "/other"])
def test_a_request_its_reset_and_another_request_may_share_a_read(method):
    pair = Pair()
    cancelled = pair.call(method)
    pair.http.reset_stream(pair.last_id, ErrorCodes.CANCEL)
    assert pair.fetch().messages == [b"svid"]
    assert cancelled.headers == []


def test_a_request_and_a_goaway_may_share_a_read():
    pair = Pair()
    reply = pair.call()
    pair.http.close_connection()
    pair.exchange()
    assert (pair.server.is_closed, reply.headers) == (True, [])


def test_a_slow_stream_finishes_its_message_skips_to_the_newest_and_delays_no_other():
    pair = Pair(window=7)
    slow, slow_id = pair.fetch(), pair.last_id
    quick = pair.fetch()
    pair.widen(100)
    pair.change(b"second")
    pair.change(b"third")
    assert (slow.messages, quick.messages) == ([], [b"svid", b"second", b"third"])
    pair.http.increment_flow_control_window(100, slow_id)
    pair.exchange()
    assert slow.messages == [b"svid", b"third"]


def test_a_window_that_is_made_negative_is_waited_out():
    pair = Pair()
    reply = pair.fetch()
    pair.exchange(wire.frame(wire.SETTINGS, 0, 0, b"\0\4\0\0\0\0"))
    pair.change(b"renewed")
    assert reply.messages == [b"svid"]
    pair.widen(100)
    assert reply.messages == [b"svid", b"renewed"]


@given(st.integers(0, 70_000), st.lists(st.tuples(st.integers(1, 140_000), st.integers(1, 70_000))))
def test_whatever_the_windows_messages_arrive_whole_and_in_order_and_the_last_is_newest(
    window, steps
):
    pair, states = Pair(window=window), [b"svid"]
    reply = pair.fetch()
    for number, (size, credit) in enumerate(steps[:8]):
        states.append(bytes([number]) * size)
        pair.change(states[-1])
        pair.widen(credit)
    pair.widen(2**20)
    order = [states.index(message) for message in reply.messages]
    assert order == sorted(set(order))
    assert order[-1] == len(states) - 1


def test_wide_windows_do_not_make_the_server_buffer_everything():
    pair = Pair(svid=bytes(2**20), window=2**30)
    pair.http.increment_flow_control_window(2**30)
    pair.call()
    pair.server.receive(pair.http.data_to_send())
    assert 0 < len(pair.server.to_send(pair.responses)) < 2 * connection.BATCH_BYTES


def test_request_data_is_acknowledged_and_closed_streams_are_forgotten():
    pair = Pair()
    for _ in range(250):  # Four times the connection's window.
        assert pair.fetch(body=grpc.framed(bytes(1000))).messages == [b"svid"]
        pair.http.reset_stream(pair.last_id)
    assert len(pair.server._http._closed_streams) == 200


def test_a_stream_over_the_limit_is_unavailable_until_another_is_closed():
    pair = Pair()
    replies = [pair.call() for _ in range(connection.MAX_STREAMS + 1)]
    pair.exchange()
    assert [reply.status for reply in replies] == [None] * connection.MAX_STREAMS + [14]
    pair.http.reset_stream(1)
    assert pair.fetch().messages == [b"svid"]


def test_headers_over_the_limit_end_the_connection():
    pair = Pair()
    reply = pair.fetch(changes={"padding": "x" * connection.MAX_HEADER_BYTES})
    assert (reply.headers, pair.goaway) == ([], ErrorCodes.ENHANCE_YOUR_CALM)
    assert pair.http.remote_settings[SettingCodes.MAX_HEADER_LIST_SIZE] == 8192


def settings(*pairs):
    return wire.frame(
        wire.SETTINGS, 0, 0, b"".join(k.to_bytes(2) + v.to_bytes(4) for k, v in pairs)
    )


@pytest.mark.parametrize(
    "raw",
    [
        b"\xff\xff\xff\0\0\0\0\0\1" + bytes(connection.MAX_UNPARSED_BYTES),
        wire.frame(wire.HEADERS, 0, 1) + wire.frame(wire.CONTINUATION, 0, 1, bytes(16000)) * 3,
        settings(*((number, 0) for number in range(100, 200))),
        b"".join(settings((SettingCodes.HEADER_TABLE_SIZE, size)) for size in range(100)),
    ],
    ids=["a huge frame", "endless headers", "unknown settings", "changes of the header table"],
)
def test_what_h2_would_store_without_limit_ends_the_connection(raw):
    pair = Pair()
    pair.exchange()
    pair.exchange()
    pair.server.receive(raw)
    *_, (kind, _, _, payload) = wire.frames(pair.server.to_send(pair.responses))
    assert (kind, int.from_bytes(payload[4:])) == (wire.GOAWAY, ErrorCodes.ENHANCE_YOUR_CALM)
    assert pair.server.is_closed


def test_http_1_ends_the_connection():
    server = connection.Connection()
    server.receive(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert server.is_closed


def test_a_fault_inside_h2_ends_only_the_connection(monkeypatch):
    pair = Pair()
    monkeypatch.setattr(pair.server._http, "receive_data", {}.__getitem__)
    pair.exchange()
    assert (pair.server.is_closed, pair.goaway) == (True, ErrorCodes.INTERNAL_ERROR)


def test_an_origin_frame_is_ignored_or_ends_the_connection():
    """Which one depends on the versions of h2 and hyperframe."""
    pair = Pair()
    reply = pair.call()
    pair.exchange(wire.frame(0x0C, 0, 0))
    assert pair.server.is_closed or reply.messages == [b"svid"]


STREAM_IDS = st.sampled_from([0, 1, 1, 3, 3, 5])
PAYLOADS = st.sampled_from(
    [b"", b"\x83", b"\x88", bytes(4), bytes(5), bytes(8), b"\0\0\0\x09", b"\x7f\xff\xff\xff"]
)
FRAMES = st.one_of(
    st.builds(wire.call, st.sampled_from([1, 3, 5]), st.sampled_from([FETCH_X509_SVID, b"/"])),
    st.builds(wire.frame, st.integers(0, 12), st.sampled_from([0, 1, 4, 5]), STREAM_IDS, PAYLOADS),
    st.builds(settings, st.tuples(st.integers(1, 6), st.sampled_from([0, 3, 2**14, 2**31 - 1]))),
)


@given(st.lists(st.lists(FRAMES, min_size=1, max_size=3).map(b"".join), max_size=6))
def test_after_a_call_no_sequence_of_frames_damages_a_response(reads):
    assert wire.exchange([settings() + wire.call(1, FETCH_X509_SVID), *reads])
