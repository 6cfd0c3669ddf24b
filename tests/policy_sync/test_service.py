"""A sync and an issuer that follow a repository, with the shipped roles, on a real API server."""

from datetime import timedelta

import pytest
import trio

from lab.fault_proxy import FORWARD, reply
from lab.pod_requests import pod_request, pod_requests_path
from signet.kube.resources import CONFIG_MAPS
from signet.policy.state import state_config_map
from signet.policy_sync import store
from signet.policy_sync.evaluator import PolicyEvaluator
from signet.policy_sync.service import PolicySync
from signet.runtime import clock
from tests.policy.support import (
    DENIED,
    in_force,
    metric,
    problem,
    put_state,
    state_path,
    stored_state,
)
from tests.policy_sync.support import NEVER
from tests.spies import finished_calls, one_more
from tests.support import (
    MovableClock,
    admin_api,
    answer_to,
    issuer_of,
    status_of,
    submit,
    until,
    verdicts,
)


async def test_requests_wait_for_the_first_policy(
    site, installation, repository, release, log, reviews
):
    repository.git("tag", "release-0", repository.commit())
    name = submit(site)
    async with installation(ready=False) as running:
        await problem(running, "no policy: no trusted key has signed a tag")
        await until(lambda: reviews and metric(running, "signet_policy_refused").value == 1)
        assert status_of(site, name) == {}

        commit = release(1, "web")

        assert (await log.wait_for("issued"))["revision"] == commit
        await until(lambda: metric(running, "signet_policy_refused").value == 0)
    assert [line["revision"] for line in log.events("policy baseline taken on trust")] == [commit]
    assert [line["tag"] for line in log.events("policy tag ignored")] == ["release-0"]


async def test_an_ignored_release_raises_the_alert(installation, repository, release):
    release(1, "web")
    async with installation() as running:
        repository.git("tag", "release-2", repository.commit())
        await until(lambda: metric(running, "signet_policy_refused").value == 1)
        release(3)
        await until(lambda: metric(running, "signet_policy_refused").value == 0)


async def test_a_sync_whose_role_lacks_the_config_map_is_unready_and_says_so(site, sync_of):
    site.sync_token = site.plane.token(site.home, "new")
    async with sync_of() as sync:
        await problem(sync, 'configmaps "signet-policy-state" is forbidden')


async def test_the_sync_is_ready_while_it_can_check_git(sync_of, repository, release):
    release(1, "web")
    async with sync_of() as sync:
        assert sync.problems() == ["still fetching"]
        await until(lambda: not sync.problems())
        repository.path.rename(repository.path.with_name("away"))
        await problem(sync, "cannot fetch")


async def test_an_issuer_signs_while_the_sync_is_down(site, sync_of, release):
    release(1, "web")
    async with sync_of() as sync:
        await until(lambda: not sync.problems())
    async with issuer_of(site, synced_policy=True):
        assert "certificate" in await answer_to(site, submit(site))


async def test_a_release_applies_without_a_restart(site, installation, release, log):
    async with installation(baseline=release(1, "*")) as running:
        assert "certificate" in await answer_to(site, submit(site))
        await in_force(running, release(2))
        assert verdicts(await answer_to(site, submit(site))) == DENIED
    assert log.events("policy baseline taken on trust") == []


@pytest.mark.e2e
async def test_a_release_reaches_pod_certificates_and_bundle_publishing(
    site, installation, release, log
):
    site.grant_issuer("signet-bundles", "signet-roots")
    site.grant_issuer("signet-pod-certificates", "signet-pod-certificates-roots")
    release(1)
    bundle = CONFIG_MAPS.within(site.namespace).path("interlink-trust-bundle")
    flags = {"pod_certificates": True, "publish_bundle": "interlink-trust-bundle"}
    async with installation(flags=flags):
        site.plane.create(pod_requests_path(site), pod_request(site, "web"))
        await log.wait_for("waiting for the allowlist")
        assert site.plane.admin.get(bundle).status_code == 404

        commit = release(2, "*")

        assert (await log.wait_for("issued"))["revision"] == commit
        await until(lambda: site.plane.admin.get(bundle).is_success)


async def test_a_restart_is_no_chance_to_roll_back(site, installation, repository, release, log):
    old, new = release(1, "web"), release(2)
    async with installation():
        pass
    repository.rewind(old)
    async with installation():
        assert f"does not descend from {new}" in (await log.wait_for("policy refused"))["error"]
        assert verdicts(await answer_to(site, submit(site))) == DENIED
    assert stored_state(site).baseline == new


async def test_a_second_sync_is_no_chance_to_roll_back(
    site, installation, sync_of, repository, release, log, tmp_path
):
    release(1, "web")
    repository.git("clone", "--quiet", "--mirror", ".", tmp_path / "stale")
    async with installation(url=f"file://{tmp_path}/stale") as shown_the_past:
        new = release(2)
        async with sync_of(interval=NEVER):
            await in_force(shown_the_past, new)
        assert "does not descend" in (await log.wait_for("policy refused"))["error"]
        assert verdicts(await answer_to(site, submit(site))) == DENIED
    assert stored_state(site).baseline == new


async def test_after_a_restart_while_git_is_down_the_issuer_signs(site, installation, release, log):
    release(1, "web")
    async with installation():
        pass
    started = trio.current_time()
    async with installation(url="file:///nowhere") as running:
        await log.wait_for("policy check failed")
        assert "certificate" in await answer_to(site, submit(site))
        age = metric(running, "signet_policy_fetch_age_seconds").value
        assert 0 < age <= trio.current_time() - started


