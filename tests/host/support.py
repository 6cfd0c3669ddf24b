"""Hosts that run inside a test, and the things that an operator has."""

import base64
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from functools import partial

import trio
import trustme
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from lab.processes import wait_until
from signet.agent.settings import Settings
from signet.host.code import PairingCode
from signet.host.daemon import service
from signet.host.daemon.settings import HostSettings
from signet.host.operator.client import Endpoint, HostClient
from signet.host.protocol import Envelope
from signet.pki import pem
from signet.pki.authority import Authority
from signet.pki.bundle import BUNDLE_KEY, BUNDLE_NAME
from signet.runtime import clock
from signet.runtime.address import Address
from tests.support import ANY_PORT


@contextmanager
def in_background(task):
    """The test's own thread stays free for commands, which have an event loop of their own."""
    stop, faults = threading.Event(), []

    async def run():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(task)
            await trio.to_thread.run_sync(stop.wait, abandon_on_cancel=True)
            nursery.cancel_scope.cancel()

    def main():
        try:
            trio.run(run)
        except BaseExceptionGroup as fault:
            faults.append(fault)

    thread = threading.Thread(target=main, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    if faults:
        raise faults[0]


def host_settings(machine, **changes):
    settings = {
        "mode": "code",
        "address": ANY_PORT,
        "state": machine.state,
        "output_dir": machine.output_dir,
        "pinned": {},
        "defaults": {"signer_name": "example.com/signet", "expiration_seconds": 86400},
        "local": partial(Settings, output_dir=machine.output_dir),
    }
    return HostSettings(**settings | changes)


def make_host(machine, **changes):
    return service.Host(host_settings(machine, **changes))


def bundle_path(site):
    return f"/api/v1/namespaces/{site.home}/configmaps/{BUNDLE_NAME}"


def publish(site, text):
    content = {"metadata": {"name": BUNDLE_NAME}, "data": {BUNDLE_KEY: text}}
    site.plane.create(bundle_path(site).rpartition("/")[0], content)
    site.plane.admin.put(bundle_path(site), json=content).raise_for_status()


def publish_cluster_ca(site, *cas):
    """As kube-controller-manager does. Each is a trustme CA, or text."""
    text = "".join(ca if isinstance(ca, str) else ca.cert_pem.bytes().decode() for ca in cas)
    place = f"/api/v1/namespaces/{site.home}/configmaps"
    content = {"metadata": {"name": "kube-root-ca.crt"}, "data": {"ca.crt": text}}
    site.plane.create(place, content)
    site.plane.admin.put(f"{place}/kube-root-ca.crt", json=content).raise_for_status()


def restore(plane, secret, *, with_data):
    """Create a Secret from its backup, and return the API server's answer."""
    metadata = {key: secret["metadata"][key] for key in ("name", "labels", "annotations")}
    backup = {"metadata": metadata, "type": secret["type"]}
    backup |= {"data": secret["data"]} if with_data else {}
    place = f"/api/v1/namespaces/{secret['metadata']['namespace']}/secrets"
    return plane.admin.post(place, json=backup)


def new_root(site, days_ago=0):
    key, since = Ed25519PrivateKey.generate(), clock.now() - timedelta(days=days_ago)
    root = Authority.create(key, site.authority.root.subject, since, timedelta(days=1)).root
    return pem.of_certificates([root]).decode()


def claim_for(machine, **changes):
    """A good claim, as JSON. Its token is the administrator's."""
    plane = machine.site.plane
    return {
        "id": "0123456789abcdef",
        "assignment": machine.spec(server=plane.url),
        "token": plane.admin_token,
        "server_ca": plane.ca_file.read_text(),
        "tls_server_name": None,
        "issuer_namespace": machine.site.home,
        "bundle": machine.site.bundle_file.read_text(),
        "operator_ca": None,
    } | changes


def post(machine, path, content, secret=None):
    """A call from someone who has the host's code."""
    pairing = machine.pairing()
    code = PairingCode.parse(pairing.code)
    client = HostClient(Endpoint.parse(pairing.address), [code.fingerprint])
    return client.call("POST", path, Envelope(code.secret if secret is None else secret, content))


def token_of(machine):
    [secret] = machine.secrets()
    return base64.b64decode(secret["data"]["token"]).decode()


def wait_for_credential(machine):
    wait_until((machine.output_dir / "tls.crt").exists, "a credential")


def connect(address):
    parsed = Address.parse(address)
    return socket.create_connection((str(parsed.ip), parsed.port))


def is_listening(address):
    try:
        connect(address).close()
    except ConnectionError:
        return False
    return True


class Operator:
    """An operator CA, and a client certificate from it."""

    def __init__(self, directory):
        directory.mkdir()
        ca = trustme.CA()
        leaf = ca.issue_cert("operator.example.com")
        self.ca_file, certificate, key = (directory / n for n in ("ca.crt", "me.crt", "me.key"))
        ca.cert_pem.write_to_path(self.ca_file)
        leaf.cert_chain_pems[0].write_to_path(certificate)
        leaf.private_key_pem.write_to_path(key)
        self.identity = leaf.private_key_and_cert_chain_pem.bytes()
        self.flags = [f"--operator-certificate={certificate}", f"--operator-key={key}"]


def mutual_tls(machine, listener=None):
    """The machine serves and the workload `web` calls. Returns who each of them saw."""

    def greet(connection, side, directory, roots):
        context = ssl.SSLContext(side)
        context.check_hostname, context.verify_mode = False, ssl.CERT_REQUIRED
        context.load_verify_locations(roots)
        context.load_cert_chain((directory / "credential-bundle.pem").resolve())
        with context.wrap_socket(connection, server_side=side == ssl.PROTOCOL_TLS_SERVER) as tls:
            tls.sendall(b"hello")
            assert tls.recv() == b"hello"
            return dict(tls.getpeercert()["subjectAltName"])["URI"]

    site = machine.site
    published = machine.directory / "as-a-pod-mounts-it.pem"
    published.write_text(site.plane.admin.get(bundle_path(site)).json()["data"][BUNDLE_KEY])
    with listener or socket.create_server(("127.0.0.1", 0)) as port, ThreadPoolExecutor() as pool:
        call = socket.create_connection(port.getsockname())
        seen = pool.submit(greet, call, ssl.PROTOCOL_TLS_CLIENT, site.output_dir(), published)
        ours = (machine.output_dir, machine.state.bundle_file)
        return greet(port.accept()[0], ssl.PROTOCOL_TLS_SERVER, *ours), seen.result()
