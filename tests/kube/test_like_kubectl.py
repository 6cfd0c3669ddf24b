"""The same kubeconfigs, given to kubectl and to Signet, against a real API server.

Both ask the server who they are. They must get the same answer, and an exec plugin must be told the
same by both. The two last tables list where they differ on purpose.
"""

import base64
import json
import os
import ssl
import sys
from contextlib import AsyncExitStack, suppress

import pytest
import trio
import trustme
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from lab.control_plane import ControlPlane
from signet.errors import SignetError
from signet.kube import cluster
from signet.kube.client import Api
from signet.pki import pem
from tests.kube.gateway import OPEN, SOCKS_LOGIN, SOCKS_OPEN, Gateway
from tests.pki.certificates import altered, named

pytestmark = pytest.mark.e2e

EXEC = "client.authentication.k8s.io"
REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
ADMIN, ROBOT, CAROL = "admin", "system:serviceaccount:default:robot", "carol"
REFUSED = None
CLIENT_CA = trustme.CA()

# It notes what it was told, and prints the file that lies beside it.
PLUGIN = """#!/bin/sh
printf '%s\\0' "$KUBERNETES_EXEC_INFO" "$PROFILE" "$@" > "$0.told"
exec /bin/cat "$0.answer"
"""


def b64(content):
    return base64.b64encode(content).decode()


def client_files(key=None, form=serialization.PrivateFormat.TraditionalOpenSSL):
    """Carol's certificate and key. By default the key is EC, as k3s writes it."""
    issued = CLIENT_CA.issue_cert("carol")
    key = key or serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
    certificate = altered(
        x509.load_pem_x509_certificate(issued.cert_chain_pems[0].bytes()),
        serialization.load_pem_private_key(CLIENT_CA.private_key_pem.bytes(), None),
        subject_name=named(CAROL),
        public_key=key.public_key(),
    )
    key_pem = key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())
    return pem.of_certificates([certificate]), key_pem


CERTIFICATE, KEY = client_files()


def inline(certificate=CERTIFICATE, key=KEY):
    return {"client-certificate-data": b64(certificate), "client-key-data": b64(key)}


def rsa_user(bits, **options):
    return inline(*client_files(rsa.generate_private_key(65537, bits), **options))


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    """Unlike the shared one, it takes client certificates."""
    CLIENT_CA.cert_pem.write_to_path(client_ca := tmp_path_factory.mktemp("clients") / "ca.crt")
    with ControlPlane(flags=[f"--client-ca-file={client_ca}"]) as running:
        running.robot_token = running.token("default", "robot")
        yield running


class Home:
    """Where a row writes its kubeconfig and the files that it names."""

    def __init__(self, plane, directory):
        self.plane, self.directory = plane, directory
        self.ca = plane.ca_file.read_bytes()
        self.admin, self.robot = {"token": plane.admin_token}, {"token": plane.robot_token}
        self.proxies = {}

    def file(self, name, content):
        (path := self.directory / name).parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def config(self, user=None, server=None, name="lab", **top):
        where = {"server": self.plane.url, "certificate-authority-data": b64(self.ca)}
        where = {key: value for key, value in (where | (server or {})).items() if value is not None}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "preferences": {},
            "current-context": name,
            "clusters": [{"name": name, "cluster": where}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "users": [{"name": name, "user": self.admin if user is None else user}],
        } | top

    def text(self, *arguments, **options):
        return yaml.safe_dump(self.config(*arguments, **options))

    def plugin(self, status=None, version="v1beta1", answer=None, **spec):
        """A user whose plugin gives this status; by default, the robot's token."""
        head = {"apiVersion": f"{EXEC}/{version}", "kind": "ExecCredential"}
        whole = head | {"spec": {}, "status": self.robot if status is None else status}
        self.file("bin/login.answer", json.dumps(whole) if answer is None else answer(whole))
        (self.directory / self.file("bin/login", PLUGIN)).chmod(0o755)
        return {"exec": {"apiVersion": head["apiVersion"], "command": "login"} | spec}

    def told(self):
        """What the plugin was last told, if it ran."""
        with suppress(FileNotFoundError):
            info, *rest, _ = (path := self.directory / "bin/login.told").read_text().split("\0")
            path.unlink()
            return json.loads(info), rest
        return None


def oidc(home, token):
    config = {"client-id": "kubernetes", "idp-issuer-url": home.plane.url, "id-token": token}
    return {"auth-provider": {"name": "oidc", "config": config}}


def ca_file(name):
    return {"certificate-authority": name, "certificate-authority-data": None}


