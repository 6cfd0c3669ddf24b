"""The operator's calls to a host. Nothing is sent until the host's key has been checked."""

import ipaddress
import re
from collections.abc import Collection
from contextlib import closing, suppress
from typing import Self, TypeVar

import attrs
import h11
import trio
from cryptography import x509

from signet.errors import SettingError, SignetError, about, printable
from signet.host import documents, tls
from signet.host.code import fingerprint_of
from signet.host.protocol import PORT
from signet.http.client_socket import ClientSocket, root_cause
from signet.http.connection import HttpConnection
from signet.pki.pem import UNREADABLE
from signet.runtime.address import join_host_port, split_host_port

T = TypeVar("T")

CALL_SECONDS = 10
_HOST = re.compile(
    r"\[[0-9a-f:.]+(?:%[\w.-]+)?\]|[\w-]{1,63}(?:\.[\w-]{1,63})*\.?", re.ASCII | re.IGNORECASE
)


@attrs.frozen
class Endpoint:
    """Where an operator reaches a host: a DNS name or an IP address, and a port."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        with suppress(ValueError):
            text = f"[{ipaddress.IPv6Address(text)}]"
        with suppress(ValueError):
            host, port = split_host_port(text)
            if _HOST.fullmatch(host) and port != 0:
                return cls(host.strip("[]"), port or PORT)
        raise SettingError(
            f"'{printable(text, 80)}' is not an address; write it as db-01.example.com,"
            f" 192.0.2.7:{PORT} or [2001:db8::7]:{PORT}"
        )

    def __str__(self) -> str:
        return join_host_port(self.host, self.port)


class ReplyLostError(SignetError):
    """The request may have arrived, and may have been carried out."""


class HostClient:
    """Calls one host over TLS, with a new connection for each call, and pins its key."""

    def __init__(
        self, endpoint: Endpoint, trusted: Collection[str] | None, identity: bytes | None = None
    ) -> None:
        """`trusted` holds fingerprints. If it is None, the first key that is seen is pinned."""
        self.endpoint = endpoint
        self.fingerprint = ""
        self.is_in_doubt = False  # The last request was sent, and was not refused.
        self._trusted = trusted
        self._tls = tls.operator_context(identity)

    async def ask(self, method: str, path: str, content: object, kind: type[T]) -> T:
        reply = await self.call(method, path, content)
        with about(f"the reply from {self.endpoint}"):
            return documents.structure(documents.json_object(reply), kind)

    async def call(self, method: str, path: str, content: object = None) -> bytes:
        body = b"" if content is None else documents.to_json(content)
        if len(body) > documents.MAX_BYTES:
            raise SignetError("the claim is larger than 128 KiB; give fewer CA certificates")
        self.is_in_doubt = False
        try:
            with trio.fail_after(CALL_SECONDS):
                host, port = self.endpoint.host.encode(), self.endpoint.port
                with closing(await ClientSocket.open(host, port, self._tls)) as socket:
                    self._check_key(socket.peer_certificate())
                    self.is_in_doubt = True
                    status, reply = await _exchange(HttpConnection(socket), method, path, body)
        except (OSError, trio.TooSlowError, h11.ProtocolError) as error:
            raise self._no_answer(error) from error
        if status != 200:
            self.is_in_doubt = False
            cause = printable(reply.decode(errors="replace").strip())
            raise SignetError(f"{self.endpoint} refused: {cause}")
        return reply

    def _check_key(self, certificate: bytes) -> None:
        shown = ""
        with suppress(*UNREADABLE):
            shown = fingerprint_of(x509.load_der_x509_certificate(certificate).public_key())
        if not shown or (self._trusted is not None and shown not in self._trusted):
            raise SignetError(
                f"{self.endpoint} does not have the expected key, so nothing was sent: it is"
                " another machine or a relay, or has a new code or a revoked token;"
                " `signet host status` there shows its code or its fingerprint"
            )
        self.fingerprint, self._trusted = shown, [shown]

    def _no_answer(self, error: Exception) -> SignetError:
        cause = "timed out" if isinstance(error, trio.TooSlowError) else root_cause(error)
        if self.is_in_doubt:
            return ReplyLostError(
                f"{self.endpoint} gave no answer ({printable(cause, 120)}); a claimed host"
                " answers only to a certificate from its operator CA"
            )
        return SignetError(
            f"cannot reach {self.endpoint} ({printable(cause, 120)}); check the address and the"
            " firewall. A host that was claimed without an operator CA has closed its port"
        )


async def _exchange(http: HttpConnection, method: str, path: str, body: bytes) -> tuple[int, bytes]:
    headers = [(b"Host", b"signet"), (b"Content-Length", b"%d" % len(body))]
    head = await http.ask(method, path.encode(), headers, body)
    if (reply := await http.body(documents.MAX_BYTES)) is None:
        raise h11.RemoteProtocolError("the reply is larger than 128 KiB")
    return head.status_code, reply
