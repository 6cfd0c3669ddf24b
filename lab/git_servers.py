"""A repository served for fetching, over HTTPS or SSH, by Git's and OpenSSH's own programs."""

import base64
import getpass
import os
import secrets
import shlex
import shutil
import ssl
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import attrs
import trustme

from lab.git_repository import ENVIRONMENT, Key, Repository
from lab.processes import Process, free_port

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")


@attrs.define
class HttpsServer:
    url: str
    credential: Path
    ca_bundle: Path
    login: str  # `user:token`
    requests: list[str] = attrs.field(factory=list)
    # If set, the status, headers and text that answer every request.
    fixed_reply: tuple[int, dict[str, str], bytes] | None = None
    protocol_version: int = 2  # Older servers, and most sshd's, give the client version 0.


@attrs.frozen
class SshServer:
    url: str
    credential: Path
    known_hosts: Path


@contextmanager
def serve_https(
    repository: Repository, directory: Path, host: str = "127.0.0.1"
) -> Iterator[HttpsServer]:
    """`directory` receives the files that a client needs."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            served.requests.append(self.path)
            status, headers, body = served.fixed_reply or _answer(self, repository, served)
            self.send_response(status)
            for name, value in (headers | {"Content-Length": str(len(body))}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def do_POST(self) -> None:
            self.do_GET()

        def log_message(self, *_: object) -> None:
            pass

    ca, tls, token = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), secrets.token_hex()
    ca.issue_cert(host).configure_cert(tls)
    with ThreadingHTTPServer((host, 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        url = f"https://{host}:{server.server_port}/{repository.path.name}"
        login = f"x-access-token:{token}"
        served = HttpsServer(url, directory / "token", directory / "git-ca.pem", login)
        served.credential.touch(0o600)
        served.credential.write_text(f"{token}\n")
        served.ca_bundle.write_bytes(ca.cert_pem.bytes())
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield served
        finally:
            server.shutdown()


def _answer(
    request: BaseHTTPRequestHandler, repository: Repository, served: HttpsServer
) -> tuple[int, dict[str, str], bytes]:
    login = base64.b64encode(served.login.encode()).decode()
    if request.headers["Authorization"] != f"Basic {login}":
        return 401, {"WWW-Authenticate": "Basic"}, b""
    path, _, query = request.path.partition("?")
    cgi = {
        "GIT_PROJECT_ROOT": str(repository.path.parent),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": f"version={served.protocol_version}",
        "REQUEST_METHOD": request.command,
        "PATH_INFO": path,
        "QUERY_STRING": query,
        "CONTENT_TYPE": request.headers.get("Content-Type", ""),
        "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
    }
    content = request.rfile.read(int(request.headers.get("Content-Length", 0)))
    done = subprocess.run(
        ["git", "http-backend"], input=content, env=ENVIRONMENT | cgi, capture_output=True
    )
    head, _, body = done.stdout.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
    return int(headers.pop("Status", "200").split()[0]), headers, body


@contextmanager
def serve_ssh(
    repository: Repository, directory: Path, host: str = "127.0.0.1"
) -> Iterator[SshServer]:
    """An sshd of our own, whose one key can do nothing but fetch that repository."""
    host_key, client_key = (Key.generate(directory / name) for name in ("host", "client"))
    port = free_port()
    fetch_only = f"git upload-pack {shlex.quote(str(repository.path))}"
    (directory / "authorized").write_text(f'restrict,command="{fetch_only}" {client_key.public}\n')
    (directory / "known_hosts").write_text(f"[{host}]:{port} {host_key.public}\n")
    options = {
        "ListenAddress": f"{host}:{port}",
        "HostKey": host_key.path,
        "AuthorizedKeysFile": directory / "authorized",
        "AuthenticationMethods": "publickey",
        "AcceptEnv": "GIT_PROTOCOL",
        "KexAlgorithms": "curve25519-sha256",  # The quickest.
        "PidFile": "none",
        "StrictModes": "no",  # The files are under a temporary directory.
    }
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # Where sshd confines its unprivileged half.
    command = [SSHD, "-D", "-e", "-f", os.devnull, *(f"-o{k}={v}" for k, v in options.items())]
    with Process(command, directory / "sshd.log") as sshd:
        sshd.wait_until(lambda: "Server listening" in sshd.log.read_text(), "sshd to listen")
        url = f"ssh://{getpass.getuser()}@{host}:{port}{repository.path}"
        yield SshServer(url, client_key.path, directory / "known_hosts")
