"""Programs that others wrote accept our roots and leaves, in the middle of a rotation too."""

import re
import subprocess
import sys
from contextlib import suppress
from datetime import timedelta

import httpx
import pytest
from spiffe import TrustDomain, X509Bundle, X509Svid

from lab.processes import free_port
from signet.ca import rotation
from signet.ca.directory import bootstrap
from signet.ca.keyring import CaFiles, Keyring
from signet.http import tls
from signet.pki import leaf, pem
from signet.pki.authority import BACKDATE
from signet.pki.names import Account, SpiffeId
from signet.runtime.clock import now
from tests.pki.certificates import new_authority
from tests.pki.requests import KEY, P256_KEY

WEB = SpiffeId("example.com", Account("shop", "web"))


# Its name is too long for a common name, so its leaf has no subject.
LONG = SpiffeId("example.com", Account("shop", "w" * 63))
SERVICES = {"service": WEB, "long": LONG}


@pytest.fixture
def overlap(tmp_path):
    """A directory with bundle.pem, its roots, a leaf of each and of a stranger, and SERVICES."""
    bootstrap(tmp_path, "Root", timedelta(days=30), now())
    rotation.add_successor(tmp_path, rotation.Successor(now(), timedelta(days=36500)))
    keyring = Keyring.parse(CaFiles.read(tmp_path / "ca.crt", tmp_path / "ca.key"))
    authorities = [*keyring.authorities.values(), new_authority(now())]
    for name, authority in zip(("old", "new", "stranger"), authorities, strict=True):
        built = leaf.build(authority, WEB, KEY.public_key(), now() - BACKDATE, timedelta(hours=1))
        (tmp_path / f"{name}.crt").write_bytes(pem.of_certificates([built]))
        (tmp_path / f"{name}-root.crt").write_bytes(pem.of_certificates([authority.root]))
    (tmp_path / "tls.key").write_bytes(pem.of_key(KEY))
    for name, identity in SERVICES.items():
        names, start = identity.account.dns_names("cluster.local"), now() - BACKDATE
        built = leaf.build(
            authorities[0], identity, P256_KEY.public_key(), start, timedelta(hours=1), names
        )
        (tmp_path / f"{name}.crt").write_bytes(pem.of_certificates([built]))
    return tmp_path


@pytest.mark.parametrize("purpose", ["sslserver", "sslclient"])
@pytest.mark.parametrize("name", ["old", "new", "stranger", *SERVICES])
def test_openssl_verifies_strictly(overlap, name, purpose):
    options = ["-x509_strict", "-check_ss_sig", "-purpose", purpose, "-CAfile", "bundle.pem"]
    done = subprocess.run(["openssl", "verify", *options, f"{name}.crt"], cwd=overlap)
    assert (done.returncode == 0) == (name != "stranger")


@pytest.mark.parametrize(
    ("host", "matches"),
    [
        ("web.shop.svc", True),
        ("web-0.web.shop.svc", True),
        ("web.shop.svc.cluster.local", True),
        ("web-0.web.shop.svc.cluster.local", True),
        ("web", False),
        ("web.shop", False),
        ("db.shop.svc", False),
        ("a.b.web.shop.svc", False),
    ],
)
def test_openssl_verifies_a_service_by_name(overlap, host, matches):
    options = ["-x509_strict", "-verify_hostname", host, "-CAfile", "bundle.pem"]
    done = subprocess.run(["openssl", "verify", *options, "service.crt"], cwd=overlap)
    assert (done.returncode == 0) == matches


@pytest.mark.parametrize("name", SERVICES)
def test_the_spiffe_package_accepts_a_service(overlap, name):
    svid = X509Svid.parse((overlap / f"{name}.crt").read_bytes(), pem.of_key(P256_KEY))
    assert str(svid.spiffe_id) == str(SERVICES[name])


@pytest.mark.parametrize("name", ["old", "new"])
def test_the_spiffe_package_accepts_them(overlap, name):
    svid = X509Svid.parse((overlap / f"{name}.crt").read_bytes(), pem.of_key(KEY))
    bundle = X509Bundle.parse(TrustDomain("example.com"), (overlap / "bundle.pem").read_bytes())
    [root] = pem.certificates((overlap / f"{name}-root.crt").read_bytes())
    assert str(svid.spiffe_id) == str(WEB)
    assert root in bundle.x509_authorities
    svid.leaf.verify_directly_issued_by(root)


@pytest.mark.e2e
@pytest.mark.parametrize(
    "name", ["old.crt", "old-root.crt", "new-root.crt", "service.crt", "long.crt"]
)
def test_pkilint_finds_nothing(overlap, name):
    command = [
        sys.executable,
        "-m",
        "pkilint.bin.lint_pkix_cert",
        "lint",
        "-s",
        "NOTICE",
        "-f",
        "CSV",
    ]
    done = subprocess.run([*command, overlap / name], capture_output=True, text=True)
    header, *findings = done.stdout.strip().splitlines()
    assert header.startswith("node_path")
    # It calls every spiffe:// URI invalid, and every wildcard, which RFC 5280 leaves to others.
    known = re.compile(r'pkix\.invalid_uri_syntax|pkix\.invalid_domain_name_syntax,.*: ""\*\.')
    assert [line for line in findings if not known.search(line)] == []


@pytest.mark.e2e
def test_go_verifies_them(overlap, plane):
    port = free_port()
    url = f"https://127.0.0.1:{port}"
    serving = plane.directory / "serving.pem"

    def is_accepted(name):
        pair = (overlap / "tls.key").read_bytes() + (overlap / f"{name}.crt").read_bytes()
        with suppress(httpx.TransportError):
            context = tls.client_context(plane.ca_file.read_bytes(), pair)
            return httpx.get(f"{url}/version", verify=context, trust_env=False).is_success
        return False

    with plane.spawn(
        "verifier",
        plane.programs / "etcd",
        f"--data-dir={overlap}/etcd",
        f"--listen-client-urls={url}",
        f"--advertise-client-urls={url}",
        f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
        f"--cert-file={serving}",
        f"--key-file={serving}",
        f"--trusted-ca-file={overlap}/bundle.pem",
        "--client-cert-auth",
    ) as etcd:
        etcd.wait_until(lambda: is_accepted("old"), "etcd to accept a leaf of the old root")
        assert (is_accepted("new"), is_accepted("stranger")) == (True, False)
