"""No writer, however stubborn, draws an issuer into a loop of writes."""

import json

import pytest
import trio

from tests.policy.support import in_force, passes, record_path, recorded, writes_to_the_record
from tests.support import merge, running, until


@pytest.fixture
def replica(issuer, https, proxy):
    given = {"url": https.url, "credential": https.credential, "ca_bundle": https.ca_bundle}
    return lambda **changes: issuer(server=proxy.url, interval=0.01, **given | changes)


def rival(site, rewrite):
    """Keeps the record's text at what `rewrite` makes of it."""

    async def keep(task_status):
        task_status.started()
        while True:
            text = site.plane.admin.get(record_path(site)).json()["data"]["state.json"]
            if (wanted := rewrite(text)) != text:
                merge(site.plane, record_path(site), {"data": {"state.json": wanted}})
            await trio.sleep(0.01)

    return running(keep)


@pytest.mark.e2e
async def test_a_tool_that_keeps_rewinding_the_record(site, replica, release, https, proxy, log):
    release(1, "web")
    async with replica() as issuer:
        backup = recorded(site).to_json()
        await in_force(issuer, removal := release(2))
        async with rival(site, lambda _: backup):
            await log.wait_for("policy record restored", 3)
        await until(lambda: recorded(site).floor == removal)
    assert log.events("policy in force")[-1]["revision"] == removal
    first, second, third = (call.at for call in writes_to_the_record(proxy)[2:5])
    assert second - first >= 0.5
    assert third - first >= 1.5
    assert log.events("policy record contested")


@pytest.mark.e2e
@pytest.mark.parametrize("difference", ["mode", "path", "revoked", "server"])
async def test_replicas_that_disagree(
    replica, repository, https, proxy, ops, tmp_path, log, difference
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
    async with replica(), replica(ready=False, **changes):
        await passes(https, 40)
    assert len(writes_to_the_record(proxy)) <= 8  # With the races that were lost.
    assert log.events("policy record contested")


@pytest.mark.e2e
async def test_another_version_that_words_a_refusal_its_own_way(
    site, replica, repository, release, https, proxy
):
    def as_released(text):
        state = json.loads(text)
        state["refused"]["message"] = "in other words"
        unknown = ("format", "failure", "ignored_tags")
        return json.dumps({key: state[key] for key in state if key not in unknown})

    old, _ = release(1, "web"), release(2)
    async with replica() as issuer:
        repository.rewind(old)
        await until(lambda: recorded(site).refused)
        async with rival(site, as_released):
            await passes(https, 20)
            assert len(writes_to_the_record(proxy)) == 2
        repository.rewind("release-2")
        await in_force(issuer, release(3))


@pytest.mark.e2e
async def test_a_failure_whose_words_vary_is_written_once(site, replica, release, https, proxy):
    release(1, "web")
    async with replica():
        for request in range(10):
            https.fixed_reply = (503, {"Content-Type": "text/plain"}, b"request %d" % request)
            await passes(https, 2)
    assert "remote: request" in recorded(site).failure.message
    assert len(writes_to_the_record(proxy)) == 2
