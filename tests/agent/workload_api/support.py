"""A bare HTTP/2 client, which can do what no gRPC library would, and a place for sockets."""

import tempfile
from collections import defaultdict
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import attrs
import trio
from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.settings import SettingCodes

from signet.agent.workload_api.messages import FETCH_X509_SVID

EMPTY_REQUEST = bytes(5)
HEADERS = {
    ":method": "POST",
    ":scheme": "http",
    ":authority": "localhost",
    "content-type": "application/grpc",
    "workload.spiffe.io": "true",
}


@contextmanager
def short_path():
    """pytest's own directories can be too deep for a socket."""
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory) / "api" / "agent.sock"


@attrs.define
class Reply:
    headers: list[dict] = attrs.field(factory=list)  # One for each HEADERS frame.
    body: bytes = b""
    reset: int | None = None

    @property
    def status(self):
        code = self.headers[-1].get(b"grpc-status") if self.headers else None
        return code and int(code)

    @property
    def messages(self):
        """Those that are complete."""
        found, rest = [], self.body
        while len(rest) >= (end := 5 + int.from_bytes(rest[1:5])):
            assert rest[0] == 0
            found, rest = [*found, rest[5:end]], rest[end:]
        return found


class Client:
    """It does no I/O, and opens its windows only when told to."""

    def __init__(self, window=None):
        self.http = H2Connection(H2Configuration(validate_outbound_headers=False))
        self.http.initiate_connection()
        if window is not None:
            self.http.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: window})
        self.replies = defaultdict(Reply)
        self.pongs = 0
        self.goaway = None
        self.last_id = None

    def call(self, method=FETCH_X509_SVID, changes=None, body=EMPTY_REQUEST, end=True):
        """A header that `changes` sets to None is left out."""
        self.last_id = self.http.get_next_available_stream_id()
        headers = {":path": method} | HEADERS | (changes or {})
        self.http.send_headers(self.last_id, [h for h in headers.items() if h[1] is not None])
        self.http.send_data(self.last_id, body, end_stream=end)
        return self.replies[self.last_id]

    def receive(self, data):
        for event in self.http.receive_data(data):
            match event:
                case events.ResponseReceived() | events.TrailersReceived():
                    self.replies[event.stream_id].headers.append(dict(event.headers))
                case events.DataReceived():
                    self.replies[event.stream_id].body += event.data
                case events.StreamReset():
                    self.replies[event.stream_id].reset = event.error_code
                case events.PingAckReceived():
                    self.pongs += 1
                case events.ConnectionTerminated():
                    self.goaway = event.error_code


class StreamClient(Client):
    def __init__(self, stream, **options):
        super().__init__(**options)
        self.stream = stream

    async def flush(self):
        await self.stream.send_all(self.http.data_to_send())

    async def until(self, condition):
        while not (result := condition()):
            await self.flush()
            data = await self.stream.receive_some()
            assert data, "the server closed the connection"
            self.receive(data)
        return result

    async def fetch(self, method=FETCH_X509_SVID):
        reply = self.call(method)
        await self.until(lambda: reply.messages or reply.status)
        return reply

    async def ping(self):
        """Returns once all that the server had to say before has arrived."""
        for _ in range(2):  # The first reply may be sent ahead of a response.
            before = self.pongs
            self.http.ping(bytes(8))
            await self.until(lambda before=before: self.pongs > before)

    async def until_closed(self):
        while data := await self.stream.receive_some():
            self.receive(data)


@asynccontextmanager
async def connected(path, **options):
    async with await trio.open_unix_socket(path) as stream:
        yield StreamClient(stream, **options)
