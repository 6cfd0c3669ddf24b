"""A workload: a real agent, and an application that uses the files which the agent keeps."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import attrs
from cryptography import x509

from lab.reload_listener import ReloadListener
from lab.site import Site


@attrs.frozen
class Peer:
    """What one end of a connection has verified of the other."""

    certificate: x509.Certificate
    protocol: str | None
    said: str

    @property
    def identity(self) -> str:
        names = self.certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
        [uri] = names.value.get_values_for_type(x509.UniformResourceIdentifier)
        return uri


class Workload:
    """Reads its files only when the agent asks for a reload."""

    def __init__(self, site: Site, account: str, *agent_flags: str) -> None:
        self.account = account
        self.reloads = ReloadListener(self._load)
        self._site = site
        self._credential = site.output_dir(account) / "credential-bundle.pem"
        self._agent_flags = (f"--reload-address={self.reloads.address}", *agent_flags)

    def __enter__(self) -> Self:
        self.agent = self._site.start_agent(*self._agent_flags, account=self.account)
        self.reloads.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.reloads.__exit__()

    def wait_for_reload(self, count: int) -> None:
        self.agent.wait_until(lambda: len(self.reloads.arrivals) >= count, "a reload")

    def call(self, server: "Workload") -> tuple[Peer, Peer]:
        """Mutual TLS over loopback. Returns the server as we saw it, and us as it saw us."""
        return self._connect(server, self._contexts[ssl.PROTOCOL_TLS_CLIENT], None)

    def call_by_name(self, server: "Workload", name: str) -> Peer:
        """As any Python client would: it is given the roots and its own credential, and no more."""
        context = ssl.create_default_context(cafile=self._site.bundle_file)
        context.load_cert_chain(self._credential)
        return self._connect(server, context, name)[0]

    def _connect(
        self, server: "Workload", context: ssl.SSLContext, name: str | None
    ) -> tuple[Peer, Peer]:
        serving = server._contexts[ssl.PROTOCOL_TLS_SERVER]
        with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as threads:
            connection = socket.create_connection(listener.getsockname())
            served = threads.submit(server._greet, listener.accept()[0], serving, None)
            return self._greet(connection, context, name), served.result()

    def _greet(self, connection: socket.socket, context: ssl.SSLContext, name: str | None) -> Peer:
        connection.settimeout(10)
        is_server = context.protocol == ssl.PROTOCOL_TLS_SERVER
        with context.wrap_socket(connection, server_side=is_server, server_hostname=name) as tls:
            tls.sendall(f"hello from {self.account}".encode())
            certificate = x509.load_der_x509_certificate(tls.getpeercert(True) or b"")
            return Peer(certificate, tls.version(), tls.recv().decode())

    def _load(self) -> None:
        sides = (ssl.PROTOCOL_TLS_CLIENT, ssl.PROTOCOL_TLS_SERVER)
        contexts = {side: ssl.SSLContext(side) for side in sides}
        for context in contexts.values():
            context.check_hostname = False  # A peer is known by its SPIFFE ID.
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(self._site.bundle_file)
            context.load_cert_chain(self._credential)
        self._contexts = contexts
