"""The socket of a running agent, with a real issuer and API server."""

import shutil
from contextlib import suppress
from datetime import timedelta
from types import SimpleNamespace

import pytest
import trio
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from signet.agent import service
from signet.agent.workload_api import socket_file
from signet.agent.workload_api.messages import FETCH_X509_BUNDLES
from signet.errors import SignetError
from signet.pki import pem
from signet.runtime import clock as wall
from tests.agent.workload_api.support import connected
from tests.pki.certificates import new_authority
from tests.support import MovableClock, agent_of, issuer_of, make_agent, until


def fields(message):
    """By number. All are length-delimited, and under 16 KiB."""
    found = {}
    while message:
        tag, low, high = message[:3]
        start, size = (2, low) if low < 128 else (3, low - 128 + high * 128)
        found[tag >> 3], message = message[start : start + size], message[start + size :]
    return found


def svid_in(message):
    svid = fields(fields(message)[1])
    return SimpleNamespace(x509_svid=svid[2], bundle=svid[4])


def der(*certificates):
    return b"".join(each.public_bytes(Encoding.DER) for each in certificates)


def stored_leaf(site):
    return x509.load_pem_x509_certificate((site.output_dir() / "tls.crt").read_bytes())


@pytest.fixture
async def issued(site):
    """The identity directory has a certificate, and no issuer is left to renew it."""
    async with issuer_of(site):
        await make_agent(site).run_once()
    return stored_leaf(site)


@pytest.fixture
def no_polls(monkeypatch):
    monkeypatch.setattr(service, "LOOK_SECONDS", 3600)


async def test_it_is_unavailable_until_the_first_certificate(site, path, log):
    async with agent_of(site, workload_api_socket=path), connected(path) as client:
        assert (await client.fetch()).status == 14
        async with issuer_of(site):
            await log.wait_for("installed")
        [message] = (await client.fetch()).messages
    assert svid_in(message).x509_svid == der(stored_leaf(site))
    assert not path.exists()


async def test_a_renewal_is_pushed_without_waiting_for_a_poll(site, issued, path, no_polls):
    clock = MovableClock(minutes=26)
    async with agent_of(site, workload_api_socket=path, clock=clock), connected(path) as client:
        reply = await client.fetch()
        async with issuer_of(site, clock=clock):
            await client.until(lambda: reply.messages[1:])
    assert [svid_in(m).x509_svid for m in reply.messages] == [der(issued), der(stored_leaf(site))]


async def test_a_certificate_is_withdrawn_as_it_expires(site, issued, path, no_polls):
    now = [issued.not_valid_after_utc]  # The last instant at which it is valid.
    agent = agent_of(site, workload_api_socket=path, clock=lambda: now[0])
    async with agent, connected(path) as client:
        reply = await client.fetch()
        await client.ping()
        now[0] += timedelta(microseconds=1)
        while not reply.status:  # The client says nothing, which would prompt the server.
            client.receive(await client.stream.receive_some())
        assert (len(reply.messages), reply.status) == (1, 14)
        assert (await client.fetch()).messages == []


async def test_a_step_of_the_clock_past_expiry_withdraws_it_too(site, issued, path):
    clock = MovableClock()
    async with agent_of(site, workload_api_socket=path, clock=clock), connected(path) as client:
        reply = await client.fetch()
        await client.ping()
        clock.step(hours=2)
        assert await client.until(lambda: reply.status) == 14


async def test_a_new_root_is_pushed_and_a_leaf_whose_root_goes_is_withdrawn(
    site, issued, path, no_polls
):
    old, new = site.authority.root, new_authority(wall.now()).root
    async with agent_of(site, workload_api_socket=path) as agent, connected(path) as client:
        svids, bundles = await client.fetch(), await client.fetch(FETCH_X509_BUNDLES)
        await client.ping()
        for count, roots in enumerate([(old, new), (new,)], start=1):
            site.bundle_file.write_bytes(pem.of_certificates(roots))
            agent.rotator.trust.refresh()
            [message] = await client.until(lambda count=count: bundles.messages[count:])
            assert fields(fields(message)[2]) == {1: b"spiffe://example.com", 2: der(*roots)}
        assert await client.until(lambda: svids.status) == 14
    assert [svid_in(message).bundle for message in svids.messages] == [der(old), der(old, new)]


async def test_damage_to_the_files_withdraws_nothing(site, issued, path, monkeypatch):
    async def cannot_restore():
        raise SignetError("the disk is full")

    async with agent_of(site, workload_api_socket=path) as agent, connected(path) as client:
        monkeypatch.setattr(agent.rotator, "restore", cannot_restore)
        (site.output_dir() / "tls.key").unlink()
        assert agent.problems()
        assert svid_in((await client.fetch()).messages[0]).x509_svid == der(issued)


async def test_a_removed_socket_is_made_again_once_its_path_is_free(site, issued, path, log):
    async with agent_of(site, workload_api_socket=path), connected(path) as earlier:
        reply = await earlier.fetch()
        shutil.rmtree(path.parent)
        with socket_file.listening(path, 0o600) as rival:
            assert "another process" in (await log.wait_for("workload API socket lost", 2))["error"]
            assert rival.is_in_place()
        await until(path.exists)
        async with connected(path) as later:
            assert (await later.fetch()).messages == reply.messages
        await earlier.ping()
    assert reply.status is None


async def test_a_socket_that_was_opened_up_is_made_private_and_its_clients_are_dropped(
    site, issued, path, log
):
    async with agent_of(site, workload_api_socket=path), connected(path) as client:
        await client.fetch()
        path.chmod(0o666)
        await log.wait_for("files restored")
        assert path.stat().st_mode & 0o777 == 0o660
        with suppress(trio.BrokenResourceError):
            while await client.stream.receive_some():
                pass


async def test_the_socket_follows_the_key_mode(site, path):
    async with agent_of(site, workload_api_socket=path, key_mode=0o600):
        assert path.stat().st_mode & 0o777 == 0o600


def test_a_path_that_is_too_long_stops_the_agent_with_one_line(site, signet, path):
    done = signet(*site.agent_command(f"--workload-api-socket={path}{'-s' * 50}"))
    assert done.status == 2
    assert "choose a path of at most" in done.err


async def test_once_opens_no_socket(site, issued, path):
    await make_agent(site, workload_api_socket=path).run_once()
    assert not path.parent.exists()
