"""The ConfigMap as an earlier release stored it, and as a later one may."""

import json
from datetime import timedelta

import pytest

from lab import CHECKOUT
from lab.git_repository import run
from signet.issuer import synced_policy
from signet.kube.resources import CONFIG_MAPS
from signet.policy.state import State
from signet.runtime import clock
from tests.policy.support import in_force, problem, state_path, stored_state
from tests.support import answer_to, merge, submit, until

RELEASED = CHECKOUT / "tests/fixtures/released/policy"
NAMES = ["accepted", "refused", "reset"]


def released(name):
    return json.loads((RELEASED / f"{name}.json").read_text())


def restore(site, name):
    """Create the released ConfigMap in this site. Returns its state."""
    stored = released(name)
    metadata = {key: stored["metadata"][key] for key in ("name", "labels", "managedFields")}
    site.plane.create(CONFIG_MAPS.within(site.home).path(), stored | {"metadata": metadata})
    return json.loads(stored["data"]["state.json"])


def text_of(site):
    return site.plane.admin.get(state_path(site)).json()["data"]["state.json"]


@pytest.mark.parametrize("name", NAMES)
def test_the_released_state_opens_whole_and_is_written_as_its_release_reads_it(name):
    text = released(name)["data"]["state.json"]
    written = json.loads(State.from_json(text).to_json())
    assert {key: written[key] for key in json.loads(text)} == json.loads(text)
    assert written["format"] == 1


@pytest.mark.parametrize("name", NAMES)
def test_status_shows_the_released_state(site, policy, name):
    state = restore(site, name)
    facts = json.loads(policy("status", "--json").out)
    assert (facts["in_force"], facts["tag"]) == (True, "release-2")
    assert (facts["allow"], facts["baseline"]) == (["batch:*", "shop:web"], state["floor"])


@pytest.mark.parametrize("years", [0, 30])
@pytest.mark.parametrize("git", ["up", "down"])
async def test_the_released_state_stays_in_force(
    site, installation, tmp_path, log, monkeypatch, git, years
):
    monkeypatch.setattr(synced_policy, "STARTUP_WAIT_SECONDS", 0)
    state, then = restore(site, "accepted"), clock.now() + timedelta(days=365 * years)
    if git == "up":
        run("git", "clone", "--quiet", "--bare", RELEASED / "policy.bundle", tmp_path / "old")
    source = {"url": f"file://{tmp_path}/old", "signers": RELEASED / "signers"}
    async with installation(**source, now=lambda: then) as running:
        await in_force(running, state["floor"])
        await until(lambda: stored_state(site).heartbeat)
    assert json.loads(text_of(site))["accepted"] == state["accepted"]
    assert log.events("policy refused") == []


async def test_a_newer_format_is_not_trusted(site, installation, release, log):
    release(1, "web")
    newer = restore(site, "accepted") | {"format": 2}
    merge(site.plane, state_path(site), {"data": {"state.json": json.dumps(newer)}})
    async with installation(ready=False) as running:
        await problem(running, "signet-policy-state: a newer Signet wrote it")
        await log.wait_for("policy check failed")
    assert json.loads(text_of(site)) == newer


async def test_a_running_issuer_keeps_its_policy_and_leaves_a_newer_format_alone(
    site, installation, release, log
):
    release(1, "web")
    newer = '{"format": 2, "floor": {"of": "another shape"}}'
    async with installation():
        merge(site.plane, state_path(site), {"data": {"state.json": newer}})
        await until(lambda: text_of(site) != newer or log.events("policy check failed"))
        assert "certificate" in await answer_to(site, submit(site))
    assert text_of(site) == newer


def test_reset_leaves_a_newer_format_alone(site, policy):
    restore(site, "accepted")
    merge(site.plane, state_path(site), {"data": {"state.json": '{"format": 2}'}})
    outcome = policy("reset", f"--to={'a' * 40}", "--yes")
    assert (outcome.status, text_of(site)) == (1, '{"format": 2}')
    assert "a newer Signet wrote it" in outcome.err