def ca_data(content):
    return {"certificate-authority-data": b64(content)}


def exec_extension(config):
    others = {"name": "other", "extension": {"a": 1}}
    return {"extensions": [others, {"name": f"{EXEC}/exec", "extension": config}]}


PAIR = {"clientCertificateData": CERTIFICATE.decode(), "clientKeyData": KEY.decode()}
NO_CERTIFICATE = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
ARN = "arn:aws:eks:eu-west-1:111122223333:cluster/lab"
MINIKUBE = {"last-update": "Sat, 02 Jan 2027 10:00:00 CET", "provider": "minikube.sigs.k8s.io"}

# Each row gives a kubeconfig, or a list of them for KUBECONFIG, and who the server then sees.
AS_TOOLS_WRITE_THEM = {
    "kind, kubeadm": (CAROL, lambda h: h.config(rsa_user(2048), name="kubernetes-admin@kind")),
    "k3s": (CAROL, lambda h: h.config(inline(CERTIFICATE + CLIENT_CA.cert_pem.bytes()))),
    "minikube": (
        CAROL,
        lambda h: h.config(
            {
                "client-certificate": h.file("profiles/client.crt", CERTIFICATE),
                "client-key": str(h.directory / h.file("profiles/client.key", KEY)),
            },
            ca_file(h.file("ca.crt", h.ca))
            | {"extensions": [{"name": "cluster_info", "extension": MINIKUBE}]},
        ),
    ),
    "kubelet": (
        CAROL,
        lambda h: h.config(
            dict.fromkeys(["client-certificate", "client-key"], h.file("a.pem", CERTIFICATE + KEY))
        ),
    ),
    "kops": (CAROL, lambda h: h.config(inline() | {"username": "admin", "password": "old"})),
    "EKS": (
        ROBOT,
        lambda h: h.config(
            h.plugin(
                h.robot | {"expirationTimestamp": "2999-01-01T00:00:00Z"},
                args=["--region", "eu-west-1", "eks", "get-token", "--output", "json"],
                env=[{"name": "PROFILE", "value": "prod"}],
            ),
            name=ARN,
        ),
    ),
    "eksctl": (
        ROBOT,
        lambda h: h.config(h.plugin(args=None, env=None, provideClusterInfo=False)),
    ),
    "GKE": (
        ROBOT,
        lambda h: h.config(h.plugin(installHint="Install it\nby hand", provideClusterInfo=True)),
    ),
    "AKS, local account": (CAROL, lambda h: h.config(rsa_user(2048) | h.robot)),
    "AKS, kubelogin": (
        ROBOT,
        lambda h: h.config(h.plugin(args=["get-token", "-l", ""], interactiveMode="IfAvailable")),
    ),
    "OpenShift": (ADMIN, lambda h: h.config(name="default/api-lab:6443/kube:admin")),
    "Rancher": (ADMIN, lambda h: h.text().replace(b64(h.ca), folded(b64(h.ca)))),
    "Teleport": (
        CAROL,
        lambda h: h.config(
            h.plugin(PAIR, command=str(h.directory / "bin/login")),
            {"server": h.plane.url.replace("127.0.0.1", "localhost")}
            | {"tls-server-name": "10.96.0.1"},
        ),
    ),
    "Pinniped, Cluster Inventory": (
        ROBOT,
        lambda h: h.config(
            h.plugin(version="v1", interactiveMode="Never", provideClusterInfo=True),
            exec_extension({"audience": "lab", "port": 8, "more": [True, None]})
            | {"tls-server-name": "localhost", "disable-compression": True},
        ),
    ),
    "Dex, Gangway": (ROBOT, lambda h: h.config(oidc(h, h.plane.robot_token))),
}

