"""A ConfigMap from a backup, with no running process that remembers a newer one."""

import socket
from datetime import timedelta

import attrs
import pytest

from signet.issuer import synced_policy
from signet.policy.state import Heartbeat
from signet.policy_sync import service
from signet.runtime import clock
from tests.policy.support import DENIED, in_force, put_state, stored_state
from tests.spies import finished_calls
from tests.support import answer_to, submit, until, verdicts


@pytest.fixture
async def backup(site, release, reader):
    """The ConfigMap allows web. Returns its revision."""
    commit, earlier = release(1, "web"), reader()
    await earlier.look()
    heartbeat = Heartbeat(clock.now() - timedelta(minutes=2), 30)
    put_state(site, attrs.evolve(earlier.state, heartbeat=heartbeat).to_json())
    return commit


@pytest.fixture
def gate(wrap, tmp_path):
    """git's fetches wait until this file exists. With `fails`, the first of them then fails."""
    opened = tmp_path / "gate"

    def close(*, fails=False):
        wait = f"until [ -e {opened} ]; do sleep 0.01; done"
        fault = f"mkdir {tmp_path}/once && exit 128" if fails else ":"
        wrap("git", f'if [ "$1" = fetch ]; then {wait}; {fault}; fi')
        return opened

    return close


@pytest.fixture
def looks(monkeypatch):
    """After each look at the ConfigMap, the seconds that the issuer means to wait."""
    return finished_calls(monkeypatch, synced_policy.SyncedPolicy, "_reconcile")


def has_seen_the_backup(looks):
    return any(seconds <= synced_policy.STARTUP_WAIT_SECONDS for seconds in looks)


@pytest.mark.parametrize("fails", [False, True], ids=["slow", "fails"])
async def test_a_removed_account_is_not_signed_for_while_git_is_being_asked(
    site, installation, backup, release, gate, looks, log, fails
):
    removal, waiting, opened = release(2), submit(site), gate(fails=fails)
    async with installation(ready=False):
        await until(lambda: has_seen_the_backup(looks))
        opened.touch()
        assert verdicts(await answer_to(site, waiting)) == DENIED
    assert [line["revision"] for line in log.events("policy in force")] == [removal]


async def test_after_three_failed_fetches_the_backup_is_used(installation, backup, monkeypatch):
    monkeypatch.setattr(synced_policy, "STARTUP_WAIT_SECONDS", 3600)
    async with installation(url="file:///nowhere") as running:
        await in_force(running, backup)


async def test_a_silent_server_holds_up_a_start_only_so_long(installation, backup, monkeypatch):
    monkeypatch.setattr(synced_policy, "STARTUP_WAIT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        async with installation(
            url=f"https://127.0.0.1:{silent.getsockname()[1]}/policy"
        ) as running:
            await in_force(running, backup)


@pytest.mark.parametrize("withheld", ["the tag", "the commit"])
async def test_a_baseline_that_is_newer_than_the_stored_one_counts(
    reader, repository, ops, withheld
):
    old, before = repository.release("release-1", ops, "shop:gone"), reader()
    await before.look()
    repository.release("release-2", ops, "shop:gone", "shop:db")
    removal = repository.commit()
    if withheld == "the commit":
        repository.rewind("HEAD^")
    sync = reader(state=before.state, baseline=removal)

    assert removal in await sync.refusal()

    sync.state = sync.state.reset_to(old)
    assert await sync.look() == ["shop:db", "shop:gone"]


async def test_a_backup_put_over_a_damaged_config_map_waits_for_git_too(
    site, installation, backup, release, gate, looks, log, monkeypatch
):
    removal, saved, opened = release(2), stored_state(site).to_json(), gate()
    put_state(site, "{")
    failures = finished_calls(monkeypatch, service.PolicySync, "_store_failure")
    async with installation(ready=False) as running:
        await until(lambda: len(failures) > service.FIRST_FETCH_ATTEMPTS)
        put_state(site, saved)
        await until(lambda: has_seen_the_backup(looks))
        opened.touch()
        await in_force(running, removal)
    assert [line["revision"] for line in log.events("policy in force")] == [removal]
