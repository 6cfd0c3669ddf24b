"""The one-minute soak, and that its judges can tell wrong from right."""

import base64
import json
import re
import sys
from datetime import timedelta
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from lab import CHECKOUT
from lab.processes import Process, wait_until
from lab.site import TRUST_DOMAIN
from lab.soak import invariants
from lab.soak.monitor import Monitor, Weight
from signet.ca.directory import bootstrap
from signet.pki import leaf, pem
from signet.pki.authority import serial
from signet.pki.names import Account, SpiffeId
from signet.runtime import clock

WEB, OTHER = (SpiffeId(TRUST_DOMAIN, Account("soak", name)) for name in ("web", "other"))
KEY, OTHER_KEY = Ed25519PrivateKey.generate(), Ed25519PrivateKey.generate()
TEN_MINUTES, ASKED_AGO = timedelta(minutes=10), timedelta(seconds=10)


@pytest.mark.e2e
@pytest.mark.timeout(600)
def test_signet_comes_through_a_minute_of_faults(tmp_path, no_coverage):
    command = [sys.executable, "-m", "lab.soak", "--seconds=60", "--agents=50", "--seed=1"]
    soak = Process(command, tmp_path / "out", {"PYTHONPATH": str(CHECKOUT)})
    try:
        status, report = soak.popen.wait(), soak.log.read_text()
    finally:
        soak.stop()

    assert status == 0, report
    assert len(re.findall("^ok ", report, re.MULTILINE)) == 12
    faults, requests = re.search(r"(\d+) faults, (\d+) requests", report).groups()
    assert int(faults) >= 15
    assert int(requests) >= 100  # Each agent's first certificate, and a renewal.
    assert int(re.search(r"against a rival at most (\d+)", report)[1]) > 0


@pytest.fixture
def authority(tmp_path):
    return bootstrap(tmp_path / "ca", "Root", timedelta(days=1), clock.now())


def certificate(authority, identity=WEB, key=KEY, lifetime=TEN_MINUTES, age=timedelta()):
    return leaf.build(authority, identity, key.public_key(), clock.now() - age, lifetime)


def answered(issued, name="csr"):
    request, answer = leaf.request_for(WEB, KEY), pem.of_certificates([issued])
    return {
        "metadata": {"name": name, "creationTimestamp": clock.timestamp(clock.now() - ASKED_AGO)},
        "spec": {"username": WEB.account.username, "request": base64.b64encode(request)},
        "status": {"conditions": [{"type": "Approved"}], "certificate": base64.b64encode(answer)},
    }


def test_a_pending_request_and_an_issued_forgery_are_wrong_answers(authority):
    good, forged = (answered(certificate(authority), name) for name in ("good", "forged-0"))
    pending = {"metadata": {"name": "pending"}, "status": {}}

    found = invariants.wrong_answers([good, forged, pending])

    assert [violation.split()[0] for violation in found] == ["forged-0", "pending"]


@pytest.mark.parametrize(
    ("change", "wrong"),
    [
        ({}, []),
        ({"identity": OTHER}, ["csr has the wrong extensions"]),
        ({"key": OTHER_KEY}, ["csr has the wrong key and extensions"]),
        ({"lifetime": 2 * TEN_MINUTES}, ["csr has the wrong lifetime"]),
    ],
)
def test_a_certificate_off_the_profile_is_found(authority, change, wrong):
    csr = answered(certificate(authority, **change))

    assert list(invariants.off_profile([csr], authority.root)) == wrong


@pytest.mark.parametrize(("minutes_off", "is_wrong"), [(0, False), (1, True), (-1, True)])
def test_a_certificate_dated_by_a_wrong_clock_is_found(authority, minutes_off, is_wrong):
    csr = answered(certificate(authority, age=timedelta(minutes=5 - minutes_off)))

    assert any(invariants.wrong_dates([csr], clock.now())) == is_wrong


def test_a_missing_or_altered_copy_is_found():
    copies = {"current": "roots", "altered": "other roots"}

    found = invariants.stale_copies(copies, ["current", "altered", "missing"], "roots")

    assert [violation.split()[0] for violation in found] == ["altered", "missing"]


@pytest.mark.parametrize(
    ("logged", "kills", "is_wrong"),
    [
        (["stored"], 0, False),
        (["stored", "stored"], 0, True),
        (["another"], 0, True),
        ([], 0, True),
        ([], 1, False),
    ],
)
def test_the_log_must_tell_of_each_certificate_once(tmp_path, authority, logged, kills, is_wrong):
    issued = certificate(authority)
    serials = {"stored": serial(issued), "another": "1"}
    lines = [{"event": "issued", "request": "csr", "serial": serials[name]} for name in logged]
    (tmp_path / "log").write_text("".join(f"{json.dumps(line)}\n" for line in lines))

    with Process(["true"], tmp_path / "log") as issuer:
        assert any(invariants.wrong_records([answered(issued)], [issuer], kills)) == is_wrong


def test_an_expired_or_mismatched_pair_is_found(tmp_path, authority):
    held = {
        tmp_path / "good": certificate(authority),
        tmp_path / "mismatched": certificate(authority, key=OTHER_KEY),
        tmp_path / "expired": certificate(authority, age=2 * TEN_MINUTES),
    }
    for directory, issued in held.items():
        directory.mkdir()
        (directory / "tls.key").write_bytes(pem.of_key(KEY))
        (directory / "tls.crt").write_bytes(pem.of_certificates([issued]))

    with Monitor(SimpleNamespace(directories=list(held), long_lived={})) as monitor:
        wait_until(lambda: monitor.looks, "a look")

    assert [directory.name for directory in monitor.bad_pairs] == ["mismatched", "expired"]


@pytest.mark.parametrize(
    ("weight_at", "is_level"),
    [
        (lambda second: (50 + min(second, 30), 10), True),
        (lambda second: (50 + second, 10), False),
        (lambda second: (50, 10 + second), False),
    ],
    ids=["warms up", "leaks memory", "leaks descriptors"],
)
def test_a_leak_is_told_from_warming_up(weight_at, is_level):
    weights = [Weight(second, *weight_at(second)) for second in range(100)]

    assert invariants.Growth.of("issuer", weights, warm_at=50).is_level == is_level


@pytest.mark.parametrize(("peak", "is_wrong"), [(60, False), (100, True)])
def test_memory_that_is_taken_while_warming_up_is_found(peak, is_wrong):
    weights = [Weight(second, mib, 10) for second, mib in enumerate([50, peak, 55])]

    assert any(invariants.memory_peaks("issuer", weights)) == is_wrong