async def test_a_deleted_config_map_is_written_again_at_once(site, installation, release, log):
    release(1, "web")
    async with installation(interval=NEVER):
        before = stored_state(site)
        site.plane.admin.delete(state_path(site)).raise_for_status()
        await log.wait_for("policy record restored")
    assert stored_state(site) == before


async def test_a_running_sync_heeds_a_reset_at_once(site, installation, repository, release):
    old, _ = release(1, "web"), release(2)
    async with installation(interval=NEVER) as running, admin_api(site.plane) as api:
        repository.rewind(old)
        await store.reset(state_config_map(api, site.home), old)
        await in_force(running, old)
        assert "certificate" in await answer_to(site, submit(site))


async def test_revoking_its_signer_takes_a_policy_out_of_force_while_git_is_down(
    site, installation, repository, release, settings, ops
):
    release(1, "web")
    async with installation() as running:
        repository.path.rename(repository.path.with_name("away"))
        settings["revoked"].write_text(ops.public)
        await problem(running, "is revoked")
    async with installation(ready=False) as restarted:
        await problem(restarted, "is revoked")
        assert not stored_state(site).is_in_force
        settings["revoked"].write_text("")
        await until(lambda: stored_state(site).is_in_force and not restarted.problems())


async def test_a_revocation_does_not_wait_for_a_broken_signers_file(
    installation, release, settings, ops
):
    release(1, "web")
    async with installation() as running:
        settings["signers"].write_text("oops")
        settings["revoked"].write_text(ops.public)
        await problem(running, "is revoked")


async def test_a_revocation_is_stored_as_soon_as_the_config_map_can_be_written(
    installation, release, settings, ops, proxy, log
):
    release(1, "web")
    async with installation(server=proxy.url) as running:
        proxy.intercept = lambda call: reply(503) if "policy-state" in call.target else FORWARD
        await log.wait_for("policy record failed")
        settings["revoked"].write_text(ops.public)
        proxy.intercept = lambda _: FORWARD
        await problem(running, "is revoked")


async def test_a_backup_does_not_undo_a_revocation(site, installation, release, settings, ops, log):
    release(1, "web")
    async with installation() as running:
        backup = stored_state(site).to_json()
        settings["revoked"].write_text(ops.public)
        await problem(running, "is revoked")
        put_state(site, backup)
        await log.wait_for("policy record restored")
        assert not stored_state(site).is_in_force
    assert len(log.events("policy in force")) == 1


async def test_no_release_covers_the_issuers_account(site, installation, repository, ops):
    repository.release("release-1", ops, f"{site.home}:signet")
    async with installation(ready=False) as running:
        await problem(running, "is the issuer's own service account")


async def test_none_shows_everywhere_and_its_policy_does_not_outlast_it(
    site, installation, repository, log
):
    repository.commit(f"{site.namespace}:web")
    async with installation(require="none") as running:
        submit(site)
        await log.wait_for("issued")
        assert metric(running, "signet_policy_info").labels["mode"] == "none"
    about_policy = [line for line in log.entries if line["event"].startswith(("policy", "issued"))]
    assert [line["mode"] for line in about_policy] == ["none"] * 3

    async with installation(ready=False) as strict:
        await problem(strict, "accepted without a signature")


async def test_a_broken_signers_file_stops_releases_but_not_issuance(
    site, installation, release, settings, log, monkeypatch
):
    first = release(1, "web")
    async with installation():
        settings["signers"].write_text("oops")
        await until(lambda: "line 1" in str(log.events("policy check failed")))
        release(2)
        await one_more(finished_calls(monkeypatch, PolicySync, "_store_failure"))
        assert "certificate" in await answer_to(site, submit(site))
    assert stored_state(site).baseline == first


async def test_nothing_is_in_force_before_it_is_stored(installation, release, proxy, log):
    release(1, "web")
    proxy.intercept = lambda call: reply(503) if "signet-policy-state" in call.target else FORWARD
    async with installation(server=proxy.url, ready=False) as running:
        await log.wait_for("policy record failed")
        proxy.intercept = lambda call: reply(500) if call.method == "PATCH" else FORWARD
        await problem(running.sync, "the API server answered 500")
        assert log.events("policy in force") == []
        proxy.intercept = lambda _: FORWARD
        await log.wait_for("policy in force")


@pytest.mark.parametrize("step", ["with_revocation", "next_state"])
async def test_a_pass_that_a_reset_overtakes_starts_again(
    site, installation, release, settings, ops, monkeypatch, step
):
    """The reset lands after this step has decided on a change, and before that is written."""
    release(1, "web")
    if step == "with_revocation":
        async with installation():
            pass
        settings["revoked"].write_text(ops.public)
    before, decide = stored_state(site), getattr(PolicyEvaluator, step)

    async def overtaken(self, state):
        monkeypatch.setattr(PolicyEvaluator, step, decide)
        async with admin_api(site.plane) as api:
            await store.reset(state_config_map(api, site.home), "a" * 40)
        return await decide(self, state)

    monkeypatch.setattr(PolicyEvaluator, step, overtaken)
    async with installation(ready=False) as running:
        await problem(running, f"does not descend from {'a' * 40}")
    assert stored_state(site).accepted == (before and before.accepted)


@pytest.mark.parametrize(("option", "days"), [("valid-after", -2), ("valid-before", 2)])
async def test_a_keys_dates_are_judged_by_the_time_that_is_given(
    installation, release, settings, ops, option, days
):
    """By this machine's clock the key is valid."""
    limit = clock.now() + timedelta(days=days / 2)
    settings["signers"].write_text(ops.signer_line(f'{option}="{limit:%Y%m%d%H%M}"'))
    release(1, "web")
    async with installation(ready=False, now=MovableClock(days=days)) as running:
        await problem(running, "which is not a trusted key")