USERS = {
    "a token file": (
        ROBOT,
        lambda h: h.config({"tokenFile": h.file("t", h.robot["token"] + "\n")}),
    ),
    "a token and a file": (
        ROBOT,
        lambda h: h.config(h.admin | {"tokenFile": h.file("t", h.robot["token"])}),
    ),
    "a token and no file": (ADMIN, lambda h: h.config(h.admin | {"tokenFile": "absent"})),
    "no token file": (REFUSED, lambda h: h.config({"tokenFile": "absent"})),
    "a wrong token": (REFUSED, lambda h: h.config({"token": "wrong"})),
    "a left-over username": (CAROL, lambda h: h.config(inline() | {"username": "admin"})),
    "a left-over password": (CAROL, lambda h: h.config(inline() | {"password": "old"})),
    "a left-over key": (ADMIN, lambda h: h.config(h.admin | {"client-key-data": b64(KEY)})),
    "empty fields": (ADMIN, lambda h: h.config(h.admin | {"as": "", "as-user-extra": None})),
    "a username alone": (REFUSED, lambda h: h.config({"username": "a", "password": "b"})),
    "a username and a token": (REFUSED, lambda h: h.config(h.admin | {"username": "a"})),
    "a PKCS #8 key": (
        CAROL,
        lambda h: h.config(rsa_user(2048, form=serialization.PrivateFormat.PKCS8)),
    ),
    "no key": (REFUSED, lambda h: h.config({"client-certificate-data": b64(CERTIFICATE)})),
    "another's key": (REFUSED, lambda h: h.config(inline(key=client_files()[1]))),
    "impersonation": (
        "zo\u00eb",
        lambda h: h.config(
            h.admin
            | {"as": "zo\u00eb", "as-uid": "7", "as-groups": ["a", "b c"]}
            | {"as-user-extra": {"example.com/why": ["one", "two"]}}
        ),
    ),
    "impersonation by a plugin's user": ("z", lambda h: h.config(h.plugin(h.admin) | {"as": "z"})),
    "impersonation with no right": (REFUSED, lambda h: h.config(h.robot | {"as": "admin"})),
    "groups and no user": (REFUSED, lambda h: h.config(h.admin | {"as-groups": ["a"]})),
    "a removed auth-provider": (REFUSED, lambda h: h.config({"auth-provider": {"name": "gcp"}})),
}

PLUGINS = {
    "a relative command": (ROBOT, lambda h: h.config(h.plugin(command="./bin/login"))),
    "a PATH of its own": (
        ROBOT,
        lambda h: h.config(h.plugin(env=[{"name": "PATH", "value": "/absent"}])),
    ),
    "a variable with no value": (ROBOT, lambda h: h.config(h.plugin(env=[{"name": "PROFILE"}]))),
    "a null variable": (
        ROBOT,
        lambda h: h.config(h.plugin(env=[{"name": "PROFILE", "value": None}])),
    ),
    "the CA as a file": (
        ROBOT,
        lambda h: h.config(h.plugin(provideClusterInfo=True), ca_file(h.file("ca.crt", h.ca))),
    ),
    "a config that it did not ask for": (ROBOT, lambda h: h.config(h.plugin(), exec_extension({}))),
    "a token and a certificate": (CAROL, lambda h: h.config(h.plugin(h.robot | PAIR))),
    "an empty token and a certificate": (CAROL, lambda h: h.config(h.plugin({"token": ""} | PAIR))),
    "a token and half a pair": (
        REFUSED,
        lambda h: h.config(h.plugin(h.robot | {"clientKeyData": KEY.decode()})),
    ),
    "an empty status": (REFUSED, lambda h: h.config(h.plugin({}))),
    "a time in nanoseconds": (ROBOT, lambda h: expiring(h, "2999-01-01T00:00:00.123456789+02:00")),
    "a time that has passed": (ROBOT, lambda h: expiring(h, "0001-01-01T00:00:00Z")),
    "a null time": (ROBOT, lambda h: expiring(h, None)),
    "a time with no zone": (REFUSED, lambda h: expiring(h, "2999-01-01T00:00:00")),
    "an answer in YAML": (ROBOT, lambda h: h.config(h.plugin(answer=yaml.safe_dump))),
    "an answer with tabs": (
        ROBOT,
        lambda h: h.config(h.plugin(answer=lambda whole: json.dumps(whole, indent="\t"))),
    ),
    "an answer in another version": (
        REFUSED,
        lambda h: h.config(h.plugin(version="v1", apiVersion=f"{EXEC}/v1beta1")),
    ),
    "an unknown version": (REFUSED, lambda h: h.config(h.plugin(version="v2"))),
    "one that needs a terminal": (REFUSED, lambda h: h.config(h.plugin(interactiveMode="Always"))),
    "one that is not installed": (REFUSED, lambda h: h.config(h.plugin(command="./absent"))),
    "one beside a token": (ADMIN, lambda h: h.config(h.plugin() | h.admin)),
    "one beside a certificate": (CAROL, lambda h: h.config(h.plugin() | inline())),
    "one beside a key": (ROBOT, lambda h: h.config(h.plugin() | {"client-key-data": b64(KEY)})),
    "one beside a username": (REFUSED, lambda h: h.config(h.plugin() | {"username": "a"})),
}

