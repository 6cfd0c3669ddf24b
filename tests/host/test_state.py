"""A host is never valuable and unclaimed at once, wherever a write is cut short."""

from datetime import timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from signet.agent.directory import IdentityDirectory
from signet.host import documents
from signet.host.daemon import reset
from signet.host.daemon.state import Claimed, StateDirectory
from signet.host.protocol import Claim
from signet.pki import pem
from signet.pki.authority import Authority
from signet.pki.leaf import Svid
from signet.runtime import clock
from tests.crashes import CRASHES, after_each_crash
from tests.host.samples import CLAIM

KEY = Ed25519PrivateKey.generate()
CLAIMED = Claimed(
    claim=documents.structure(CLAIM, Claim),
    at="2030-01-01T00:00:00Z",
    openly=False,
    listener_key=pem.of_key(KEY).decode(),
    output_dir="/identity",
)


def store(directory):
    StateDirectory(directory).store(CLAIMED)


@pytest.mark.parametrize("crash_at", CRASHES)
def test_a_claim_is_stored_whole_or_not_at_all(crash_at, tmp_path):
    for directory in after_each_crash(crash_at, tmp_path, lambda path: path.mkdir(), store):
        state = StateDirectory(directory)
        state.sweep()
        if state.is_claimed():
            assert state.claimed() == CLAIMED
            assert state.bundle_file.read_text() == CLAIMED.claim.bundle
        else:
            assert not any(CLAIM["token"] in path.read_text() for path in directory.iterdir())


@pytest.mark.e2e
@pytest.mark.parametrize("crash_at", CRASHES)
def test_a_reset_takes_the_key_before_the_claim_and_can_be_repeated(crash_at, tmp_path):
    subject = x509.Name.from_rfc4514_string("CN=any")
    certificate = Authority.create(KEY, subject, clock.now(), timedelta(days=1)).root

    def put_in_service(directory):
        (directory / "identity").mkdir(parents=True)
        store(directory)
        IdentityDirectory(directory / "identity").install(Svid(KEY, certificate))

    def wipe(directory):
        reset.of_stopped_agent(StateDirectory(directory), directory / "identity", None)

    for directory in after_each_crash(crash_at, tmp_path, put_in_service, wipe):
        assert StateDirectory(directory).is_claimed() or not any((directory / "identity").iterdir())
        wipe(directory)
        assert [path.name for path in directory.rglob("*")] == ["identity"]
