"""One client's HTTP/2 connection and its calls: bytes in, bytes out, in bounded memory."""

import attrs
from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import ProtocolError
from h2.settings import SettingCodes, Settings

from signet.agent.workload_api import grpc
from signet.agent.workload_api.grpc import Code, Status
from signet.agent.workload_api.messages import Responses

MAX_STREAMS = 32
MAX_HEADER_BYTES = 8192
MAX_REQUEST_BYTES = 1024
# h2 checks a frame's size only once it has all of it, which may be 16 MiB.
MAX_UNPARSED_BYTES = 32 * 1024
# h2 stores every unknown setting, and every change to the size of the header table.
MAX_SETTINGS = 64
# About the most that one call to `to_send` returns, however wide the client's windows are.
BATCH_BYTES = 64 * 1024
# Over MAX_STREAMS, since a client that reaches this limit waits without a word.
_ADVERTISED_STREAMS = 100

# Unavailable is the one code on which every SPIFFE library tries again.
_NO_SVID = Status(Code.UNAVAILABLE, "the agent has no valid certificate; its log says why")
_TOO_MANY = Status(Code.UNAVAILABLE, f"this connection has {MAX_STREAMS} streams; close some")
_TOO_LARGE = Status(
    Code.RESOURCE_EXHAUSTED, f"the request is over {MAX_REQUEST_BYTES} bytes; send an empty one"
)


class _Http2(H2Connection):
    """h2's server side, with smaller limits."""

    MAX_CLOSED_STREAMS = 2 * _ADVERTISED_STREAMS
    DEFAULT_MAX_HEADER_LIST_SIZE = MAX_HEADER_BYTES

    def __init__(self) -> None:
        # h2's checks would refuse some `:authority` values, and nothing here passes headers on.
        super().__init__(H2Configuration(client_side=False, validate_inbound_headers=False))
        limits = {
            SettingCodes.MAX_CONCURRENT_STREAMS: _ADVERTISED_STREAMS,
            SettingCodes.MAX_HEADER_LIST_SIZE: MAX_HEADER_BYTES,
        }
        self.local_settings = Settings(client=False, initial_values=limits)
        self.initiate_connection()


@attrs.define
class _Call:
    """One stream: its request so far, and how much of its response has been sent."""

    headers: grpc.Headers | None  # None once they have been accepted.
    method: bytes = b""
    body: bytes = b""  # Cut off just over the limit.
    is_request_complete: bool = False
    message: bytes | None = attrs.field(default=None, repr=False)  # The last that was begun.
    unsent: memoryview = attrs.field(default=memoryview(b""), repr=False)
    has_sent_headers: bool = False


class Connection:
    """Answers one client's calls. The caller does the I/O, and supplies the present responses."""

    def __init__(self) -> None:
        self.is_closed = False  # Once true, `to_send` gives the last bytes.
        self._http = _Http2()
        self._calls: dict[int, _Call] = {}
        self._unparsed_bytes = 0

    @property
    def is_streaming(self) -> bool:
        return any(call.has_sent_headers for call in self._calls.values())

    def receive(self, data: bytes) -> None:
        """Answers nothing, since a later frame of the same read may have reset the stream."""
        try:
            received = self._http.receive_data(data)
        except ProtocolError:  # h2 has queued a GOAWAY.
            self.is_closed = True
            return
        except Exception:  # No client may end the agent. h2 4.4 raises KeyError on an ORIGIN frame.
            self.close(ErrorCodes.INTERNAL_ERROR)
            return
        for event in received:
            self._note(event)
        self._unparsed_bytes = 0 if received else self._unparsed_bytes + len(data)
        settings = len(self._http.remote_settings) + len(self._http.encoder.table_size_changes)
        if self._unparsed_bytes > MAX_UNPARSED_BYTES or settings > MAX_SETTINGS:
            self.close(ErrorCodes.ENHANCE_YOUR_CALM)

    def to_send(self, responses: Responses) -> bytes:
        """Call it until it returns nothing, after each read and each change of the responses."""
        output = bytearray()
        for stream_id, call in list(self._calls.items()):
            while not self.is_closed and len(output) < BATCH_BYTES:
                has_more = self._advance(stream_id, call, responses)
                output += self._http.data_to_send()
                if not has_more:
                    break
        return bytes(output + self._http.data_to_send())

    def close(self, reason: ErrorCodes = ErrorCodes.NO_ERROR) -> None:
        self._http.close_connection(reason)
        self.is_closed = True

    def _note(self, event: events.Event) -> None:
        match event:
            case events.RequestReceived():
                self._calls[event.stream_id] = _Call(event.headers)
            case events.DataReceived():
                self._http.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                call = self._calls[event.stream_id]
                call.body = (call.body + event.data)[: MAX_REQUEST_BYTES + 1]
            case events.StreamEnded():
                self._calls[event.stream_id].is_request_complete = True
            case events.StreamReset():
                self._calls.pop(event.stream_id, None)
            case events.ConnectionTerminated():
                self.is_closed = True

    def _advance(self, stream_id: int, call: _Call, responses: Responses) -> bool:
        """Take the call's next step. False if it has ended, or must wait."""
        if not call.has_sent_headers:
            if refusal := self._check(call, responses):
                self._end(stream_id, refusal)
                return False
            if not call.is_request_complete:
                return False
        newest = responses[call.method]
        if newest is None and not call.unsent:
            self._end(stream_id, _NO_SVID)
            return False
        if not call.has_sent_headers:
            self._http.send_headers(stream_id, grpc.response_headers())
            call.has_sent_headers = True

        window = self._http.local_flow_control_window(stream_id)
        if (room := min(window, self._http.max_outbound_frame_size, BATCH_BYTES)) <= 0:
            return False
        # A message that was begun is finished. Then comes the newest, and none from in between.
        if not call.unsent and newest and newest != call.message:
            call.message, call.unsent = newest, memoryview(grpc.framed(newest))
        if not call.unsent:
            return False
        self._http.send_data(stream_id, bytes(call.unsent[:room]))
        call.unsent = call.unsent[room:]
        return True

    def _check(self, call: _Call, responses: Responses) -> Status | None:
        # Headers are judged before the request ends: reflection's and SDS's requests never do.
        if call.headers is not None:
            if refusal := grpc.check_headers(call.headers, responses):
                return refusal
            if sum(other.headers is None for other in self._calls.values()) >= MAX_STREAMS:
                return _TOO_MANY
            call.method, call.headers = grpc.method_of(call.headers), None
        if len(call.body) > MAX_REQUEST_BYTES:
            return _TOO_LARGE
        return grpc.check_body(call.body) if call.is_request_complete else None

    def _end(self, stream_id: int, status: Status) -> None:
        call = self._calls.pop(stream_id)
        headers = [] if call.has_sent_headers else grpc.response_headers(status.http_status)
        self._http.send_headers(stream_id, [*headers, *status.trailers()], end_stream=True)
        if not call.is_request_complete:  # RFC 9113 §8.1: the rest of the request is not wanted.
            self._http.reset_stream(stream_id)
