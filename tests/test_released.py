"""The CA and identity directories that a release stored open whole, whatever today's date."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest

from lab import CHECKOUT
from signet.ca import rotation
from signet.ca.keyring import CaFiles, Keyring
from signet.doctor.inspection import inspect
from signet.pki.authority import SHORT_NAME_LENGTH, short_name
from signet.pki.bundle import Bundle
from signet.pki.names import SpiffeId
from signet.runtime.address import Address
from tests.support import agent_of, csrs_of, metrics_of

RELEASED = CHECKOUT / "tests/fixtures/released"
THEN = datetime(2027, 1, 2, 19, tzinfo=UTC)
FIRST, SECOND, THIRD = "7beb9a1b608e69c0", "9fb159a1e10c9517", "582389611cd3380d"
# As the release set them; git keeps none.
MODES = {"ca.key": 0o600, "tls.key": 0o640, "credential-bundle.pem": 0o640}

# Each directory's roots, then those that it says were compromised, and those that were dropped.
CAS = {
    "fresh": ([FIRST], [], []),
    "rotating": ([FIRST, SECOND], [], []),
    "dropped": ([SECOND], [], [FIRST]),
    "compromised": ([THIRD], [FIRST, SECOND], []),
    "dropped/before-20270102T184545Z-rtcuj10q": ([FIRST, SECOND], [], []),
    "compromised/before-20270102T184546Z-tsk_mpfy": ([FIRST, SECOND], [], []),
}


def restored(name, directory):
    copy = shutil.copytree(RELEASED / name, directory / "restored", symlinks=True)
    for path in copy.rglob("*"):
        path.chmod(0o755 if path.is_dir() else MODES.get(path.name, 0o644))
    return copy


def contents_of(directory):
    keyring = Keyring.parse(CaFiles.read(directory / "ca.crt", directory / "ca.key"))
    roots = tuple(authority.root for authority in keyring.authorities.values())
    assert Bundle.parse((directory / "bundle.pem").read_bytes()).roots == roots
    notes = (sorted(n[:SHORT_NAME_LENGTH] for n in ns) for ns in (keyring.replaces, keyring.drops))
    return (list(map(short_name, roots)), *notes)


@pytest.mark.parametrize("name", CAS)
def test_a_ca_directory_opens_with_every_root_key_and_note(tmp_path, name):
    directory = restored(f"ca/{name}", tmp_path)
    assert contents_of(directory) == CAS[name]
    checked = [
        (item.facts["key_matches"], item.problems) for item in inspect(directory, None, THEN)
    ]
    assert checked == [(True, [])] * len(CAS[name][0])


@pytest.mark.parametrize("years", [0, 30])
@pytest.mark.parametrize("name", CAS)
def test_a_ca_directory_can_be_rotated_and_loses_nothing(tmp_path, name, years):
    directory, (roots, replaced, dropped) = restored(f"ca/{name}", tmp_path), CAS[name]
    successor = rotation.Successor(THEN + timedelta(days=365 * years), timedelta(days=9))
    added = short_name(rotation.add_successor(directory, successor).added)
    assert contents_of(directory) == ([*roots, added], replaced, dropped)


async def test_an_agent_keeps_the_identity_and_owes_no_reload(site, log, tmp_path):
    settings = {
        "identity": SpiffeId.parse("spiffe://example.com/ns/shop/sa/web"),
        "lifetime": timedelta(days=1),
        "bundle_file": RELEASED / "ca/fresh/bundle.pem",
        "output_dir": restored("identity", tmp_path),
        "reload_address": Address.parse(f"127.0.0.1:{site.plane.port}"),  # Never used.
    }
    async with agent_of(site, clock=lambda: THEN, **settings) as agent:
        assert (agent.problems(), metrics_of(agent)["signet_reload_owed_seconds"]) == ([], 0)
    assert (len(log.events("kept")), csrs_of(site)) == (1, [])
