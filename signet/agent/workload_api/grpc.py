"""gRPC over HTTP/2, as far as a method with one request and a stream of responses needs it."""

from collections.abc import Container, Sequence
from enum import IntEnum

import attrs

Headers = Sequence[tuple[bytes, bytes]]

_CONTENT_TYPE = b"application/grpc"
_PREFIX_BYTES = 5  # Whether the message is compressed, then its length in four bytes.


class Code(IntEnum):
    """The gRPC status codes that this server uses."""

    INVALID_ARGUMENT = 3
    RESOURCE_EXHAUSTED = 8
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14


@attrs.frozen
class Status:
    """The error with which a call ends."""

    code: Code
    message: str  # Printable ASCII without "%", so that it needs no escaping.
    http_status: int = 200

    def trailers(self) -> Headers:
        return [(b"grpc-status", b"%d" % self.code), (b"grpc-message", self.message.encode())]


def response_headers(http_status: int = 200) -> Headers:
    return [(b":status", b"%d" % http_status), (b"content-type", _CONTENT_TYPE)]


def framed(message: bytes) -> bytes:
    return b"\0" + len(message).to_bytes(4) + message


def method_of(headers: Headers) -> bytes:
    return dict(headers).get(b":path", b"")


def check_headers(headers: Headers, methods: Container[bytes]) -> Status | None:
    """`:authority` is ignored: each client makes up its own for a Unix socket."""
    named = dict(headers)
    content_type = named.get(b"content-type", b"").partition(b";")[0]
    if named.get(b":method") != b"POST":
        return Status(Code.INTERNAL, "this is a gRPC server; use POST", 405)
    if content_type not in (_CONTENT_TYPE, _CONTENT_TYPE + b"+proto"):
        return Status(Code.INTERNAL, "this is a gRPC server; send application/grpc", 415)
    # SPIFFE Workload Endpoint §3: a program that is tricked into a request will not have set this.
    if [value for name, value in headers if name == b"workload.spiffe.io"] != [b"true"]:
        return Status(Code.INVALID_ARGUMENT, "no security header; send workload.spiffe.io: true")
    if method_of(headers) not in methods:
        return Status(Code.UNIMPLEMENTED, "Signet serves only X.509-SVIDs and bundles")
    return None


def check_body(body: bytes) -> Status | None:
    """The requests have no fields, and unknown ones are to be ignored, so only framing counts."""
    if body.startswith(b"\1"):
        return Status(Code.UNIMPLEMENTED, "the request is compressed; turn compression off")
    if body != framed(body[_PREFIX_BYTES:]):
        return Status(Code.INTERNAL, "the request is malformed; send exactly one message")
    return None
