import json
from datetime import timedelta

import pytest

from signet.agent.directory import IdentityDirectory
from signet.ca.directory import bootstrap
from signet.doctor.finding import span
from signet.pki import leaf, pem
from signet.pki.authority import short_name
from signet.pki.names import SpiffeId
from signet.runtime.clock import now
from tests.pki.certificates import altered, named, new_authority
from tests.pki.requests import COMMON_NAME, KEY, P256_KEY, request_pem
from tests.pki.strangers import STRANGERS

WEB = SpiffeId.parse("spiffe://example.com/ns/shop/sa/web")
HOUR = timedelta(hours=1)
STRANGER = new_authority(now())


@pytest.fixture
def authority(tmp_path, monkeypatch):
    """Here are ca/, a request, and pod/ laid out as a pod has it."""
    monkeypatch.chdir(tmp_path)
    made = bootstrap(tmp_path / "ca", "Root", timedelta(days=30), now())
    (tmp_path / "pod/identity").mkdir(parents=True)
    (tmp_path / "pod/ca-bundle.pem").write_bytes(pem.of_certificates([made.root]))
    (tmp_path / "web.csr").write_bytes(request_pem(WEB))
    IdentityDirectory(tmp_path / "pod/identity").install(leaf.Svid(KEY, leaf_of(made)))
    return made


def leaf_of(authority, age=timedelta(0)):
    return leaf.build(authority, WEB, KEY.public_key(), now() - age, HOUR)


def report(signet, *arguments):
    done = signet("inspect", "--json", *arguments)
    parsed = json.loads(done.out)
    assert done.status == (0 if parsed["ok"] else 1)
    return parsed["items"]


@pytest.mark.parametrize("path", ["pod/identity", "pod/identity/credential-bundle.pem"])
def test_an_identity_is_explained(signet, authority, path):
    [item] = report(signet, path)
    assert (item["identity"], item["key_matches"], item["problems"]) == (str(WEB), True, [])
    assert item["chain"].startswith(f"signed by root {short_name(authority.root)}")
    assert 3590 < item["seconds_left"] <= 3600
    assert "  time left    59 min" in signet("inspect", path).out


def test_a_ca_a_bundle_and_a_request_are_explained(signet, authority):
    [root], [bundled], [request] = (report(signet, p) for p in ("ca", "ca/bundle.pem", "web.csr"))
    assert (root["name"], root["subject"]) == (short_name(authority.root), "CN=Root")
    assert (root["key_matches"], root["problems"], "key_matches" in bundled) == (True, [], False)
    assert request == {"kind": "request", "identity": str(WEB), "problems": []}


def test_others_certificates_in_a_bundle_are_listed_and_are_no_problem(signet, authority, tmp_path):
    ours = pem.of_certificates([authority.root])
    for name in ("ca/bundle.pem", "pod/ca-bundle.pem"):
        (tmp_path / name).write_bytes(ours + b"".join(STRANGERS.values()))
    root, *others = report(signet, "ca/bundle.pem")
    assert (root["kind"], {item["kind"] for item in others}) == ("root", {"other certificate"})
    for path in ("ca", "ca/bundle.pem", "pod/identity"):
        assert signet("inspect", path)[::2] == (0, "")


def test_without_a_bundle_the_chain_is_said_to_be_unchecked(signet, authority, tmp_path):
    (tmp_path / "pod/ca-bundle.pem").unlink()
    assert "not checked" in report(signet, "pod/identity/tls.crt")[0]["chain"]
    assert "signed by" in report(signet, "pod/identity", "--ca-bundle=ca/ca.crt")[0]["chain"]


def certificate(make):
    return "pod/identity/tls.crt", lambda ca: pem.of_certificates([make(ca)])


@pytest.mark.parametrize(
    ("path", "cause", "change"),
    [
        ("pod/identity", "out of date", certificate(lambda ca: leaf_of(ca, 2 * HOUR))),
        ("pod/identity", "not signed by", certificate(lambda _: leaf_of(STRANGER))),
        ("pod/identity", "must be one spiffe", certificate(lambda ca: ca.root)),
        (
            "pod/identity",
            "empty subject",
            certificate(lambda ca: altered(leaf_of(ca), ca.key, subject_name=named("x"))),
        ),
        ("pod/identity", "not its key", ("pod/identity/tls.key", lambda ca: pem.of_key(ca.key))),
        ("ca", "not its key", ("ca/ca.key", lambda _: pem.of_key(KEY))),
        (
            "ca",
            "lacks this root",
            ("ca/bundle.pem", lambda _: pem.of_certificates([STRANGER.root])),
        ),
        ("web.csr", "Subject: ", ("web.csr", lambda _: request_pem(WEB, subject=COMMON_NAME))),
    ],
)
def test_what_is_wrong_is_named(signet, authority, tmp_path, path, cause, change):
    (tmp_path / change[0]).write_bytes(change[1](authority))
    done = signet("inspect", path)
    assert done.status == 1
    assert any(cause in line for line in done.out.splitlines() if "PROBLEM" in line)


def test_a_key_that_anyone_can_read_is_a_problem(signet, authority, tmp_path):
    (tmp_path / "ca/ca.key").chmod(0o644)
    assert "anyone can read" in report(signet, "ca")[0]["problems"][0]


@pytest.mark.parametrize("path", ["ca", "ca/ca.key", "pod", "pod/identity/credential-bundle.pem"])
def test_no_key_is_ever_shown(signet, authority, path):
    shown = "".join(signet("inspect", path)[1:])
    assert shown
    assert not any(
        pem.of_key(key).split(b"\n")[1][-40:].decode() in shown for key in (KEY, authority.key)
    )


def test_lengths_of_time_show_their_two_largest_units():
    shown = [span(timedelta(seconds=seconds)) for seconds in (5, 65, 3725, 90_065)]
    assert shown == ["5 s", "1 min 5 s", "1 h 2 min", "1 d 1 h"]


def test_the_service_profile_is_explained(signet, authority, tmp_path):
    names = WEB.account.dns_names("corp.example")
    built = leaf.build(authority, WEB, P256_KEY.public_key(), now(), HOUR, names)
    IdentityDirectory(tmp_path / "pod/identity").install(leaf.Svid(P256_KEY, built))
    (tmp_path / "pod/chain.pem").write_bytes(pem.of_certificates([built, authority.root]))

    [item], [in_chain, _] = report(signet, "pod/identity"), report(signet, "pod/chain.pem")

    assert (item["profile"], item["key_matches"], item["problems"]) == ("service", True, [])
    assert item["dns_names"] == in_chain["dns_names"] == ", ".join(names)


@pytest.mark.parametrize(("suffix", "reasons"), [("", []), (".a", ["DnsName"])])
def test_a_request_for_the_service_profile_is_explained(signet, tmp_path, suffix, reasons):
    (tmp_path / "csr").write_bytes(leaf.request_for(SpiffeId.parse(f"{WEB}{suffix}"), P256_KEY))
    [item] = report(signet, str(tmp_path / "csr"))
    assert "--service-profile" in item["profile"]
    assert [problem.partition(":")[0] for problem in item["problems"]] == reasons
