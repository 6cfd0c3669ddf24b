"""The recipes of docs/programs.md, and a way to run their text as one workload."""

import os
import re
import shlex
import shutil
import signal
import socket
import ssl
import subprocess
import sys
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import attrs
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from lab import CHECKOUT
from lab.processes import SIGNET, Process, clean_environment, free_port
from signet.pki import pem
from tests.pki.certificates import altered

POSTGRES = Path("/usr/lib/postgresql/15/bin")
# PostgreSQL will not run as root. In this user namespace it is still the agent's user.
AS_POSTGRES = ["unshare", "--user", "--map-user=postgres"]
SSL_REQUEST = bytes.fromhex("0000000804d2162f")  # PostgreSQL's first message.


@attrs.frozen
class Recipe:
    """One section of the page: its files, and its three commands."""

    files: dict[str, str]
    agent: str
    serve: str
    call: str

    @classmethod
    def under(cls, heading):
        page = (CHECKOUT / "docs/programs.md").read_text()
        section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
        *files, commands = re.findall(r"```\w+\n(.*?)```", section, flags=re.S)
        # Each file's first line is a comment that names it.
        named = {text.split()[1]: text for text in files}
        return cls(named, *commands.replace("\\\n", "").splitlines())

    @property
    def is_postgres(self):
        return self.serve.startswith("postgres")

    @property
    def is_proxy(self):
        return self.call.startswith("curl")

    @property
    def server_account(self):
        return "db" if self.is_postgres else "api"


class Workload:
    """A recipe in a directory of its own. Only its paths, addresses and ports are changed.

    A server listens on 127.0.0.1, and its client, if that is a proxy, on 127.0.0.2.
    """

    def __init__(self, recipe, site, directory, app_port, account, server=None):
        self.recipe, self.site, self.directory, self.account = recipe, site, directory, account
        self.port = server.port if server else free_port()
        self.identity = directory / "identity"
        self._local_port = free_port()
        self._listens_on = ("127.0.0.1", self._local_port if server else self.port)
        self._changes = {
            "/var/run/interlink": directory,
            "/var/lib/postgresql/data": directory,
            "/run": directory,
            "0.0.0.0": "127.0.0.2" if server else "127.0.0.1",
            "address: api.shop.svc": "address: 127.0.0.1",  # Envoy has its own resolver.
            "8443": self.port,
            "8080": self._local_port,
            "8000": app_port,
        }
        self._environment = clean_environment() | {
            "PATH": f"{Path(sys.executable).parent}:{POSTGRES}:{os.environ['PATH']}:/usr/sbin",
            "PGPORT": str(self.port),
            # In place of cluster DNS.
            "LD_PRELOAD": "libnss_wrapper.so",
            "NSS_WRAPPER_HOSTS": str(directory / "hosts"),
            "GRPC_DNS_RESOLVER": "native",
            "GODEBUG": "netdns=cgo",
            "CGO_ENABLED": "1",
        }
        if recipe.is_postgres and not server:
            self._as_postgres("initdb", "--no-sync", directory)
        (directory / "trust").mkdir(parents=True)
        shutil.copy(site.bundle_file, directory / "trust/ca-bundle.pem")
        (directory / "hosts").write_text(f"127.0.0.1 {recipe.server_account}.shop.svc\n")
        for name, text in recipe.files.items():
            (directory / name).write_text(self._localised(text))
        if recipe.is_postgres and not server:
            roles = recipe.files["roles.sql"].encode()
            self._as_postgres("postgres", "--single", "-D", directory, "postgres", input=roles)

    def agent_command(self, *more):
        flags = shlex.split(self._localised(self.recipe.agent).removeprefix("signet agent"))
        output = f"--output-dir={self.identity}"
        return self.site.agent_command(output, *flags, *more, account=self.account)

    def get_credential(self):
        subprocess.run([*SIGNET, *self.agent_command("--once")], check=True)

    def forge_credential(self):
        """What the agent installed, signed again by another CA of the same name."""
        real = x509.load_pem_x509_certificate((self.identity / "tls.crt").read_bytes())
        forged = pem.of_certificates([altered(real, Ed25519PrivateKey.generate())])
        key = (self.identity / "tls.key").read_bytes()
        (self.identity / "tls.crt").write_bytes(forged)
        (self.identity / "credential-bundle.pem").write_bytes(key + forged)

    @contextmanager
    def serving(self):
        command = ["sh", "-c", f"cd {self.directory}; exec {self._localised(self.recipe.serve)}"]
        if self.recipe.is_postgres:
            command[-1] += " -c unix_socket_directories="
            command = [*AS_POSTGRES, *command]
        process = Process(command, self.directory / "log", self._environment)
        try:
            process.wait_until(self._is_ready, "it to listen", seconds=60)
            yield
        finally:
            os.killpg(process.popen.pid, signal.SIGTERM)  # The group that we started.
            process.popen.wait(20)
            print(process.log.read_text())

    def call(self):
        """What the recipe's last command prints, errors included."""
        command = ["sh", "-c", self._localised(self.recipe.call)]
        with self.serving() if self.recipe.is_proxy else nullcontext():
            done = subprocess.run(
                command,
                cwd=self.directory,
                env=self._environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=60,
            )
        print(f"{self.account} got: {done.stdout}")  # Shown only if the test fails.
        return done.stdout

    def serial_of_server(self):
        """None while the server is reloading."""
        context = ssl.create_default_context(cafile=self.site.bundle_file)
        context.load_cert_chain(self.identity / "credential-bundle.pem")
        context.set_alpn_protocols(["h2", "http/1.1"])
        name = f"{self.recipe.server_account}.shop.svc"
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 10) as plain:
            if self.recipe.is_postgres:
                plain.sendall(SSL_REQUEST)
                plain.recv(1)
            with context.wrap_socket(plain, server_hostname=name) as tls:
                return int(tls.getpeercert()["serialNumber"], 16)

    def _is_ready(self):
        with suppress(OSError), socket.create_connection(self._listens_on):
            log = (self.directory / "log").read_text()
            return not self.recipe.is_postgres or "ready to accept connections" in log

    def _localised(self, text):
        pattern = "|".join(map(re.escape, self._changes))
        return re.sub(pattern, lambda match: str(self._changes[match[0]]), text)

    def _as_postgres(self, *command, **options):
        subprocess.run([*AS_POSTGRES, *command], env=self._environment, check=True, **options)