SERVERS = {
    "a final slash": (ADMIN, lambda h: h.config(server={"server": f"{h.plane.url}/"})),
    "verification left on": (ADMIN, lambda h: h.config(server={"insecure-skip-tls-verify": False})),
    "another CA": (REFUSED, lambda h: h.config(server=ca_data(CLIENT_CA.cert_pem.bytes()))),
    "two CAs": (ADMIN, lambda h: h.config(server=ca_data(CLIENT_CA.cert_pem.bytes() + h.ca))),
    "a bad CA first": (ADMIN, lambda h: h.config(server=ca_data(NO_CERTIFICATE + h.ca))),
    "a CA with a title and CRLF": (
        ADMIN,
        lambda h: h.config(server=ca_data("\u00c9\n".encode() + h.ca.replace(b"\n", b"\r\n"))),
    ),
    "another name": (REFUSED, lambda h: h.config(server={"tls-server-name": "api.example.com"})),
    **{
        f"a proxy: {kind}": (ADMIN, lambda h, k=kind: h.config(server={"proxy-url": h.proxies[k]}))
        for kind in ("http://", "https://", "socks5://", "socks5://me:secret@")
    },
}

FILES = {
    "JSON with tabs": (ADMIN, lambda h: json.dumps(h.config(), indent="\t")),
    "tabs after colons": (ADMIN, lambda h: h.text().replace(": ", ":\t")),
    "tabs at the ends of lines": (ADMIN, lambda h: h.text().replace("\n", "\t\n")),
    "CRLF and a byte-order mark": (ADMIN, lambda h: "\ufeff" + h.text().replace("\n", "\r\n")),
    "UTF-16, from PowerShell": (ADMIN, lambda h: h.text().encode("utf-16")),
    "document markers": (ADMIN, lambda h: f"---\n{h.text()}---\n"),
    "a second document": (ADMIN, lambda h: f"{h.text()}---\n{h.text(h.robot)}"),
    "a key given twice": (ADMIN, lambda h: f"current-context: other\n{h.text()}"),
    "an anchor and a merge": (
        ADMIN,
        lambda h: f"x: &a {json.dumps(h.admin)}\n" + h.text({"_": 1}).replace("_: 1", "<<: *a"),
    ),
    "a name like a date": (ADMIN, lambda h: h.text(name="N").replace(": N\n", ": 2027-13-45\n")),
    "a name that ends in a space": (ADMIN, lambda h: h.config(name="lab ")),
    "plain scalars": (
        ROBOT,
        lambda h: (
            h.text(
                h.plugin(args=["ARG"], provideClusterInfo=True), exec_extension({"since": "SINCE"})
            )
            .replace("- ARG\n", "- =\n      - 1:30\n")
            .replace(": SINCE\n", ": 2027-01-02T03:04:05Z\n")
        ),
    ),
    "no apiVersion or kind": (ADMIN, lambda h: h.config(apiVersion=None, kind=None)),
    "no current context": (REFUSED, lambda h: h.config(**{"current-context": ""})),
    "an unknown context": (REFUSED, lambda h: h.config(**{"current-context": "other"})),
    "null users": (REFUSED, lambda h: h.config(users=None)),
    "a name given twice": (REFUSED, lambda h: h.config(users=h.config()["users"] * 2)),
    "a broken entry that is not used": (
        ADMIN,
        lambda h: h.config(users=[{"name": "x", "user": {"exec": {}}}, *h.config()["users"]]),
    ),
    "merged: the first wins": (ROBOT, lambda h: [h.config(h.robot), h.config()]),
    "merged: entries are not mixed": (ROBOT, lambda h: [h.config(h.robot), h.config(inline())]),
    "merged: kubectx": (
        ROBOT,
        lambda h: [{"current-context": "b"}, h.config(), h.config(h.robot, name="b")],
    ),
    "merged: empty files": (ADMIN, lambda h: ["", "# Nothing\n", {"clusters": None}, h.config()]),
    "merged: a broken file": (REFUSED, lambda h: [h.config(), "a: ["]),
}

# kubectl takes these, and Signet does not: the words in its error, and the reason.
STRICTER = {
    "whoever answered would get the credentials, and could pose as the API server": (
        "insecure-skip-tls-verify is not allowed",
        lambda h: h.config(server=ca_file(None) | {"insecure-skip-tls-verify": True}),
    ),
    "Python's TLS takes no RSA key below 2048 bits, since such a key can be broken": (
        "cannot use the TLS certificate and key",
        lambda h: h.config(rsa_user(1024)),
    ),
}

