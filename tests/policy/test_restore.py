"""A record from a backup, with no running issuer that remembers a newer one."""

import socket

import pytest

from signet.kube.resources import CONFIG_MAPS
from signet.policy_sync import service
from tests.policy.support import DENIED, in_force, record_path, recorded
from tests.support import answer_to, merge, submit, until, verdicts


@pytest.fixture
async def backup(site, release, reader):
    """The record allows web. Returns its revision."""
    commit, earlier = release(1, "web"), reader()
    await earlier.look()
    record = {
        "metadata": {"name": "signet-policy-state"},
        "data": {"state.json": earlier.state.to_json()},
    }
    site.plane.create(CONFIG_MAPS.within(site.home).path(), record)
    return commit


@pytest.mark.parametrize("first_fetch", ["slow", "fails"])
async def test_a_removed_account_is_not_signed_for_while_git_is_being_asked(
    site, issuer, backup, release, wrap, tmp_path, log, first_fetch
):
    removal, waiting = release(2), submit(site)
    fault = "sleep 0.3" if first_fetch == "slow" else "exit 128"
    wrap("git", f'if [ "$1" = fetch ] && mkdir {tmp_path}/once; then {fault}; fi')
    async with issuer():
        assert verdicts(await answer_to(site, waiting)) == DENIED
    assert [line["revision"] for line in log.events("policy in force")] == [removal]


async def test_a_silent_server_holds_up_a_start_only_so_long(issuer, backup, monkeypatch):
    monkeypatch.setattr(service, "FIRST_FETCH_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        async with issuer(url=f"https://127.0.0.1:{silent.getsockname()[1]}/policy") as running:
            await in_force(running, backup)


@pytest.mark.parametrize("withheld", ["the tag", "the commit"])
async def test_a_baseline_that_is_newer_than_the_record_counts(reader, repository, ops, withheld):
    old, before = repository.release("release-1", ops, "shop:gone"), reader()
    await before.look()
    repository.release("release-2", ops, "shop:gone", "shop:db")
    removal = repository.commit()
    if withheld == "the commit":
        repository.rewind("HEAD^")
    issuer = reader(state=before.state, baseline=removal)

    assert removal in await issuer.refusal()

    issuer.state = issuer.state.reset_to(old)
    assert await issuer.look() == ["shop:db", "shop:gone"]


@pytest.mark.e2e
async def test_a_backup_put_over_a_damaged_record_waits_for_git_too(
    site, issuer, backup, release, wrap, proxy, log
):
    removal, saved = release(2), recorded(site).to_json()
    merge(site.plane, record_path(site), {"data": {"state.json": "{"}})
    wrap("git", '[ "$1" != fetch ] || sleep 1')
    async with issuer(ready=False, server=proxy.url) as running:
        await until(lambda: sum("/signet-policy-state" in c.target for c in proxy.calls) > 20)
        merge(site.plane, record_path(site), {"data": {"state.json": saved}})
        await in_force(running, removal)
    assert [line["revision"] for line in log.events("policy in force")] == [removal]
