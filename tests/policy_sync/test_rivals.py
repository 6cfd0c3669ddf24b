"""No writer, however stubborn, draws the sync into a loop of writes."""

import json

import pytest
import trio

from signet.kube import forward_only
from signet.policy_sync import store
from tests.policy.support import in_force, state_path, stored_state
from tests.policy_sync.support import passes, state_writes
from tests.support import merge, running, until


@pytest.fixture
def through_proxy(https, proxy):
    """Settings for a sync whose fetches and writes can be counted."""
    given = {"url": https.url, "credential": https.credential, "ca_bundle": https.ca_bundle}
    return given | {"server": proxy.url, "interval": 0.01}


@pytest.fixture
def counted(installation, through_proxy, monkeypatch):
    monkeypatch.setattr(store, "HEARTBEAT_SECONDS", 3600)
    monkeypatch.setattr(forward_only, "FIRST_RESTORE_SECONDS", 0.2)
    return lambda: installation(**through_proxy)


def rival(site, rewrite):
    """Keeps the ConfigMap's text at what `rewrite` makes of it."""

    async def keep(task_status):
        task_status.started()
        while True:
            text = site.plane.admin.get(state_path(site)).json()["data"]["state.json"]
            if (wanted := rewrite(text)) != text:
                merge(site.plane, state_path(site), {"data": {"state.json": wanted}})
            await trio.sleep(0.01)

    return running(keep)


@pytest.mark.e2e
async def test_a_tool_that_keeps_rewinding_the_config_map(
    site, counted, release, https, proxy, log
):
    release(1, "web")
    async with counted() as pair:
        backup = stored_state(site).to_json()
        await in_force(pair, removal := release(2))
        async with rival(site, lambda _: backup):
            await log.wait_for("policy record restored", 3)
            await log.wait_for("policy record contested")
        await until(lambda: stored_state(site).baseline == removal)
    assert log.events("policy in force")[-1]["revision"] == removal
    first, second, third = (call.at for call in state_writes(proxy)[2:5])
    assert second - first >= 0.1
    assert third - first >= 0.3


@pytest.mark.e2e
@pytest.mark.parametrize("difference", ["mode", "path", "revoked", "server"])
async def test_syncs_that_disagree(
    counted, sync_of, through_proxy, repository, https, proxy, ops, tmp_path, log, difference
):
    (repository.path / "other.toml").write_text("allow = []")
    (tmp_path / "stolen").write_text(ops.public)
    repository.tag("release-1", ops, repository.commit("shop:web", key=ops))
    changes = {
        "mode": {"require": "signed-commit"},
        "path": {"path": "other.toml"},
        "revoked": {"revoked": tmp_path / "stolen"},
        "server": {"url": f"{https.url}-moved"},
    }[difference]
    async with counted(), sync_of(**through_proxy | changes):
        await log.wait_for("policy record contested")
        await passes(https, 16)
    assert len(state_writes(proxy)) <= 8  # With the races that were lost.


@pytest.mark.e2e
async def test_another_version_that_words_a_refusal_its_own_way(
    site, counted, repository, release, https, proxy
):
    def as_released(text):
        state = json.loads(text)
        state["refused"]["message"] = "in other words"
        unknown = ("format", "failure", "ignored_tags")
        return json.dumps({key: state[key] for key in state if key not in unknown})

    old, _ = release(1, "web"), release(2)
    async with counted() as pair:
        repository.rewind(old)
        await until(lambda: stored_state(site).refused)
        async with rival(site, as_released):
            await passes(https, 8)
            assert len(state_writes(proxy)) == 2
        repository.rewind("release-2")
        await in_force(pair, release(3))


@pytest.mark.e2e
async def test_a_failure_whose_words_vary_is_written_once(site, counted, release, https, proxy):
    release(1, "web")
    async with counted():
        for request in range(4):
            https.fixed_reply = (503, {"Content-Type": "text/plain"}, b"request %d" % request)
            await passes(https, 2)
    assert "503" in stored_state(site).failure.message
    assert len(state_writes(proxy)) == 2