# kubectl refuses these. Each has only one meaning, so Signet reads them.
LENIENT = {
    "a CA inline and as a file": lambda h: h.config(server={"certificate-authority": "absent"}),
    "a v1 plugin with no interactiveMode": lambda h: h.config(h.plugin(h.admin, "v1")),
    "a v1alpha1 plugin, as for kubectl 1.22": lambda h: h.config(h.plugin(h.admin, "v1alpha1")),
    "a plugin's answer with no apiVersion": lambda h: h.config(
        h.plugin(answer=lambda _: json.dumps({"status": h.admin}))
    ),
    "a number for a name": lambda h: h.config(name=1),
}


def folded(text):
    """A double-quoted scalar over several lines."""
    return '"' + "\\\n      ".join(text[at : at + 76] for at in range(0, len(text), 76)) + '"'


def expiring(home, moment):
    return home.config(home.plugin(home.robot | {"expirationTimestamp": moment}))


@pytest.fixture
async def home(plane, tmp_path, monkeypatch):
    made = Home(plane, tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}/bin{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("KUBERNETES_MASTER", plane.url)  # Or kubectl would try port 8080.
    answers = {"socks5://": SOCKS_OPEN, "socks5://me:secret@": SOCKS_LOGIN}
    async with AsyncExitStack() as proxies:
        for kind in ("http://", "https://", *answers):
            gateway = Gateway(plane, tmp_path)
            gateway.answer = answers.get(kind, OPEN)
            if kind == "https://":
                gateway.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                plane.serving_ca.issue_cert("127.0.0.1").configure_cert(gateway.tls)
            made.proxies[kind] = await proxies.enter_async_context(gateway.listening(kind))
        yield made


@pytest.fixture
def use(home, monkeypatch):
    def write(row):
        configs = made if isinstance(made := row(home), list) else [made]
        texts = (yaml.safe_dump(c) if isinstance(c, dict) else c for c in configs)
        names = [home.file(f"config-{number}", text) for number, text in enumerate(texts)]
        paths = [str(home.directory / name) for name in ("absent", *names, names[0])]
        monkeypatch.setenv("KUBECONFIG", os.pathsep.join(["", *paths]))

    return write


def kubectl_command(plane):
    return [plane.programs / "kubectl", "auth", "whoami", "--output=json"]


async def kubectl_is(home):
    done = await trio.run_process(kubectl_command(home.plane), capture_stdout=True, check=False)
    return REFUSED if done.returncode else json.loads(done.stdout)["status"]["userInfo"]


async def signet_is():
    async with Api(cluster.find()) as api:
        return (await api.create(REVIEWS, {}))["status"]["userInfo"]


SAME = AS_TOOLS_WRITE_THEM | USERS | PLUGINS | SERVERS | FILES


@pytest.mark.parametrize(("username", "row"), SAME.values(), ids=SAME)
async def test_signet_is_who_kubectl_is(home, use, username, row):
    use(row)
    expected, told = await kubectl_is(home), home.told()
    assert (expected and expected["username"]) == username
    if expected is REFUSED:
        with pytest.raises(SignetError):
            await signet_is()
    else:
        assert (await signet_is(), home.told()) == (expected, told)


@pytest.mark.parametrize(("cause", "row"), STRICTER.values(), ids=STRICTER)
async def test_where_signet_is_stricter(home, use, cause, row):
    use(row)
    assert await kubectl_is(home)
    with pytest.raises(SignetError, match=cause):
        await signet_is()


@pytest.mark.parametrize("row", LENIENT.values(), ids=LENIENT)
async def test_where_signet_is_more_lenient(home, use, row):
    use(row)
    assert await kubectl_is(home) is REFUSED
    assert (await signet_is())["username"] == ADMIN


@pytest.mark.parametrize("mode", [None, "IfAvailable", "Always", "Never"])
async def test_a_plugin_gets_the_terminal_when_kubectl_gives_it(home, use, mode):
    use(lambda h: h.config(h.plugin(h.admin, interactiveMode=mode)))
    home.file("bin/login", PLUGIN.replace("\n", "\n[ -t 0 ] && read -r PROFILE\n", 1))
    told = []
    for command in (kubectl_command(home.plane), [sys.executable, "-m", "signet", "host", "list"]):
        keyboard, terminal = os.openpty()
        with os.fdopen(keyboard, "wb", buffering=0) as typed, os.fdopen(terminal) as stdin:
            typed.write(b"123456\n")
            await trio.run_process(command, stdin=stdin)
        told.append(home.told())
    assert told[1] == told[0]
    assert told[0][1] == ["" if mode == "Never" else "123456"]
